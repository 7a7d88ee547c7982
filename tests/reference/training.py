"""Records PyTorch's loss and gradients for one step of SFT and one of GRPO, on a small random model.

usage: python tests/reference/training.py
needs: torch, transformers, peft
"""

import json
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

FIXTURES = Path(__file__).parents[1] / "fixtures"
TEMPERATURE, CLIP, KL, REWARDS = 0.8, 0.2, 0.3, [0.1, 0.9, 0.4]


def likelihoods(model: Any, prompt: torch.Tensor, text: torch.Tensor, is_sampled: bool) -> torch.Tensor:
    """When sampled, the first token is forced, and every later one is drawn from the even tokens."""
    logits = model(torch.cat([prompt, text])[None]).logits[0, len(prompt) - 1 : -1]
    if is_sampled:
        is_odd = torch.arange(logits.shape[1]) % 2 == 1
        logits, text = (logits / TEMPERATURE).masked_fill(is_odd, -torch.inf)[1:], text[1:]
    return logits.log_softmax(1).gather(1, text[:, None])[:, 0]


def step(model: Any, loss: torch.Tensor) -> dict[str, Any]:
    """Each gradient's norm, and its product with a wave."""
    model.zero_grad()
    loss.backward()
    gradients = {}
    for name, parameter in model.named_parameters():
        if parameter.grad is not None:
            values = parameter.grad.flatten()
            name = name.removeprefix("base_model.model.model.").replace(".default", "")
            gradients[name] = [values.norm().item(), (values @ torch.arange(len(values)).sin()).item()]
    return {"loss": loss.item(), "gradients": gradients}


def main() -> None:
    torch.manual_seed(0)
    base = AutoModelForCausalLM.from_pretrained(FIXTURES / "qwen3", dtype=torch.float32)
    model = PeftModel.from_pretrained(base, FIXTURES / "qwen3-lora", is_trainable=True)
    prompt, texts = torch.randint(256, (150,)), [2 * torch.randint(128, (length,)) for length in (9, 30, 4)]
    sft = step(model, -torch.cat([likelihoods(model, prompt, text, False) for text in texts]).mean())

    own = [likelihoods(model, prompt, text, True) for text in texts]
    drawn, start = ([values.detach() + 0.3 * torch.randn_like(values) for values in own] for _ in range(2))
    rewards = torch.tensor(REWARDS)
    advantages = (rewards - rewards.mean()) / (rewards.std(correction=0) + 1e-4)
    losses = []
    for now, then, first, advantage in zip(own, drawn, start, advantages, strict=True):
        ratio = (now - then).exp()
        gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
        losses.append((KL * ((first - now).exp() - (first - now) - 1) - gain).mean())
    recorded = {
        "prompt": prompt.tolist(),
        "texts": [text.tolist() for text in texts],
        "drawn": [values.tolist() for values in drawn],
        "start": torch.cat(start).tolist(),
        "rewards": REWARDS,
        "how": {"group": 3, "temperature": TEMPERATURE, "constrained": True, "ratio_clip": CLIP, "kl": KL},
        "sft": sft,
        "grpo": step(model, torch.stack(losses).mean()),
    }
    (FIXTURES / "training.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    main()

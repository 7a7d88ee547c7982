"""An actor in transformers and PEFT, to compare ours with.

usage: python tests/reference/actor.py golden ACTOR_DIR      rewrites the logits in its golden.jsonl
       python tests/reference/actor.py time ACTOR_DIR [N]    times training steps, of the top N layers
needs: torch, transformers, peft
"""

import json
import sys
import time
from pathlib import Path

import torch
from peft import PeftModel
from safetensors.torch import load_file
from torch.nn import functional
from transformers import AutoModel

WINDOWS, TOKENS, STEPS = 8, 512, 3


class Actor(torch.nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        name = json.loads((folder / "adapter_config.json").read_text())["base_model_name_or_path"]
        backbone = AutoModel.from_pretrained(name, dtype=torch.float32)
        self.backbone = PeftModel.from_pretrained(backbone, folder, is_trainable=True).eval()
        head = load_file(folder / "head.safetensors")
        self.head = torch.nn.ParameterDict({key.replace(".", "_"): value.float() for key, value in head.items()})

    def forward(self, ids: torch.Tensor, first_text_token: int) -> torch.Tensor:
        types = (torch.arange(ids.shape[1]) >= first_text_token).long().expand_as(ids)
        extra = {"token_type_ids": types} if self.backbone.config.model_type == "bert" else {}
        output = self.backbone(input_ids=ids, output_hidden_states=True, **extra)
        layers = [*output.hidden_states[-4:-1], output.last_hidden_state]
        mixed = sum(share * layer for share, layer in zip(self.head["mix"].softmax(0), layers, strict=True))
        normed = functional.layer_norm(mixed, mixed.shape[-1:], self.head["norm_weight"], self.head["norm_bias"])
        return functional.linear(normed, self.head["head_weight"], self.head["head_bias"])[..., 0]


@torch.no_grad()
def record_golden(folder: Path) -> None:
    actor, path = Actor(folder), folder / "golden.jsonl"
    cases = [json.loads(line) for line in path.read_text().splitlines()]
    for case in cases:
        logits = actor(torch.tensor([case["input_ids"]]), case["first_text_token"])
        case["logits"] = [round(value, 4) for value in logits[0, case["first_text_token"] : -1].tolist()]
    path.write_text("".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases))


def time_steps(folder: Path, top_layers: int) -> None:
    actor = Actor(folder)
    lowest = actor.backbone.config.num_hidden_layers - top_layers if top_layers else 0
    for name, parameter in actor.backbone.named_parameters():
        if any(part.isdigit() and int(part) < lowest for part in name.split(".")):
            parameter.requires_grad = False
    optimiser = torch.optim.AdamW([parameter for parameter in actor.parameters() if parameter.requires_grad])
    seconds = []
    for _ in range(1 + STEPS):
        started = time.perf_counter()
        logits = actor(torch.randint(1000, 2000, (WINDOWS, TOKENS)), 16)
        functional.binary_cross_entropy_with_logits(logits, torch.zeros_like(logits)).backward()
        optimiser.step()
        optimiser.zero_grad()
        seconds.append(time.perf_counter() - started)
    print(f"{STEPS * WINDOWS * TOKENS / sum(seconds[1:]):.0f} tokens a second, with torch {torch.__version__}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["golden", folder]:
            record_golden(Path(folder))
        case ["time", folder, *layers]:
            time_steps(Path(folder), int(layers[0]) if layers else 0)
        case _:
            sys.exit(__doc__)

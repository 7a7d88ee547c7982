"""One stage of the H2S paper's training on TRL, for models that one machine cannot hold.

usage: accelerate launch --config_file fsdp.yaml train.py sft|grpo ROWS MODEL OUT [TRL's own options]

ROWS is what `h2s-native data export` wrote. The reward is `h2s-native data reward`, found on PATH.
"""

import json
import subprocess
import sys
from typing import Any

from datasets import load_dataset
from transformers import AutoTokenizer
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer, TrlParser

PAPER = ["--num_train_epochs=1", "--lr_scheduler_type=cosine", "--warmup_steps=0.05", "--report_to=none"]
PAPER_SFT = ["--learning_rate=1e-5", "--per_device_train_batch_size=1"]
PAPER_GRPO = ["--learning_rate=1e-6", "--num_generations=8", "--max_completion_length=2048", "--loss_type=grpo"]


def h2s_reward(completions: list[list[dict[str, str]]], record: list[str], **_: Any) -> list[float]:
    rows = zip(record, completions, strict=True)
    lines = "\n".join(json.dumps({**json.loads(row), "output": turns[0]["content"]}) for row, turns in rows)
    scored = subprocess.run(["h2s-native", "data", "reward", "-"], input=lines.encode(), stdout=subprocess.PIPE, check=True)
    return [json.loads(line)["total"] for line in scored.stdout.splitlines()]


def main(stage: str, path: str, model: str, out: str, *options: str) -> None:
    is_sft = {"sft": True, "grpo": False}[stage]
    parser = TrlParser(SFTConfig if is_sft else GRPOConfig)
    parser.add_argument("--length", type=int, default=133120, help="the most tokens in a prompt and its output")
    defaults = [*PAPER, *(PAPER_SFT if is_sft else PAPER_GRPO), f"--output_dir={out}"]
    config, own = parser.parse_args_into_dataclasses([*defaults, *options])
    tokenizer = AutoTokenizer.from_pretrained(model)

    def fits(row: dict[str, Any]) -> bool:
        turns = row["prompt"] + (row["completion"] if is_sft else [])
        tokens = tokenizer.apply_chat_template(turns, add_generation_prompt=not is_sft, return_dict=False)
        return bool(len(tokens) + (0 if is_sft else config.max_completion_length) <= own.length)

    everything = load_dataset("json", data_files=path, split="train")
    rows = everything.filter(fits)
    print(f"Left out {len(everything) - len(rows)} of {len(everything)} records as too long.", file=sys.stderr)
    if is_sft:
        config.max_length = None  # TRL would cut targets.
        trainer = SFTTrainer(model, args=config, train_dataset=rows)
    else:
        trainer = GRPOTrainer(model, h2s_reward, args=config, train_dataset=rows.remove_columns("completion"))
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])

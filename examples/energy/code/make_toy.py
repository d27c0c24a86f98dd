"""Writes model.pt and tokenizer.json: an untrained model whose Hopfield layers hold planted patterns."""

import argparse
import json
import math
import string
from pathlib import Path
from typing import Any

import torch
from hlm3_model import HLM3

CHARACTERS = "?" + string.ascii_lowercase + " ,.'-"


def planted(width: int, patterns: int = 3) -> torch.Tensor:
    """Weights with basins. Under weak random ones, every state decays to zero."""
    signs = torch.randn(patterns, width).sign()
    return signs.T @ signs / math.sqrt(width) / 4


def checkpoint(width: int = 64, layers: int = 2, vocabulary: int = 32, dtype: str = "float32") -> dict[str, Any]:
    torch.manual_seed(0)
    config = {"vocabSize": vocabulary, "embeddingDim": width, "numLayers": layers, "maxSeqLen": 128}
    model = HLM3(config)
    for name, weights in model.state_dict().items():
        if name.endswith("hopfield.W"):
            weights.copy_(planted(width))
        elif name.endswith("log_beta"):
            weights.fill_(math.log(5))
    return {"config": config, "model_state": model.to(getattr(torch, dtype)).state_dict(), "step": 0}


def tokenizer(vocabulary: int = 32) -> str:
    return json.dumps({"tokens": [*CHARACTERS, *(f"<{n}>" for n in range(vocabulary))][:vocabulary]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--vocabulary", type=int, default=32)
    parser.add_argument("--dtype", choices=["float32", "float16", "bfloat16"], default="float32")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    torch.save(checkpoint(args.width, args.layers, args.vocabulary, args.dtype), args.folder / "model.pt")
    (args.folder / "tokenizer.json").write_text(tokenizer(args.vocabulary), encoding="utf-8")


if __name__ == "__main__":
    main()

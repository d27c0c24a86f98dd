"""Tiny HLM5 models, and a forward pass that shares no code with the workbench's.

`python3 hlm_fixtures.py DIR` writes one of each kind, and some bad ones, for the tests in Go.
"""

import json
import math
import sys
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from torch import Tensor

VOCAB, DIM, LAYERS, HEADS, CONTEXT, SLOTS = 96, 64, 2, 4, 12, 6
CFG = {"dim": DIM, "n_layers": LAYERS, "n_heads": HEADS, "max_len": CONTEXT}
TOKENIZER = "fineweb-65536-compat.json"
INDEX = "model.safetensors.index.json"


def write_tokenizer(path: Path, size: int = VOCAB) -> None:
    """Write one whose token N is the word wN, in either case."""
    tokenizer = Tokenizer(models.WordLevel({f"w{number}": number for number in range(size)}, unk_token="w0"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.enable_truncation(2)  # which the workbench must switch off
    tokenizer.save(str(path))


def weights(*, hybrid: bool = False) -> dict[str, Tensor]:
    """Return a seeded state, under the names of the releases."""
    shapes: dict[str, tuple[int, ...]] = {"token_emb.weight": (VOCAB, DIM), "pos_emb": (1, CONTEXT, DIM)}
    linears: dict[str, tuple[int, ...]] = {}
    norms = ["norm"]
    for block in (f"blocks.layers.{layer}." for layer in range(LAYERS)):
        linears |= {block + "self_attn.in_proj_": (3 * DIM, DIM), block + "self_attn.out_proj.": (DIM, DIM)}
        linears |= {block + "linear1.": (4 * DIM, DIM), block + "linear2.": (DIM, 4 * DIM)}
        norms += [block + "norm1", block + "norm2"]
    if hybrid:
        linears |= {f"trained_memory.{name}_proj.": (DIM, DIM) for name in ("query", "out")}
        shapes |= {f"trained_memory.memory.{name}": (SLOTS, DIM) for name in ("keys", "values")}
    for name, shape in linears.items():
        shapes |= {name + "weight": shape, name + "bias": shape[:1]}
    shapes |= {f"{name}.{part}": (DIM,) for name in norms for part in ("weight", "bias")}
    generator = torch.Generator().manual_seed(5)
    state = {name: 0.2 * torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    for name in norms:
        state[name + ".weight"] += 1
    if hybrid:
        # Random keys match weakly, so only large alphas make the scores matter.
        state["trained_memory.memory.alphas"] = torch.tensor([900.0, -900.0, 2000.0, 500.0, 4000.0, 1500.0])
        state["trained_memory.memory.active"] = torch.tensor([True, True, True, False, True, True])
        state["trained_memory.gate_logit"] = torch.tensor(0.7)
    return state | {"head.weight": state["token_emb.weight"]}


def write_checkpoint(folder: Path, state: dict[str, Tensor], **saved: Any) -> dict[str, Any]:
    """Write a model as the 1B is released, and return its layout."""
    folder.mkdir(parents=True, exist_ok=True)
    cfg = CFG | {"memory_layer": "trained_memory.gate_logit" in state, "memory_size": SLOTS}
    torch.save({"vocab": VOCAB, "cfg": cfg, "model": state, "step": 7, "val_ppl": 18.0} | saved, folder / "model.pt")
    write_tokenizer(folder / TOKENIZER)
    return {"pickled": True, "weights": "model.pt", "tokenizer": TOKENIZER}


def write_shards(folder: Path, state: dict[str, Tensor], config: dict[str, Any] | None = None) -> dict[str, Any]:
    """Write a model in two shards, and return its layout."""
    folder.mkdir(parents=True, exist_ok=True)
    places = {name: f"model-0000{1 + number % 2}-of-00002.safetensors" for number, name in enumerate(state)}
    for shard in set(places.values()):
        save_file({name: state[name].clone() for name in state if places[name] == shard}, folder / shard)
    (folder / INDEX).write_text(json.dumps({"weight_map": places}))
    (folder / "config.json").write_text(json.dumps(config or {"model_type": "hlm5", "vocab": VOCAB, "cfg": CFG}))
    write_tokenizer(folder / "tokenizer.json")
    return {"pickled": False, "weights": INDEX, "tokenizer": "tokenizer.json"}


def expected_logits(state: dict[str, Tensor], tokens: list[int]) -> Tensor:
    """Compute the next token's logits from the definition, in float64."""
    w = {name: tensor.double() for name, tensor in state.items()}

    def linear(x: Tensor, name: str) -> Tensor:
        return x @ w[name + "weight"].T + w[name + "bias"]

    def norm(x: Tensor, name: str) -> Tensor:
        centred = x - x.mean(-1, keepdim=True)
        return centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt() * w[name + "weight"] + w[name + "bias"]

    x = w["token_emb.weight"][tokens] + w["pos_emb"][0, : len(tokens)]
    for block in (f"blocks.layers.{layer}." for layer in range(LAYERS)):
        q, k, v = (
            linear(norm(x, block + "norm1."), block + "self_attn.in_proj_").view(-1, 3, HEADS, DIM // HEADS).unbind(1)
        )
        attention = (torch.einsum("ihd,jhd->hij", q, k) / math.sqrt(DIM // HEADS)).exp().tril()
        mixed = torch.einsum("hij,jhd->ihd", attention / attention.sum(-1, keepdim=True), v)
        x = x + linear(mixed.reshape(-1, DIM), block + "self_attn.out_proj.")
        wide = linear(norm(x, block + "norm2."), block + "linear1.")
        x = x + linear(wide * (1 + torch.erf(wide / math.sqrt(2))) / 2, block + "linear2.")
    last = x[-1]
    if "trained_memory.gate_logit" in w:
        keys, values, alphas, active = (w["trained_memory.memory." + n] for n in ("keys", "values", "alphas", "active"))
        cosines = torch.cosine_similarity(linear(last, "trained_memory.query_proj.")[None], keys)
        shares = (cosines.relu() ** 5 * alphas.relu() / 0.10).exp() * active
        recalled = linear(shares @ values / shares.sum(), "trained_memory.out_proj.")
        last = last + recalled / (1 + (-w["trained_memory.gate_logit"]).exp())
    return w["token_emb.weight"] @ norm(last, "norm.")


if __name__ == "__main__":
    top = Path(sys.argv[1])
    write_checkpoint(top / "baseline", weights())
    write_checkpoint(top / "hybrid", weights(hybrid=True))
    write_shards(top / "sharded", weights())
    write_checkpoint(top / "diverged", weights() | {"norm.bias": torch.full((DIM,), math.nan)})

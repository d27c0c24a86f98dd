"""Reading a model's folder: its JSON, and its safetensors."""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from .protocol import Refusal

_MAX_JSON = 64 << 20


def read_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file."""
    try:
        if path.stat().st_size > _MAX_JSON:
            raise ValueError(f"it is larger than {_MAX_JSON >> 20} MiB")
        value = json.loads(path.read_bytes())
    except FileNotFoundError as error:
        raise Refusal("model", f"the model has no {path.name}; copy the whole release") from error
    except (ValueError, RecursionError) as error:
        raise Refusal("model", f"{path.name} cannot be read as JSON: {error}; copy it again") from error
    if not isinstance(value, dict):
        raise Refusal("model", f"{path.name} holds no JSON object; copy it again")
    return value


def read_safetensors(path: Path) -> dict[str, Tensor]:
    """Map one file of weights, or the shards of an index, which must be as it says."""
    if path.suffix != ".json":
        return _map(path)
    places = read_object(path).get("weight_map")
    if not isinstance(places, dict) or not all(isinstance(s, str) and Path(s).name == s for s in places.values()):
        raise Refusal("model", f"{path.name} needs a weight_map that names files beside it; copy it again")
    state: dict[str, Tensor] = {}
    for shard in sorted(set(places.values())):
        tensors = _map(path.parent / shard)
        listed = {name for name, place in places.items() if place == shard}
        require_same_tensors(f"{shard} and its index", listed - tensors.keys(), tensors.keys() - listed)
        state |= tensors
    return state


def _map(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise Refusal("model", f"the shard {path.name} is missing; copy the whole release")
    try:
        return load_file(path)
    except SafetensorError as error:
        raise Refusal("truncated", f"{path.name} is truncated or damaged ({error}); copy it again") from error


def require_same_tensors(
    between: str, missing: Collection[str], unexpected: Collection[str], misshapen: Collection[str] = ()
) -> None:
    """Refuse unless all three lists are empty."""
    faults = [
        f"{kind} {', '.join(sorted(names)[:3])}" + (f" and {len(names) - 3} more" if len(names) > 3 else "")
        for kind, names in (("missing", missing), ("unexpected", unexpected), ("wrong shape or type of", misshapen))
        if names
    ]
    if faults:
        raise Refusal("tensors", f"{between} do not agree: {'; '.join(faults)}; use the files of one release")


def main_dtype(tensors: Iterable[Tensor]) -> torch.dtype:
    """Return the type of most of the weights. The model runs in it, so that they need no copy."""
    sizes: Counter[torch.dtype] = Counter()
    for tensor in tensors:
        sizes[tensor.dtype] += tensor.nbytes
    for dtype, _ in sizes.most_common(1):
        if dtype in (torch.float32, torch.bfloat16, torch.float16):
            return dtype
    raise Refusal("model", "the weights are not float32, bfloat16 or float16; use a release that is not quantized")

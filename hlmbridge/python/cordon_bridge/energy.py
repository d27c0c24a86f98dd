"""The Energy workbench's operations. They measure, and Go decides."""

import gc
import hashlib
from dataclasses import dataclass, replace
from inspect import signature
from pathlib import Path
from typing import Any

import qriton_hlm
import torch

from .energy_dynamics import SEED, Endpoints, norm, number, settle
from .energy_text import Reading, Suite
from .energy_weights import Layer, Weights
from .protocol import Refusal, progress

BASE_STRENGTH = 0.01
MAX_CHANGE = 0.1


def inspect(request: dict[str, Any]) -> dict[str, Any]:
    progress("loading the checkpoint")
    weights = Weights(request["checkpoint"])
    weights.require_finite()
    layers = []
    for layer in weights.layers.values():
        progress(f"sampling layer {layer.number}")
        ends = settle(layer.weights, layer.beta)
        layers.append(
            layer.report() | {"norm": norm(layer.weights), "basins": ends.basins(), "endpoints": ends.report()}
        )
    return {
        "state": weights.place or "top",
        "tensors": len(weights.tensors()),
        "language_model": "vocabSize" in weights.config,
        "layers": layers,
    }


def preview(request: dict[str, Any]) -> dict[str, Any]:
    """Write the candidate, and then measure it as evaluate would."""
    return {"package": package()} | compare(request, write=True)


def evaluate(request: dict[str, Any]) -> dict[str, Any]:
    return compare(request, write=False)


@dataclass(frozen=True)
class Measured:
    """All that is kept of a checkpoint. None of it refers to the mapped file."""

    layer: Layer
    entries: dict[str, str]
    endpoints: Endpoints
    readings: list[Reading]


def compare(request: dict[str, Any], write: bool) -> dict[str, Any]:
    edit = request["edit"]
    gc.freeze()  # the collection below then passes over PyTorch's own objects
    progress("loading the checkpoint")
    weights = Weights(request["baseline"])
    suite = Suite(request["suite"], weights.config) if request.get("suite") else None
    if write:
        write_candidate(weights, edit, request["candidate"])
    progress("measuring the baseline")  # at these words, Go starts to hash the candidate
    before = measure(weights, edit["layer"], suite)

    # Mapped pages count as memory, so the baseline goes before the candidate comes.
    del weights
    gc.collect()
    progress("measuring the candidate")
    weights = Weights(request["candidate"])
    after = measure(weights, edit["layer"], suite)
    names = before.entries.keys() | after.entries.keys()
    changed = sorted(name for name in names if before.entries.get(name) != after.entries.get(name))
    return {
        "before": before.layer.report() | {"endpoints": before.endpoints.report()},
        "after": after.layer.report() | {"endpoints": after.endpoints.report()},
        "non_finite": int((~after.layer.weights.isfinite()).sum()),
        "relative_change": number(change(before.layer.weights, after.layer.weights)),
        "other_entries": len(names),
        "others_changed": [name[:200] for name in changed[:100]],
        "cosines": before.endpoints.cosines(after.endpoints),
        "cases": [a.against(b) for a, b in zip(before.readings, after.readings, strict=True)],
    }


def measure(weights: Weights, layer_number: int, suite: Suite | None) -> Measured:
    layer = weights.layer(layer_number)
    entries = weights.fingerprints(but=layer.key)
    # Code may constrain the edited layer in place, which would be lost on a copy that is widened for each use.
    weights.state[layer.key] = layer.weights.float()
    return Measured(
        layer=replace(layer, weights=layer.weights.clone()),
        entries=entries,
        endpoints=settle(layer.weights, layer.beta),
        readings=suite.read(weights) if suite else [],
    )


def write_candidate(weights: Weights, edit: dict[str, Any], path: str) -> None:
    layer = weights.layer(edit["layer"])
    weights.require_finite()
    if not layer.weights.any():
        raise Refusal("no_basin", f"{layer.key} is all zeros, and an edit is a share of its norm; choose another layer")
    progress(f"editing layer {layer.number}")
    edited = rounded(layer.weights, operate(layer, edit))
    progress("writing the candidate")
    weights.save_with(layer.key, edited, path)


def operate(layer: Layer, edit: dict[str, Any]) -> torch.Tensor:
    """Have the package edit a float32 copy. Its own loaders would unpickle without restriction."""
    surgeon = qriton_hlm.BasinSurgeon.from_W(layer.weights.to(torch.float32, copy=True))
    # From 0.13 the default is another edit. A script must mean the same whichever version is installed.
    surgeon.params.update(beta=layer.beta, strength=BASE_STRENGTH, degree=3, edit_mode="legacy")
    if "protected" in signature(surgeon.guard).parameters:
        # Left alone, 0.13 takes a state that still moves for a basin, and so finds that every edit loses it.
        surgeon.params.update(inits=1)  # for a survey of guard's that decides nothing
        surgeon.guard(0, protected=settle(layer.weights, layer.beta).fixed_points())
    torch.manual_seed(SEED)  # its surveys draw on the global generator
    operations = {
        "inject": surgeon.inject,
        "remove": surgeon.remove,
        "strengthen": surgeon.strengthen,
        "weaken": surgeon.weaken,
    }
    outcome = operations[edit["operation"]](0, edit["seed"], edit["amount"])
    if outcome.get("applied") is False:
        raise Refusal(
            "edit_refused",
            f"qriton-hlm refused the edit, as it would lose a basin ({outcome['retention']['reason']});"
            " try a smaller strength or another seed",
        )
    edited: torch.Tensor = surgeon.get_W(0)
    return edited


def rounded(original: torch.Tensor, edited: torch.Tensor) -> torch.Tensor:
    """Round to the checkpoint's dtype. An edit at the limit gives up to 1% of itself, if rounding carries it past."""
    result = edited.to(original.dtype)
    for share in (0.999999, 0.9999, 0.999, 0.99):
        if not change(original, result) > MAX_CHANGE:
            break
        result = torch.lerp(original.float(), edited, share).to(original.dtype)
    return result.contiguous()


def change(before: torch.Tensor, after: torch.Tensor) -> float:
    return norm(after, minus=before) / norm(before)


def package() -> dict[str, str]:
    """Identify the installed qriton-hlm by its sources."""
    digest = hashlib.sha256()
    folder = Path(qriton_hlm.__file__).parent
    for file in sorted(folder.rglob("*.py")):
        digest.update(f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.relative_to(folder)}\n".encode())
    return {"version": qriton_hlm.__version__, "digest": f"sha256:{digest.hexdigest()}"}

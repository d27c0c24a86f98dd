"""The HLM workbench's operations. Each loads the model once, and returns measurements for Go to judge."""

import math
from typing import Any

import torch

from . import checkpoint, protocol
from .hlm_head import certify
from .hlm_memory import Overlay
from .hlm_model import Model, quote
from .protocol import Refusal, progress

Json = dict[str, Any]


def _model(request: Json) -> Model:
    return Model(protocol.INPUTS / "model", **request["model"])


def _overlay(name: str) -> Overlay | None:
    path = protocol.INPUTS / name
    return Overlay.read(path) if path.exists() else None


@torch.inference_mode()
def inspect(request: Json) -> Json:
    """Read every weight and run a prompt, so that what is installed is known to work."""
    model = _model(request)
    trunk = model.trunk
    progress("checking the weights")
    checkpoint.require_finite(trunk.module.state_dict().items())
    model.read([0], None)
    weights = list(trunk.module.parameters())
    return {
        "architecture": trunk.architecture,
        "dtype": str(max(weights, key=torch.numel).dtype).removeprefix("torch."),
        "parameters": sum(weight.numel() for weight in weights),
        "layers": trunk.layers or 0,
        "width": trunk.width,
        "vocabulary": trunk.vocabulary,
        "context": model.context,
        "inference_only": trunk.inference_only,
    }


@torch.inference_mode()
def predict(request: Json) -> Json:
    """Continue a prompt with the likeliest tokens, under the active overlay."""
    model, active = _model(request), _overlay("active")
    prompt = model.encode(request["prompt"], room=request["tokens"] - 1)
    added: list[int] = []
    readings = []
    while len(added) < request["tokens"] and not model.stops.intersection(added):
        progress(f"predicting token {len(added) + 1} of {request['tokens']}")
        readings.append(model.read(prompt + added, active))
        added.append(readings[-1]["token_id"])
    return {"completion": model.continuation(prompt, added), "tokens": readings, **_audit(model, active, request)}


@torch.inference_mode()
def compare(request: Json) -> Json:
    """Read one prompt without the active overlay, and with it."""
    model, active = _model(request), _overlay("active")
    prompt = model.encode(request["prompt"])
    return {
        "base": model.read(prompt, None),
        "active": model.read(prompt, active),
        "max_logit_difference": float((model.logits(prompt, active) - model.logits(prompt, None)).abs().max()),
        **_audit(model, active, request),
    }


@torch.inference_mode()
def preview(request: Json) -> Json:
    """Write the overlay that one edit makes of the parent, and measure what was written."""
    model = _model(request)
    return propose(model, _overlay("parent"), request)


@torch.inference_mode()
def evaluate(request: Json) -> Json:
    """Measure a stored proposal again."""
    return _measure(_model(request), _overlay("parent"), Overlay.read(protocol.INPUTS / "candidate"), request)


def propose(model: Model, parent: Overlay | None, request: Json) -> Json:
    """Do the work of `preview` on a model that is loaded."""
    if model.trunk.inference_only:
        raise Refusal("inference_only", f"the model cannot be edited: {model.trunk.inference_only}; choose another")
    verb, facts = request["verb"], request["facts"]
    prompt = model.encode(request["prompt"])
    addresses = [model.encode(fact) for fact in facts]
    slot = _slot(verb, prompt, addresses, request)
    controls = _controls(model, request["controls"], prompt, addresses)
    target, certificate = None, None
    if verb == "forget":
        assert parent is not None  # it has the slot
        candidate = parent.forget(slot)
    else:
        target = model.target(prompt, request["target"])
        value, certificate = _value(model, parent, prompt, target)
        progress("calibrating" if parent is None else "storing the fact")
        overlay = parent or Overlay.calibrate(torch.stack([model.state(each) for each in [prompt, *controls]]))
        candidate = overlay.store(slot, model.state(prompt), value)
    path = protocol.OUTPUT / "overlay.safetensors"
    candidate.write(path)
    measured = _measure(model, parent, Overlay.read(path), request | {"facts": facts[:slot] + facts[slot + 1 :]})
    return {"slot": slot, "target_id": target, "certificate": certificate, "measured": measured}


def _slot(verb: str, prompt: list[int], addresses: list[list[int]], request: Json) -> int:
    """Find the edit's slot by its tokens, since a tokenizer may give two texts the same ones."""
    if prompt in addresses:
        slot = addresses.index(prompt)
        if verb == "memorize":
            known = quote(request["facts"][slot])
            raise Refusal(
                "duplicate", f"the prompt has the same tokens as the fact at {known}; use correct to change it"
            )
        return slot
    if verb != "memorize":
        raise Refusal("missing", f"no fact is at {quote(request['prompt'])}; `cordon hlm inspect` lists the facts")
    return len(addresses)


def _controls(model: Model, texts: list[str], prompt: list[int], addresses: list[list[int]]) -> list[list[int]]:
    controls: list[list[int]] = []
    for number, text in enumerate(texts, 1):
        tokens = model.encode(text)
        for what, taken in (("the edit's prompt", [prompt]), ("a fact", addresses), ("an earlier control", controls)):
            if tokens in taken:
                raise Refusal("controls", f"control {number}, {quote(text)}, has the same tokens as {what}; replace it")
        controls.append(tokens)
    return controls


def _value(model: Model, parent: Overlay | None, prompt: list[int], target: int) -> tuple[torch.Tensor, Json]:
    """Return what the slot must hold, and its certificate."""
    assert model.trunk.head is not None  # the model can be edited
    name = quote(model.continuation(prompt, [target]))
    if model.read(prompt, parent)["token_id"] == target:
        raise Refusal("already_predicted", f"the model already predicts {name} there, so no edit is needed")
    if model.read(prompt, None)["token_id"] == target:
        raise Refusal(
            "already_predicted",
            f"without its edits the model already predicts {name} there; forget the fact that overrides it",
        )
    progress("certifying the target")
    certificate = certify(model.trunk.head, model.state(prompt), target)
    lower, upper, blocker = certificate.lower, certificate.upper, certificate.blocker
    if not certificate.reachable:
        why = f"it needs a dose above {lower:.4g}, and another token wins from {upper:.4g} on"
        if blocker is not None:
            why = f"{quote(model.continuation(prompt, [blocker]))} stays ahead of it at every dose"
        raise Refusal("unreachable", f"the target {name} is unreachable: {why}; choose another target or prompt")
    dose = certificate.dose()
    return dose * certificate.direction, {
        "lower": lower,
        "upper": upper if math.isfinite(upper) else None,
        "dose": dose,
        "margin": certificate.margin(dose),
    }


def _measure(model: Model, parent: Overlay | None, candidate: Overlay, request: Json) -> Json:
    prompt = model.encode(request["prompt"])
    return {
        "edit": _probe(model, prompt, parent, candidate),
        "calibration_sha256": candidate.calibration_hash(),
        **_survey(model, parent, candidate, request),
    }


def _audit(model: Model, active: Overlay | None, request: Json) -> Json:
    """Measure the active revision again, if Go asks: it does when another runtime measured it."""
    return {"audit": _survey(model, active, active, request["audit"])} if request.get("audit") else {}


def _survey(model: Model, parent: Overlay | None, candidate: Overlay | None, suite: Json) -> Json:
    facts, controls = [], []
    for number, text in enumerate(suite["facts"], 1):
        progress(f"measuring fact {number} of {len(suite['facts'])}")
        facts.append(model.read(model.encode(text), candidate))
    for number, text in enumerate(suite["controls"], 1):
        progress(f"measuring control {number} of {len(suite['controls'])}")
        controls.append(_probe(model, model.encode(text), parent, candidate))
    return {"facts": facts, "controls": controls}


def _probe(model: Model, prompt: list[int], parent: Overlay | None, candidate: Overlay | None) -> Json:
    variants = {"base": None, "parent": parent, "candidate": candidate}
    return {name: model.read(prompt, overlay) for name, overlay in variants.items()}

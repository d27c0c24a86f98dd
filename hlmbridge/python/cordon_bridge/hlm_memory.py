"""The overlay: a calibration, and one gated slot for each fact."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, fields, replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch.nn.functional import normalize

from .protocol import Refusal

DEGREE = 5
TEMPERATURE = 0.10
THRESHOLD = 0.95
RIDGE = 0.01

_VERSION = "1"


def scores(queries: Tensor, keys: Tensor) -> Tensor:
    """Return how well each query matches each key, from 0 to 1."""
    cosines = normalize(queries, dim=-1, eps=1e-8) @ normalize(keys, dim=-1, eps=1e-8).T
    return cosines.clamp_min(0).pow(DEGREE)


def blend(matches: Tensor, values: Tensor) -> Tensor:
    """Return the mixture of the values that these scores retrieve."""
    return torch.softmax(matches / TEMPERATURE, dim=-1) @ values


@dataclass(frozen=True)
class Overlay:
    """Float32 tensors. Row r of `keys` and `values` is the r-th fact of the list that Go keeps.

    A few prompts span a few `axes`, and every other eigenvalue of their covariance is zero. So the
    whitening matrix is `rest` times the identity, but for `gains` along those axes, and is never built.
    """

    mean: Tensor
    axes: Tensor
    gains: Tensor
    rest: Tensor
    keys: Tensor
    values: Tensor

    @classmethod
    def calibrate(cls, states: Tensor) -> Overlay:
        """Return an overlay with no facts, whitened for these hidden states."""
        count, width = states.shape
        mean = states.double().mean(dim=0)
        _, singular, axes = torch.linalg.svd(states.double() - mean, full_matrices=False)
        variances = singular.square() / count
        ridge = RIDGE * variances.sum() / width
        gains, rest = (variances + ridge).rsqrt().float(), ridge.rsqrt().float()
        if not rest.isfinite():
            raise Refusal(
                "calibration",
                "the model cannot tell the prompt from the controls; give controls that differ more",
            )
        return cls(mean.float(), axes.float(), gains, rest, torch.empty(0, width), torch.empty(0, width))

    def calibration_hash(self) -> str:
        """Return a digest of all that no later edit may change."""
        parts = (self.mean, self.axes, self.gains, self.rest)
        return hashlib.sha256(b"".join(part.numpy().tobytes() for part in parts)).hexdigest()

    def whiten(self, hidden: Tensor) -> Tensor:
        """Return the key or the query for a hidden state."""
        centred = hidden - self.mean
        return self.rest * centred + (self.axes @ centred * (self.gains - self.rest)) @ self.axes

    def nearest(self, hidden: Tensor) -> tuple[float, int | None]:
        """Return the best score, and its slot."""
        if not len(self.keys):
            return 0.0, None
        score, slot = scores(self.whiten(hidden), self.keys).max(dim=0)
        return float(score), int(slot)

    def recall(self, hidden: Tensor) -> Tensor:
        """Return the state that the head gets."""
        score, _ = self.nearest(hidden)
        if score < THRESHOLD:
            return hidden
        return hidden + score * blend(scores(self.whiten(hidden), self.keys), self.values)

    def store(self, slot: int, hidden: Tensor, value: Tensor) -> Overlay:
        """Replace a slot, or add one after the last."""
        return self._splice(slot, [self.whiten(hidden)[None]], [value.float()[None]])

    def forget(self, slot: int) -> Overlay:
        """Drop a slot. One that was only zeroed would still take its share of the softmax."""
        return self._splice(slot, [], [])

    def _splice(self, slot: int, key: list[Tensor], value: list[Tensor]) -> Overlay:
        return replace(
            self,
            keys=torch.cat([self.keys[:slot], *key, self.keys[slot + 1 :]]),
            values=torch.cat([self.values[:slot], *value, self.values[slot + 1 :]]),
        )

    def write(self, path: Path) -> None:
        """Save the overlay as safetensors."""
        tensors = {name: tensor.contiguous() for name, tensor in vars(self).items()}
        path.write_bytes(save(tensors, metadata={"version": _VERSION}))

    @classmethod
    def read(cls, path: Path) -> Overlay:
        """Load what `write` saved."""
        try:
            with safe_open(path, framework="pt") as file:
                if (file.metadata() or {}).get("version") != _VERSION:
                    raise Refusal("overlay", "the overlay has a format that this Cordon cannot read; upgrade Cordon")
                # A copy is aligned as any other tensor is, wherever the file put it.
                return cls(**{field.name: file.get_tensor(field.name).clone() for field in fields(cls)})
        except SafetensorError as error:
            raise Refusal("overlay", f"the overlay is damaged ({error}); restore the revision before it") from error

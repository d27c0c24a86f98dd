"""The dynamics of a degree-3 Hopfield layer, from the published formulas.

They do not come from the package that makes an edit, so that it is not its own judge.
"""

import math
from dataclasses import dataclass

import torch

SEED = 1729
SAMPLES = 32
STEPS = 100
TOLERANCE = 0.005
COLLAPSED = 1e-6
SAME_BASIN = 0.95


@dataclass(frozen=True)
class Endpoints:
    """Where each of the sampled states came to rest, or stood at the last step."""

    states: torch.Tensor
    steps: list[int]
    stopped: list[bool]
    residuals: list[float]

    def report(self) -> list[dict[str, float | None]]:
        norms = self.states.norm(dim=1).tolist()
        return [
            {"norm": number(norm), "steps": steps, "stopped": stopped, "residual": number(residual)}
            for norm, steps, stopped, residual in zip(norms, self.steps, self.stopped, self.residuals, strict=True)
        ]

    def cosines(self, other: "Endpoints") -> list[float | None]:
        cosines = torch.cosine_similarity(self.states.double(), other.states.double(), dim=1, eps=1e-30)
        return [number(cosine) for cosine in cosines.tolist()]

    def fixed_points(self) -> list[torch.Tensor]:
        return [
            state
            for state, residual in zip(self.states, self.residuals, strict=True)
            if residual < 2 * TOLERANCE and state.norm() >= COLLAPSED
        ]

    def basins(self) -> int:
        """Count the distinct directions among the endpoints that did not collapse."""
        found: list[torch.Tensor] = []
        for state in self.states[self.states.norm(dim=1) >= COLLAPSED]:
            direction = state / state.norm()
            if all(direction @ known <= SAME_BASIN for known in found):
                found.append(direction)
        return len(found)


def settle(weights: torch.Tensor, beta: float) -> Endpoints:
    """Run the same starting states for any matrix of this size, each until it stops moving."""
    weights = weights.float()
    generator = torch.Generator().manual_seed(SEED)
    states = torch.stack([0.5 * torch.randn(len(weights), generator=generator) for _ in range(SAMPLES)])

    def pull(x: torch.Tensor) -> torch.Tensor:
        return torch.tanh(beta * ((x * x.abs()) @ weights.T))

    def distance(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        relative: torch.Tensor = (y - x).norm(dim=1) / (x.norm(dim=1) + 1e-8)
        return relative

    moving = torch.ones(SAMPLES, dtype=torch.bool)
    steps = torch.zeros(SAMPLES, dtype=torch.int64)
    for step in range(STEPS):
        tau = 0.9 - 0.8 * step / STEPS
        following = (1 - tau) * states + tau * pull(states)
        steps += moving
        moving &= ~(distance(states, following) < TOLERANCE)
        states = torch.where(moving[:, None], following, states)
        if not moving.any():
            break
    return Endpoints(states, steps.tolist(), (~moving).tolist(), distance(states, pull(states)).tolist())


def norm(matrix: torch.Tensor, minus: torch.Tensor | None = None) -> float:
    """The Frobenius norm in float64, without a float64 copy of the whole matrix."""
    total = 0.0
    for start in range(0, len(matrix), 256):
        rows = matrix[start : start + 256].double()
        if minus is not None:
            rows -= minus[start : start + 256]
        total += rows.square().sum().item()
    return math.sqrt(total)


def number(value: float) -> float | None:
    """JSON has no NaN or infinity. Go fails a check whose measurement is missing."""
    return value if math.isfinite(value) else None

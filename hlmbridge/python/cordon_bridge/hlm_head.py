"""A linear head, and the certificate that says which doses make it choose a token."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

DOSES = 120

# A wider copy of the whole head would take more memory than many a model.
_CHUNK = 1 << 18


@dataclass(frozen=True)
class Head:
    """Turns a last hidden state into logits."""

    weight: Tensor
    bias: Tensor | None = None

    def project(self, columns: Tensor, origin: Tensor | None = None) -> Tensor:
        """Return `(weight - origin) @ columns`, computed in the type of `columns`."""
        if origin is None and self.weight.dtype == columns.dtype:
            return self.weight @ columns
        # Allocating for each chunk would fragment the heap by as much as one whole copy takes.
        count, width = self.weight.shape
        step = max(1, _CHUNK // width)
        buffer, result = columns.new_empty(step, width), columns.new_empty(count, columns.shape[1])
        for rows, out in zip(self.weight.split(step), result.split(step), strict=True):
            wide = buffer[: len(rows)].copy_(rows)
            torch.mm(wide if origin is None else wide.sub_(origin), columns, out=out)
        return result

    def logits(self, hidden: Tensor) -> Tensor:
        """Compute in float32, because 16 bits would round a margin into a tie."""
        logits = self.project(hidden[:, None])[:, 0]
        return logits if self.bias is None else logits + self.bias.float()


@dataclass(frozen=True)
class Certificate:
    """At dose d along `direction`, the target leads each rival by `leads + d * slopes`."""

    direction: Tensor
    rivals: Tensor
    leads: Tensor
    slopes: Tensor

    @property
    def lower(self) -> float:
        """The dose above which the target has passed every rival that it gains on."""
        crossings = (-self.leads / self.slopes)[self.slopes > 0]
        return max(0.0, float(crossings.max())) if len(crossings) else 0.0

    @property
    def upper(self) -> float:
        """The dose at which the first rival passes the target. It may be infinite."""
        crossings = (-self.leads / self.slopes)[self.slopes < 0]
        return float(crossings.min()) if len(crossings) else math.inf

    @property
    def blocker(self) -> int | None:
        """The strongest rival that is not behind, and that the target never gains on."""
        blocks = (self.leads <= 0) & (self.slopes <= 0)
        return int(self.rivals[blocks][self.leads[blocks].argmin()]) if blocks.any() else None

    @property
    def reachable(self) -> bool:
        """Whether some dose makes the target win."""
        return self.blocker is None and self.lower < self.upper

    def margin(self, dose: float) -> float:
        """Return the target's lead over its closest rival."""
        return float((self.leads + dose * self.slopes).min())

    def dose(self) -> float:
        """Return the point of the grid with the best margin. The target must be reachable."""
        low = self.lower
        high = min(self.upper, low + max(50.0, 5 * low))
        grid = (low + (high - low) * step / (DOSES + 1) for step in range(1, DOSES + 1))
        return max(grid, key=self.margin)


def certify(head: Head, hidden: Tensor, target: int) -> Certificate:
    """Work out, in float64, what adding the target's own row to `hidden` does."""
    row = head.weight[target].double()
    # A row of zeros gives no direction, and so no slope.
    direction = row / row.norm() if row.any() else row
    both = torch.stack([hidden.double(), direction], dim=1)
    # Subtracting first makes a copy of the target's row an exact tie.
    leads, slopes = -head.project(both, origin=row).T
    if head.bias is not None:
        leads = leads + (head.bias[target].double() - head.bias.double())
    rivals = torch.arange(len(leads))
    rivals = rivals[rivals != target]
    return Certificate(direction, rivals, leads[rivals], slopes[rivals])

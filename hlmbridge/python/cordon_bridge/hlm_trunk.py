"""What the workbench needs of a frozen language model, whatever its format."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from .hlm_head import Head


@dataclass(frozen=True)
class Trunk:
    """`run` takes a batch of one prompt, and gives a vector for its last position.

    That vector is the hidden state that `head` reads. With no head, it is the logits.
    """

    architecture: str
    module: nn.Module
    run: Callable[[Tensor], Tensor]
    head: Head | None
    vocabulary: int
    width: int
    layers: int | None
    context: int | None
    stops: frozenset[int] = frozenset()
    inference_only: str = ""  # why it cannot be edited

"""Reads PyTorch checkpoints without running anything in them."""

import pickle
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch.torch_version import TorchVersion

from .protocol import Refusal, out_of_memory

# Before this version, a crafted file could run code despite weights_only (CVE-2025-32434).
OLDEST_TORCH = "2.6"

_RESAVE = "where you trust it, load it and save only its tensors and plain values with torch.save"


def too_old() -> bool:
    """Says whether this PyTorch's restricted loader is unsafe."""
    return torch.__version__ < OLDEST_TORCH  # a TorchVersion, which compares as a version


def load(path: Path) -> Any:
    """Maps a checkpoint into memory. Writes to its tensors never reach the file."""
    if too_old():
        raise Refusal("missing_package", f"PyTorch {OLDEST_TORCH} or later")
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            start = file.read(2)
        if start in (b"", b"P", b"PK"):
            raise Refusal("truncated", "the checkpoint is truncated: its end is missing; copy or download it again")
        if start.startswith(pickle.PROTO):
            raise Refusal(
                "unsafe_pickle",
                "the checkpoint is a bare pickle, or in the format from before PyTorch 1.6, and is not unpickled; "
                + _RESAVE,
            )
        raise Refusal("bad_checkpoint", "the file is not a PyTorch checkpoint; name one that torch.save wrote")
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
        if any(entry.filename.endswith("/constants.pkl") for entry in entries):
            raise Refusal("unsafe_pickle", f"the checkpoint is a TorchScript program, which can run code; {_RESAVE}")
        # Compressed bytes would be mapped as weights.
        if any(entry.compress_type != zipfile.ZIP_STORED and "/data/" in entry.filename for entry in entries):
            raise Refusal(
                "bad_checkpoint", "the checkpoint was compressed after it was saved; save it again with torch.save"
            )
        with torch.serialization.safe_globals([TorchVersion]):  # a string, which training scripts often save
            return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL ([\w.]+)", str(error))
        raise Refusal(
            "unsafe_pickle",
            f"the checkpoint needs unrestricted unpickling{f' for {named[1]}' if named else ''}, which can run code; "
            + _RESAVE,
        ) from error
    except Exception as error:
        if isinstance(error, Refusal) or out_of_memory(error):
            raise
        reason = (str(error) or type(error).__name__).splitlines()[0].split(". ")[0]
        raise Refusal("bad_checkpoint", f"the checkpoint is damaged ({reason}); copy or download it again") from error


def is_finite(tensor: torch.Tensor) -> bool:
    """Looks only at the extremes, which a NaN also reaches, and so needs no second tensor of this size."""
    if tensor.is_complex():
        return bool(tensor.isfinite().all())
    if not tensor.is_floating_point() or tensor.numel() == 0:
        return True
    if tensor.element_size() == 1:  # PyTorch cannot compare 8-bit floats
        tensor = tensor.bfloat16()
    return all(bool(extreme.isfinite()) for extreme in tensor.detach().aminmax())


def require_finite(tensors: Iterable[tuple[str, torch.Tensor]]) -> None:
    """Refuses a NaN or an infinity in any of the named tensors."""
    for name, tensor in tensors:
        if not is_finite(tensor):
            raise Refusal(
                "non_finite",
                f"the weights are not finite: {name} holds NaN or infinity; use a checkpoint from before they diverged",
            )

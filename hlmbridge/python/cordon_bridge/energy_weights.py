"""Finding, replacing and fingerprinting the Hopfield layers of a checkpoint."""

import copy
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from . import checkpoint
from .protocol import Refusal, out_of_memory

WRAPPERS = re.compile(r"^(?:module\.|_orig_mod\.)*")  # what DataParallel and torch.compile put before each name
WEIGHT = re.compile("(" + WRAPPERS.pattern + r"(?:blocks|layers)\.(0|[1-9][0-9]{0,5}))\.hopfield\.W")
DTYPES = (torch.float16, torch.bfloat16, torch.float32)
DEGREE = re.compile(r"(poly|hopfield|energy|interaction)?_?degree", re.IGNORECASE)
DEFAULT_BETA = 7.0


@dataclass(frozen=True)
class Layer:
    number: int
    key: str
    weights: torch.Tensor
    beta: float
    beta_learned: bool

    def report(self) -> dict[str, Any]:
        return {
            "layer": self.number,
            "key": self.key,
            "size": len(self.weights),
            "dtype": dtype_name(self.weights),
            "beta": self.beta,
            "beta_learned": self.beta_learned,
        }


class Weights:
    """A checkpoint, mapped into memory until the last reference to one of its tensors goes."""

    def __init__(self, path: str) -> None:
        self.top = checkpoint.load(Path(path))
        if not isinstance(self.top, dict):
            raise unsupported("it holds no dictionary of weights")
        self.place = next((name for name in ("model_state", "model") if isinstance(self.top.get(name), dict)), None)
        self.state: dict[Any, Any] = self.top[self.place] if self.place else self.top
        config = self.top.get("config")
        self.config: dict[Any, Any] = config if isinstance(config, dict) else {}
        for name, value in self.config.items():
            if isinstance(name, str) and DEGREE.fullmatch(name) and isinstance(value, int | float) and value != 3:
                raise unsupported(f"its config sets {name} to {value}, and only degree 3 can be measured")
        self.layers = self._find_layers()
        for key, value in self.tensors().items():
            if not is_dense(value):
                raise unsupported(f"{key} is a sparse, quantized or empty (meta) tensor")

    def _find_layers(self) -> dict[int, Layer]:
        layers: dict[int, Layer] = {}
        for key, value in self.state.items():
            match = WEIGHT.fullmatch(key) if isinstance(key, str) else None
            if not match:
                continue
            number = int(match[2])
            if number in layers:
                raise unsupported(f"both {layers[number].key} and {key} are layer {number}")
            if not is_dense(value) or value.dim() != 2 or value.shape[0] != value.shape[1] or not value.numel():
                raise unsupported(f"{key} is not a square matrix")
            if value.dtype not in DTYPES:
                raise unsupported(f"{key} is {dtype_name(value)}; save it as float16, bfloat16 or float32")
            beta = self._beta(match[1])
            layers[number] = Layer(number, key, value.detach(), beta or DEFAULT_BETA, beta is not None)
        if not layers:
            raise unsupported(
                "it has no blocks.N.hopfield.W or layers.N.hopfield.W under model_state, under model or at the top;"
                " for other models, see `cordon hlm`"
            )
        return dict(sorted(layers.items()))

    def _beta(self, prefix: str) -> float | None:
        key = next((k for k in (f"{prefix}.hopfield.log_beta", f"{prefix}.log_beta") if k in self.state), None)
        if key is None:
            return None
        if not is_dense(self.state[key]) or not self.state[key].is_floating_point():
            raise unsupported(f"{key} is not a floating-point tensor")
        checkpoint.require_finite([(key, self.state[key])])
        beta: float = self.state[key].detach().double().mean().exp().item()
        if not 0 < beta < torch.finfo(torch.float32).max:
            raise unsupported(f"{key} gives a beta of {beta}")
        return beta

    def tensors(self) -> dict[str, torch.Tensor]:
        return {str(key): value for key, value in self.state.items() if isinstance(value, torch.Tensor)}

    def require_finite(self) -> None:
        tensors = self.tensors().items()
        checkpoint.require_finite((key, value) for key, value in tensors if WEIGHT.fullmatch(key) or not is_mask(value))

    def layer(self, number: int) -> Layer:
        """The layer that an edit names."""
        if number not in self.layers:
            known = ", ".join(map(str, self.layers))
            raise Refusal("no_layer", f"the checkpoint has no Hopfield layer {number}; its layers are {known}")
        layer = self.layers[number]
        for key, other in self.tensors().items():
            # A model that ties the two would load one over the other, and so lose the edit or spread it.
            if key != layer.key and overlap(other, layer.weights):
                raise unsupported(f"{layer.key} shares its weights with {key}, so it cannot be edited alone")
        return layer

    def save_with(self, key: str, weights: torch.Tensor, path: str) -> None:
        """Write the whole checkpoint, with one tensor replaced."""
        state = copy.copy(self.state)
        kept = self.state[key]
        if isinstance(kept, torch.nn.Parameter):
            state[key] = torch.nn.Parameter(weights, kept.requires_grad)
        else:
            state[key] = weights
        top = state
        if self.place:
            top = copy.copy(self.top)
            top[self.place] = state
        try:
            torch.save(top, path)
        except (OSError, RuntimeError) as error:
            if out_of_memory(error):
                raise
            raise Refusal(  # PyTorch hides the system's reason
                "not_written",
                f"the candidate could not be written ({str(error).splitlines()[0]});"
                " check that the disk of Cordon's home has room for two copies of the checkpoint",
            ) from None

    def fingerprints(self, but: str) -> dict[str, str]:
        """A digest for each entry, so that two checkpoints can be compared without both being in memory."""
        digests = Digests()
        entries = {repr(key): value for key, value in self.state.items() if key != but}
        if self.place:
            entries = {f"{self.place}[{name}]": value for name, value in entries.items()}
            entries |= {repr(key): value for key, value in self.top.items() if key != self.place}
        try:
            return {name: digests.of(value) for name, value in entries.items()}
        except RecursionError:
            raise unsupported("its entries contain themselves, or are nested too deeply") from None


class Digests:
    """Hashes each object and each storage once, however often a checkpoint refers to it."""

    def __init__(self) -> None:
        self.objects: dict[int, str] = {}
        self.storages: dict[tuple[int, int], str] = {}

    def of(self, value: object) -> str:
        if id(value) not in self.objects:
            text = f"{type(value).__name__} {self._content(value)}"
            self.objects[id(value)] = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
        return self.objects[id(value)]

    def _content(self, value: object) -> object:
        if isinstance(value, torch.Tensor):
            if not is_dense(value):
                raise unsupported("it holds a sparse, quantized or empty (meta) tensor")
            return value.dtype, value.shape, value.stride(), value.storage_offset(), self._bytes(value)
        if isinstance(value, dict):
            return [(self.of(key), self.of(item)) for key, item in value.items()]
        if isinstance(value, list | tuple):
            return [self.of(item) for item in value]
        if isinstance(value, set):
            return sorted(self.of(item) for item in value)
        return repr(value)

    def _bytes(self, tensor: torch.Tensor) -> str:
        storage = tensor.untyped_storage()
        place = storage.data_ptr(), storage.nbytes()
        if place not in self.storages:
            raw = torch.empty(0, dtype=torch.uint8).set_(storage)
            self.storages[place] = hashlib.sha256(raw.numpy().data).hexdigest()
        return self.storages[place]


def is_dense(value: object) -> bool:
    return (
        isinstance(value, torch.Tensor) and value.layout == torch.strided and not (value.is_quantized or value.is_meta)
    )


def is_mask(tensor: torch.Tensor) -> bool:
    """An attention mask, which a model saves with its weights, has only zeros and minus infinity."""
    if tensor.dim() < 2 or checkpoint.is_finite(tensor):
        return False
    return bool(tensor.max() == 0 and ((tensor == 0) | tensor.isneginf()).all())


def overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    def end(t: torch.Tensor) -> int:
        last = sum((size - 1) * stride for size, stride in zip(t.shape, t.stride(), strict=True))
        return t.data_ptr() + (last + 1) * t.element_size()

    return a.numel() > 0 and a.data_ptr() < end(b) and b.data_ptr() < end(a)


def dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def unsupported(why: str) -> Refusal:
    return Refusal("unsupported_checkpoint", f"the checkpoint does not fit this workbench: {why}")

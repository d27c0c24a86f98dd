"""HLM5 models: the baseline and the hybrid, from a checkpoint or from safetensors."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from . import checkpoint
from .hlm_files import main_dtype, require_same_tensors
from .hlm_head import Head
from .hlm_memory import blend, scores
from .hlm_trunk import Trunk
from .protocol import Refusal

_SIZES = ("vocab", "dim", "n_layers", "n_heads", "max_len")
_SYNONYMS = {
    "layers": "n_layers",
    "heads": "n_heads",
    "context": "max_len",
    "vocab_size": "vocab",
    "hidden_size": "dim",
    "num_hidden_layers": "n_layers",
    "num_attention_heads": "n_heads",
    "max_position_embeddings": "max_len",
}
_EMBEDDING, _HEAD = "token_emb.weight", "head.weight"


class _Slots(nn.Module):
    active: Tensor

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.keys = nn.Parameter(torch.empty(count, width))
        self.values = nn.Parameter(torch.empty(count, width))
        self.alphas = nn.Parameter(torch.empty(count))
        self.register_buffer("active", torch.empty(count, dtype=torch.bool))

    def forward(self, query: Tensor) -> Tensor:
        live = self.active
        return blend(scores(query, self.keys[live]) * self.alphas[live].clamp_min(0), self.values[live])


class _TrainedMemory(nn.Module):
    """The hybrid's residual layer. Unlike an overlay's, its gate is a constant."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.query_proj = nn.Linear(width, width)
        self.memory = _Slots(count, width)
        self.out_proj = nn.Linear(width, width)
        self.gate_logit = nn.Parameter(torch.empty(()))

    def forward(self, state: Tensor) -> Tensor:
        recalled: Tensor = self.out_proj(self.memory(self.query_proj(state)))
        return state + self.gate_logit.sigmoid() * recalled


class _Stack(nn.Module):
    """Its attributes have the names that the releases give their tensors."""

    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__()
        width = sizes["dim"]
        self.token_emb = nn.ParameterDict({"weight": torch.empty(sizes["vocab"], width)})
        self.pos_emb = nn.Parameter(torch.empty(1, sizes["max_len"], width))
        block = nn.TransformerEncoderLayer(
            width, sizes["n_heads"], 4 * width, activation="gelu", batch_first=True, norm_first=True
        )
        self.blocks = nn.TransformerEncoder(block, sizes["n_layers"], enable_nested_tensor=False)
        self.trained_memory = _TrainedMemory(sizes["memory_size"], width) if "memory_size" in sizes else nn.Identity()
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        length = tokens.shape[1]
        future = torch.ones(length, length, dtype=torch.bool).triu(1)
        states = self.blocks(self.token_emb["weight"][tokens] + self.pos_emb[:, :length], mask=future, is_causal=True)
        last: Tensor = self.norm(self.trained_memory(states[0, -1]))
        return last


def is_hlm5(state: dict[str, Tensor]) -> bool:
    """Tell an HLM5 model by its tensors' names."""
    return "pos_emb" in state or _EMBEDDING in state


def from_checkpoint(path: Path) -> Trunk:
    """Load a `.pt` file."""
    saved = checkpoint.load(path)
    state, cfg = (saved.get(key) if isinstance(saved, dict) else None for key in ("model", "cfg"))
    if not (
        isinstance(cfg, dict)
        and isinstance(state, dict)
        and all(isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in state.items())
    ):
        raise Refusal(
            "model",
            f"{path.name} is no HLM5 checkpoint, which holds vocab, cfg and model; "
            "for a Hopfield checkpoint, use `cordon energy`",
        )
    cfg, known = _named(cfg), (*_SIZES, "dropout", "memory_layer", "memory_size")
    # Another setting would change the computation in a way that no tensor's shape shows.
    if unknown := sorted(map(str, cfg.keys() - known)):
        raise Refusal(
            "model",
            f"the checkpoint's cfg has settings that Cordon does not know: {', '.join(unknown)}; "
            f"if the model is a plain HLM5, save it with no others than {', '.join(known)}",
        )
    return _build({"vocab": saved.get("vocab")} | cfg, dict(state))


def from_safetensors(config: dict[str, Any], state: dict[str, Tensor]) -> Trunk:
    """Load the form of the 3B release. The settings may be at the top of its config, or one level down."""
    parts = (_named(part) for part in config.values() if isinstance(part, dict))
    trunk = _build(_named(config) | next((part for part in parts if "n_heads" in part), {}), state)
    return replace(trunk, inference_only="HLM5 in safetensors, the form of the 3B release, is for inference only")


def _named(cfg: dict[str, Any]) -> dict[str, Any]:
    return {_SYNONYMS.get(name, name): value for name, value in cfg.items()}


def _sizes(cfg: dict[str, Any], tensors: int) -> dict[str, int]:
    sizes = {name: cfg.get(name) for name in _SIZES}
    if cfg.get("memory_layer"):
        sizes["memory_size"] = cfg.get("memory_size", 256)
    valid = {name: size for name, size in sizes.items() if type(size) is int and 0 < size <= 1 << 24}
    if wrong := sorted(sizes.keys() - valid.keys()):
        raise Refusal("model", f"the model's settings give no usable {', '.join(wrong)}; use the files of one release")
    if valid["dim"] % valid["n_heads"] or valid["n_layers"] > tensors:
        raise Refusal("model", "the model's n_heads or n_layers cannot be right; use the files of one release")
    return valid


def _build(cfg: dict[str, Any], state: dict[str, Tensor]) -> Trunk:
    sizes = _sizes(cfg, len(state))
    # Safetensors holds a tied matrix once, under either name.
    if (head := state.pop(_HEAD, None)) is not None:
        embedding = state.setdefault(_EMBEDDING, head)
        if not head.is_set_to(embedding) and not torch.equal(head, embedding):
            checkpoint.require_finite([(_HEAD, head), (_EMBEDDING, embedding)])
            raise Refusal("tensors", f"{_HEAD} differs from {_EMBEDDING}, to which an HLM5 model ties it")
    if "pos_emb" in state and state["pos_emb"].dim() == 2:
        state["pos_emb"] = state["pos_emb"][None]
    dtype = main_dtype(state.values())
    with torch.device("meta"):
        stack = _Stack(sizes).to(dtype)
    wanted = {name: (tensor.shape, tensor.dtype) for name, tensor in stack.state_dict().items()}
    require_same_tensors(
        "the weights and the model's settings",
        wanted.keys() - state.keys(),
        state.keys() - wanted.keys(),
        [
            f"{name} ({list(found.shape)} in {found.dtype}, not {list(wanted[name][0])} in {wanted[name][1]})"
            for name, found in state.items()
            if name in wanted and wanted[name] != (found.shape, found.dtype)
        ],
    )
    stack.load_state_dict(state, assign=True)
    stack.eval().requires_grad_(False)
    return Trunk(
        architecture="hlm5-hybrid" if "memory_size" in sizes else "hlm5",
        module=stack,
        run=stack,
        head=Head(stack.token_emb["weight"]),
        vocabulary=sizes["vocab"],
        width=sizes["dim"],
        layers=sizes["n_layers"],
        context=sizes["max_len"],
    )

"""Running a text suite on the user's own HLM3 code."""

import copy
import importlib
import sys
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils import parametrize
from torch.utils._pytree import tree_leaves

from .energy_dynamics import SEED, number
from .energy_weights import WRAPPERS, Weights, is_dense
from .protocol import Refusal, out_of_memory

MAX_TOKENS = 256
DEFAULT_CONTEXT = 512


@dataclass(frozen=True)
class Reading:
    """What one model made of one text."""

    tokens: int
    loss: float
    logits: torch.Tensor

    def against(self, after: "Reading") -> dict[str, float | None]:
        return {
            "tokens": self.tokens,
            "loss_before": number(self.loss),
            "loss_after": number(after.loss),
            "next_token_before": int(self.logits.argmax()),
            "next_token_after": int(after.logits.argmax()),
            "max_logit_change": number((after.logits - self.logits).abs().max().item()),
        }


class Suite:
    """The encoded cases, and the code that reads them."""

    def __init__(self, request: dict[str, Any], config: dict[Any, Any]) -> None:
        vocabulary, context = config.get("vocabSize"), config.get("maxSeqLen", DEFAULT_CONTEXT)
        if not isinstance(vocabulary, int) or not isinstance(context, int):
            raise Refusal(
                "not_a_language_model",
                "a suite needs a whole language model, whose config gives vocabSize and maxSeqLen as whole numbers;"
                " preview this checkpoint without one",
            )
        self.vocabulary = vocabulary
        sys.path.insert(0, request["model_code"])
        with users_code("importing the model code"):
            self.model_class = importlib.import_module("hlm3_model").HLM3
            tokenizer_class = importlib.import_module("data_utils").Tokenizer
        with users_code("reading the tokenizer"):
            tokenizer = tokenizer_class.from_json(request["tokenizer"])
            size = vocabulary_size(tokenizer)
        if size != self.vocabulary:
            raise self._mismatch(f"the tokenizer has {size} tokens")
        self.cases = [self._encode(tokenizer, case, min(context, MAX_TOKENS)) for case in request["cases"]]

    def _encode(self, tokenizer: Any, case: dict[str, str], limit: int) -> torch.Tensor:
        with users_code(f"encoding case {case['name']!r}"):
            ids = torch.tensor([int(token) for token in tokenizer.encode(case["text"])], dtype=torch.int64)
        if not 2 <= len(ids) <= limit:
            raise Refusal(
                "case_length",
                f"case {case['name']!r} encodes to {len(ids)} tokens; give it a text of 2 to {limit}",
            )
        if ids.min() < 0 or ids.max() >= self.vocabulary:
            raise self._mismatch(f"case {case['name']!r} has tokens from {int(ids.min())} to {int(ids.max())}")
        return ids

    def _mismatch(self, found: str) -> Refusal:
        return Refusal(
            "vocabulary_mismatch",
            f"{found}, but the checkpoint's vocabSize is {self.vocabulary};"
            " use the tokenizer and the code that came with the checkpoint",
        )

    def read(self, weights: Weights) -> list[Reading]:
        try:
            return self._run(self.in_place(weights))
        except Refusal as refusal:
            if refusal.code != "model_code":
                raise
        # Some code works only with parameters of its own. What fails with those too is the code's fault.
        torch.manual_seed(SEED)
        with users_code("building the model"):
            model = self.model_class(copy.deepcopy(weights.config))
            model.eval()
        load_strictly(model, weights, assign=False)
        return self._run(model)

    def in_place(self, weights: Weights) -> torch.nn.Module:
        """Build the model around the checkpoint's own tensors, with no second copy of them."""
        torch.manual_seed(SEED)
        with users_code("building the model"):
            model = build_hollow(self.model_class, weights.config)
            model.eval()
        load_strictly(model, weights, assign=True)
        widen(model)
        return model

    def _run(self, model: torch.nn.Module) -> list[Reading]:
        readings = []
        for ids in self.cases:
            torch.manual_seed(SEED)  # a model with noise gets the same before and after
            with users_code("running the model"), torch.no_grad():
                logits = model(ids[None])["logits"].float()
            if logits.shape != (1, len(ids), self.vocabulary):
                raise self._mismatch(f"the model returns logits of shape {list(logits.shape)} for {len(ids)} tokens")
            loss = torch.nn.functional.cross_entropy(logits[0, :-1], ids[1:])
            readings.append(Reading(len(ids), loss.item(), logits[0, -1].clone()))
        return readings


def vocabulary_size(tokenizer: Any) -> int:
    for name in ("vocab_size", "get_vocab_size", "vocab", "__len__"):
        if (size := getattr(tokenizer, name, None)) is not None:
            size = size() if callable(size) else size
            return len(size) if isinstance(size, Sized) else int(size)
    raise TypeError("it does not tell how many tokens it has; give its class a vocab_size")


def build_hollow(model_class: Callable[[dict[Any, Any]], torch.nn.Module], config: dict[Any, Any]) -> torch.nn.Module:
    """Make parameters without memory, and buffers such as masks as the code makes them."""

    def hollow(_module: torch.nn.Module, _name: str, value: torch.nn.Parameter) -> None:
        if not value.is_meta:  # or it is being tied to a second name
            torch.utils.swap_tensors(value, torch.nn.Parameter(value.detach().to("meta"), value.requires_grad))

    with torch.nn.modules.module.register_module_parameter_registration_hook(hollow):
        model = model_class(copy.deepcopy(config))
    # What the code derived from a hollow parameter stays hollow, and PyTorch may compute with it and not complain.
    kept = tree_leaves([vars(module) | {"_parameters": None} for module in model.modules()])
    devices = [value.device if isinstance(value, torch.Tensor) else value for value in kept]
    if any(isinstance(device, torch.device) and device.type == "meta" for device in devices):
        raise ValueError("it keeps something of its first parameters")
    return model


def load_strictly(model: torch.nn.Module, weights: Weights, assign: bool) -> None:
    wanted = model.state_dict(keep_vars=True)
    state: OrderedDict[str, Any] = OrderedDict()
    # Loading notes its options in the modules' metadata, which must not reach another load.
    vars(state).update(copy.deepcopy(getattr(weights.state, "__dict__", {})))
    for name, value in weights.state.items():
        key = name if name in wanted else WRAPPERS.sub("", str(name))
        if isinstance(value, torch.Tensor):
            # Older checkpoints hold a scalar where newer code has one element, or the reverse.
            if key in wanted and {tuple(value.shape), tuple(wanted[key].shape)} == {(), (1,)}:
                value = value.reshape(wanted[key].shape)
            state[key] = value.detach()
        elif weights.place or key in wanted:  # at the top, the weights lie among the notes of the training run
            state[key] = value
    # Of two tied names, the later would silently win.
    first: dict[int, str] = {}
    for key, value in wanted.items():
        twin = first.setdefault(id(value), key)
        if twin != key and is_dense(state.get(key)) and is_dense(state.get(twin)) and not state[key].equal(state[twin]):
            raise Refusal("model_mismatch", f"the model code ties {key} to {twin}, but the checkpoint's two differ")
    # Each parameter stays the same object, for code that keeps its own reference to one.
    torch.__future__.set_swap_module_params_on_conversion(assign)
    try:
        model.load_state_dict(state, strict=True, assign=assign)
    except RuntimeError as error:
        raise Refusal(
            "model_mismatch",
            f"the checkpoint does not fit the model code; use the code that it was trained with: {brief(error)}",
        ) from None
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)


class Widened(torch.nn.Module):
    def forward(self, weights: torch.Tensor) -> torch.Tensor:
        return weights.float()


def widen(model: torch.nn.Module) -> None:
    """Compute in float32, as HLM3's own loader does, but convert each 16-bit tensor only while it is used."""
    for module in list(model.modules()):
        for name, buffer in list(module.named_buffers(recurse=False, remove_duplicate=False)):
            if buffer.is_floating_point():
                setattr(module, name, buffer.float())
        for name, parameter in list(module.named_parameters(recurse=False, remove_duplicate=False)):
            if parameter.is_floating_point() and parameter.dtype != torch.float32:
                parametrize.register_parametrization(module, name, Widened(), unsafe=True)


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if out_of_memory(error):
            raise
        fix = "; add it to the image, or its source to the code" if isinstance(error, ModuleNotFoundError) else ""
        raise Refusal("model_code", f"{doing} failed: {type(error).__name__}: {brief(error)}{fix}") from None


def brief(error: BaseException) -> str:
    return textwrap.shorten(str(error), 600)

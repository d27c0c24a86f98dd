"""Causal language models that the transformers package implements."""

import inspect
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from .hlm_files import main_dtype, require_same_tensors
from .hlm_head import Head
from .hlm_trunk import Trunk
from .protocol import Refusal


class _Tap:
    """Stands in for the head: it keeps the hidden state, and answers with a ramp of logits.

    A certificate holds only if nothing follows the head. A cap, a scale or a mask bends the ramp.
    """

    def __init__(self, model: Any, head: nn.Linear) -> None:
        self._model, self._head = model, head
        self._ramp = torch.linspace(-1e4, 1e4, head.out_features).to(head.weight.dtype).view(1, 1, -1)

    def hidden(self, tokens: Tensor) -> Tensor | None:
        """Return the last hidden state, unless the logits are more than the head's answer to it."""
        seen: list[Tensor] = []

        def record(states: Tensor) -> Tensor:
            seen.append(states)
            return self._ramp.clone()

        vars(self._head)["forward"] = record
        try:
            logits = self._model(input_ids=tokens, use_cache=False).logits
        finally:
            del vars(self._head)["forward"]
        if len(seen) != 1 or seen[0].dim() != 3 or not torch.equal(logits.float(), self._ramp.float()):
            return None
        return seen[0][0, -1].clone()

    def run(self, tokens: Tensor) -> Tensor:
        """Return the last hidden state of a model that has passed for linear."""
        hidden = self.hidden(tokens)
        if hidden is None:
            raise Refusal("inference_only", "for this prompt, the model's logits are not those of its head")
        return hidden


def load(folder: Path, settings: dict[str, Any], state: dict[str, Tensor]) -> Trunk:
    """Build the model around weights that are mapped already, so transformers opens no file of weights."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config, kind = _configure(folder, settings)
    model, report = kind.from_pretrained(
        None,
        config=config,
        state_dict=state,
        dtype=main_dtype(state.values()),
        attn_implementation=None,  # a config may name a kernel to download
        ignore_mismatched_sizes=True,  # so that they are reported below
        output_loading_info=True,
    )
    require_same_tensors(
        "the weights and config.json",
        report["missing_keys"],
        report["unexpected_keys"],
        [name for name, *_ in report["mismatched_keys"]],
    )
    model.eval().requires_grad_(False)

    # Logits for every position of a long prompt would take a gigabyte.
    only_last = {"logits_to_keep": 1} if "logits_to_keep" in inspect.signature(model.forward).parameters else {}

    def logits(tokens: Tensor) -> Tensor:
        last: Tensor = model(input_ids=tokens, use_cache=False, **only_last).logits[0, -1]
        return last.clone()

    layer = model.get_output_embeddings()
    tap = _Tap(model, layer) if type(layer) is nn.Linear else None
    if tap and tap.hidden(torch.zeros(1, 1, dtype=torch.long)) is None:
        tap = None
    text = config.get_text_config()
    stops = getattr(text, "eos_token_id", None)
    vocabulary, width = model.get_input_embeddings().weight.shape
    return Trunk(
        architecture=config.model_type,
        module=model,
        run=tap.run if tap else logits,
        head=Head(layer.weight, layer.bias) if tap else None,
        vocabulary=layer.out_features if tap else vocabulary,
        width=layer.in_features if tap else width,
        layers=getattr(text, "num_hidden_layers", None),
        context=_context(text),
        stops=frozenset([stops] if isinstance(stops, int) else stops or []),
        inference_only="" if tap else "its logits are capped, scaled or otherwise not those of a linear head",
    )


def build_tokenizer(folder: Path) -> Any:
    """Make a tokenizer from the files of an older release, such as vocab.json and merges.txt."""
    built = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    return built.backend_tokenizer


def _context(config: Any) -> int | None:
    limit = getattr(config, "max_position_embeddings", None)
    return limit if isinstance(limit, int) and limit > 0 else None


def _configure(folder: Path, settings: dict[str, Any]) -> tuple[Any, Any]:
    name = settings.get("model_type")
    if not isinstance(name, str) or name not in transformers.CONFIG_MAPPING:
        if "auto_map" in settings:
            raise Refusal("remote_code", "the model needs code of its own, which Cordon never runs; choose another")
        raise Refusal(
            "model",
            f"transformers {transformers.__version__} does not know the model_type {name!r} of config.json; "
            "choose another model, or rebuild the image with a newer transformers",
        )
    if settings.get("quantization_config"):
        raise Refusal("model", "the model is quantized; use its release in float32, bfloat16 or float16")
    try:
        config = transformers.CONFIG_MAPPING[name].from_pretrained(folder, local_files_only=True)
    except Exception as error:  # each architecture validates its settings with errors of its own
        raise Refusal("model", f"transformers refuses config.json: {error}") from error
    kind = transformers.MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
    # An encoder's weights may fit a causal class, which would then predict nonsense.
    saved_as = config.architectures or []
    if kind is None or config.is_encoder_decoder or any("MaskedLM" in str(saved) for saved in saved_as):
        raise Refusal("model", f"this {name} model is not a causal language model; choose one that continues text")
    return config, kind

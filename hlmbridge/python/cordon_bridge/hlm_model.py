"""A model with its tokenizer: from text to a reading of the next token."""

import functools
import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, pre_tokenizers
from torch import Tensor

from . import hlm_files, hlm_native
from .hlm_memory import THRESHOLD, Overlay
from .hlm_trunk import Trunk
from .protocol import Refusal, out_of_memory, progress

# Attention takes memory with the square of this.
MAX_TOKENS = 1024


def quote(text: str) -> str:
    """Shorten a user's text for a message."""
    return json.dumps(text if len(text) <= 80 else text[:77] + "...", ensure_ascii=False)


class Model:
    """Each prompt runs alone and with no cache, because a batch would change the last bits of its logits."""

    def __init__(self, folder: Path, *, pickled: bool, weights: str, tokenizer: str) -> None:
        progress("loading the model")
        self.tokenizer = _load_tokenizer(folder, tokenizer)
        self.trunk = hlm_native.from_checkpoint(folder / weights) if pickled else _from_safetensors(folder / weights)
        # Models pad their vocabulary by a few percent, to a round number.
        size, vocabulary = self.tokenizer.get_vocab_size(), self.trunk.vocabulary
        if not max(2, 0.9 * vocabulary) <= size <= vocabulary:
            raise Refusal(
                "tokenizer",
                f"the tokenizer has {size} tokens and the model has {vocabulary}; use the one released with it",
            )
        trunk = self.trunk
        self._run = functools.lru_cache(maxsize=64)(lambda tokens: trunk.run(torch.tensor([tokens])).float())
        self.context = min(self.trunk.context or MAX_TOKENS, MAX_TOKENS)
        # An HLM5 model names its end of text only in its tokenizer.
        end = self.tokenizer.token_to_id("<eos>")
        self.stops = trunk.stops or frozenset([] if end is None else [end])

    def encode(self, prompt: str, room: int = 0) -> list[int]:
        """Return a prompt's address. The context must hold `room` more tokens."""
        tokens: list[int] = self.tokenizer.encode(prompt).ids
        if not tokens:
            raise Refusal("prompt", f"the prompt {quote(prompt)} has no tokens; write some text")
        if len(tokens) + room > self.context:
            more = f" and its completion needs {room} more" if room else ""
            raise Refusal(
                "prompt",
                f"the prompt {quote(prompt)} has {len(tokens)} tokens{more}, "
                f"but the limit is {self.context}; shorten it",
            )
        return tokens

    def continuation(self, tokens: list[int], more: list[int]) -> str:
        """Return the text that `more` adds. Decoded alone, it might lose its leading space."""
        before, after, alone = self.tokenizer.decode_batch([tokens, tokens + more, more], skip_special_tokens=False)
        return str(after[len(before) :] if after.startswith(before) else alone)

    def target(self, tokens: list[int], text: str) -> int:
        """Return the one token that is `text`."""
        pieces: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        if len(pieces) != 1:
            # Some tokenizers, such as Llama 2's, start every text with a space of their own.
            bare: list[int] = self.tokenizer.encode(text.removeprefix(" "), add_special_tokens=False).ids
            if len(bare) == 1 and self.continuation(tokens, bare) == text:
                return bare[0]
            shown = ", ".join(quote(self.continuation(tokens, [piece])) for piece in pieces[:8])
            raise Refusal(
                "several_tokens",
                f"the target {quote(text)} is {len(pieces)} tokens ({shown}), and an edit sets exactly one; "
                "choose a target of one token, and mind its leading space",
            )
        if (spelled := self.continuation(tokens, pieces)).strip() != text.strip():
            raise Refusal(
                "target", f"the tokenizer turns the target {quote(text)} into {quote(spelled)}; choose another"
            )
        return pieces[0]

    def state(self, tokens: list[int]) -> Tensor:
        """Run the frozen trunk. No overlay touches it, so once is enough for each prompt."""
        return self._run(tuple(tokens))

    def logits(self, tokens: list[int], overlay: Overlay | None) -> Tensor:
        """Return those of the next token."""
        state = overlay.recall(self.state(tokens)) if overlay else self.state(tokens)
        logits = self.trunk.head.logits(state) if self.trunk.head else state
        if not logits.isfinite().all():
            raise Refusal("non_finite", "the model's logits are not finite; use a release in float32 or bfloat16")
        return logits

    def read(self, tokens: list[int], overlay: Overlay | None) -> dict[str, Any]:
        """Measure the next token."""
        logits = self.logits(tokens, overlay)
        token = int(logits.argmax())
        first, second = logits.topk(2).values.tolist()
        score, slot = overlay.nearest(self.state(tokens)) if overlay else (0.0, None)
        return {
            "token": self.continuation(tokens, [token]),
            "token_id": token,
            "margin": first - second,
            "logits_sha256": hashlib.sha256(logits.numpy().tobytes()).hexdigest(),
            "score": score,
            "slot": slot,
            "gate_open": score >= THRESHOLD,
        }


def _from_safetensors(path: Path) -> Trunk:
    settings = hlm_files.read_object(path.with_name("config.json"))
    state = hlm_files.read_safetensors(path)
    if hlm_native.is_hlm5(state):
        return hlm_native.from_safetensors(settings, state)
    from . import hlm_transformers  # it takes seconds, and an image for HLM5 need not have it

    return hlm_transformers.load(path.parent, settings, state)


def _load_tokenizer(folder: Path, name: str) -> Tokenizer:
    try:
        if name:
            tokenizer = Tokenizer.from_file(str(folder / name))
        else:
            from . import hlm_transformers

            tokenizer = hlm_transformers.build_tokenizer(folder)
    except Exception as error:  # the library raises nothing narrower
        if out_of_memory(error):
            raise
        raise Refusal(
            "tokenizer", f"the tokenizer cannot be read ({error}); copy the model's tokenizer.json"
        ) from error
    # HLM5's has no decoder, and would spell a space as Ġ.
    if tokenizer.decoder is None and isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
        tokenizer.decoder = decoders.ByteLevel()
    # Either would give different prompts one address.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer

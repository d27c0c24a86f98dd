"""A tokenizer with the interface of HLM3's. Each character is a token, and an unknown one is token 0."""

import json
from pathlib import Path


class Tokenizer:
    def __init__(self, tokens: list[str]) -> None:
        self.ids = {token: index for index, token in enumerate(tokens)}
        self.vocab_size = len(tokens)

    @classmethod
    def from_json(cls, path: str) -> "Tokenizer":
        return cls(json.loads(Path(path).read_text(encoding="utf-8"))["tokens"])

    def encode(self, text: str) -> list[int]:
        return [self.ids.get(character, 0) for character in text]

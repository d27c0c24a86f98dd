"""A toy language model with the interface of HLM3. It is never trained."""

from typing import Any

import torch
from model import Hopfield
from torch import nn


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.hopfield = Hopfield(width)
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: torch.Tensor, mixing: torch.Tensor) -> torch.Tensor:
        x = x + self.hopfield(0.3 * self.norm(mixing @ x))
        return torch.add(x, self.feed(self.norm(x)))


class HLM3(nn.Module):
    mixing: torch.Tensor

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, context = config["embeddingDim"], config["maxSeqLen"]
        self.embedding = nn.Embedding(config["vocabSize"], width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(config["numLayers"]))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, config["vocabSize"], bias=False)
        self.head.weight = self.embedding.weight
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        # Each position sees the mean of itself and those before it.
        earlier = torch.ones(context, context).tril()
        self.register_buffer("mixing", earlier / earlier.sum(dim=1, keepdim=True), persistent=False)

    def forward(self, ids: torch.Tensor) -> dict[str, torch.Tensor]:
        length = ids.shape[1]
        x = self.embedding(ids)
        for block in self.blocks:
            x = block(x, self.mixing[:length, :length])
        return {"logits": self.head(self.norm(x))}

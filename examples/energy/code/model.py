"""A polynomial Hopfield layer, for a toy model with the interface of HLM3."""

import torch
from torch import nn


class Hopfield(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.W = nn.Parameter(torch.empty(width, width))
        self.log_beta = nn.Parameter(torch.zeros(1))
        nn.init.normal_(self.W, std=0.02)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        weights, beta = self.W, self.log_beta.exp()
        for _ in range(2):
            x = 0.5 * x + 0.5 * torch.tanh(beta * ((x * x.abs()) @ weights.T))
        return x

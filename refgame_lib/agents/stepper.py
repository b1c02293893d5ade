"""A captioner's LSTM one symbol at a time, laid out for a handful of rows."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from refgame_lib.agents.captioner import Captioner

MAX_NUMPY_WEIGHTS = 40_000  # for a weight matrix this small, calling oneDNN costs more than it saves


def create_linear(weight: torch.Tensor) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function `rows @ weight.T`, optimized for a few rows.

    BLAS repacks the whole matrix on each call, which costs four times the product itself. oneDNN can pack it once,
    through two private operators of torch, which a test checks. torch has no oneDNN on Apple silicon.
    """
    matrix = weight.numpy().T
    if weight.numel() <= MAX_NUMPY_WEIGHTS or not torch.backends.mkldnn.is_available():
        return lambda rows: rows @ matrix
    get_packed = cache(partial(torch.ops.mkldnn._reorder_linear_weight, weight, 8))
    multiply = torch.ops.mkldnn._linear_pointwise.default
    # BLAS does not repack for one row.
    return lambda rows: (
        rows @ matrix
        if len(rows) == 1
        else multiply(torch.from_numpy(rows), get_packed(), None, "none", [], "").numpy()
    )


class Stepper:
    """Valid until the weights of `captioner` change. Rows are (hypotheses, images); `H` is the hidden size."""

    @torch.no_grad()
    def __init__(self, captioner: Captioner) -> None:
        lstm: Any = captioner.lstm
        self.captioner, self.hidden = captioner, lstm.hidden_size
        self.multiply_input, self.multiply_recurrent, self.multiply_output = (
            create_linear(weight.detach()) for weight in (lstm.weight_ih_l0, lstm.weight_hh_l0, captioner.out.weight)
        )
        self.bias, self.output_bias = (lstm.bias_ih_l0 + lstm.bias_hh_l0).numpy(), captioner.out.bias.detach().numpy()
        # What each symbol adds to the gates: embedding × input weights, once for all steps.
        self.token_gates = self.project_input(captioner.embed.weight) + self.bias  # (symbols, 4H)
        # sigmoid(x) = (1 + tanh(x / 2)) / 2, so one tanh serves all four gates.
        self.scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), self.hidden)
        self.shift = 1 - self.scale

    def project_input(self, embeddings: torch.Tensor) -> np.ndarray:
        """Return what each of `embeddings` (rows, embedding) adds to the gates, as (rows, 4H)."""
        return self.multiply_input(embeddings.detach().numpy())

    def advance(self, gates: np.ndarray, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Activate `gates` (..., 4H) in place and update `cell` (..., H). Return the logits, state and cell."""
        H = self.hidden
        gates *= self.scale
        np.tanh(gates, out=gates)
        gates *= self.scale
        gates += self.shift
        cell = gates[..., H : 2 * H] * cell
        cell += gates[..., :H] * gates[..., 2 * H : 3 * H]
        state = np.tanh(cell)
        state *= gates[..., 3 * H :]
        logits = self.multiply_output(state.reshape(-1, H))
        logits += self.output_bias
        return logits.reshape(*cell.shape[:-1], -1), state, cell

"""The gradient of a caption that has just been decoded, from the LSTM's activations in the search.

Autograd would run the LSTM forward again, and rearrange its weights for each pass. For one caption that is most of
the work, so the LSTM alone is differentiated here. Autograd does the layers before and after it.
"""

from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.optim.adam import adam

from refgame_lib.agents.captioner import Captioner, pad_sequences
from refgame_lib.agents.word_encoder import ImageInputs


def backpropagate(
    captioner: Captioner, image: ImageInputs, tokens: list[int], gates: np.ndarray, cells: np.ndarray
) -> None:
    """Set the gradient of a caption's mean cross-entropy on each weight of `captioner`.

    Args:
        captioner: The model that decoded the caption.
        image: The inputs of one image.
        tokens: The caption's T tokens.
        gates: The activated gates (T, 4H) before each token.
        cells: The cell states (T, H) before each token.
    """
    lstm: Any = captioner.lstm
    targets = pad_sequences([tokens])
    inputs = captioner.inputs(captioner.see(torch.from_numpy(image.features)), targets)[:, 0]  # (T, embedding)
    input_gate, forget_gate, candidate, output_gate = np.split(gates, 4, axis=1)
    tanh_cells, previous_cells = np.tanh(cells), np.vstack([np.zeros_like(cells[0]), cells[:-1]])
    states: Any = torch.from_numpy(output_gate * tanh_cells).requires_grad_()
    functional.nll_loss(
        captioner.predict_tokens(states[:, None], targets, 0, image.log_ratios)[:, 0], targets[:, 0]
    ).backward()

    # Derivatives of the cell by the first three gates' inputs, and of the state by the fourth's input and the cell.
    derivatives = [candidate * input_gate * (1 - input_gate), previous_cells * forget_gate * (1 - forget_gate)]
    derivatives += [input_gate * (1 - candidate**2), tanh_cells * output_gate * (1 - output_gate)]
    d_gates = np.stack(derivatives, axis=1)  # (T, 4, H)
    d_state_d_cell = output_gate * (1 - tanh_cells**2)
    d_flat, recurrent = torch.from_numpy(d_gates).flatten(1), lstm.weight_hh_l0.detach().numpy()
    d_states, d_cell = states.grad.numpy(), np.zeros_like(cells[0])
    for t in reversed(range(len(tokens))):
        d_cell += d_states[t] * d_state_d_cell[t]
        d_gates[t, :3] *= d_cell
        d_gates[t, 3] *= d_states[t]
        d_cell *= forget_gate[t]
        if t:
            d_states[t - 1] += d_gates[t].ravel() @ recurrent

    lstm.weight_hh_l0.grad = d_flat[1:].T @ states.detach()[:-1]
    lstm.weight_ih_l0.grad = d_flat.T @ inputs.detach()
    lstm.bias_ih_l0.grad, lstm.bias_hh_l0.grad = d_flat.sum(0), d_flat.sum(0)
    inputs.backward(d_flat @ lstm.weight_ih_l0.detach())


@torch.no_grad()
def take_adam_step(weights: list[torch.nn.Parameter], moments: dict[int, tuple], rate: float) -> None:
    """Update those of `weights` that have gradients at the learning `rate`, and clear the gradients.

    `moments` holds Adam's state by index of `weights`, and is filled on first use. This is torch's functional Adam:
    creating an `Optimizer` imports its compiler, which takes seconds.
    """
    indices = [index for index, weight in enumerate(weights) if weight.grad is not None]
    for index in set(indices) - moments.keys():
        moments[index] = torch.zeros_like(weights[index]), torch.zeros_like(weights[index]), torch.zeros(())
    means, squares, steps = map(list, zip(*(moments[index] for index in indices), strict=True))
    trained: Any = [weights[index] for index in indices]
    options: Any = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0, "amsgrad": False, "maximize": False}
    adam(trained, [weight.grad for weight in trained], means, squares, [], steps, fused=True, lr=rate, **options)
    for weight in trained:
        weight.grad = None

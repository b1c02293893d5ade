"""One step of Rational Speech Acts, in logarithms. The last two axes are images and symbols."""

import numpy as np


def log_normalize(log_weights: np.ndarray, axis: int) -> np.ndarray:
    """Return `log_weights` as log-probabilities along `axis`."""
    log_weights = log_weights - np.maximum.reduce(log_weights, axis, keepdims=True)
    return log_weights - np.log(np.add.reduce(np.exp(log_weights), axis, keepdims=True))


def literal_listener(s0: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """Return L0(image | symbol) ∝ s0(symbol | image) · belief(image)."""
    return log_normalize(s0 + belief[..., None], axis=-2)


def pragmatic_speaker(s0: np.ndarray, l0: np.ndarray, alpha: float) -> np.ndarray:
    """Return S1(symbol | image) ∝ s0(symbol | image) · l0(image | symbol) ^ alpha."""
    return log_normalize(s0 + alpha * l0, axis=-1)


def rsa_step(s0: np.ndarray, belief: np.ndarray, alpha: float, rule: str) -> tuple[np.ndarray, np.ndarray]:
    """Return S1 for the target (..., symbols), and the belief after each symbol (..., images, symbols).

    Args:
        s0: The literal speaker (..., images, symbols). The first image is the target.
        belief: The belief before the symbol (..., images).
        alpha: The exponent of L0.
        rule: The belief update, "cumulative" or "last".
    """
    if s0.shape[-2] == 1:  # with an empty memory, L0 is 1 and S1 is S0
        return s0[..., 0, :], np.zeros(s0.shape)
    l0 = literal_listener(s0, belief)
    s1 = pragmatic_speaker(s0[..., 0, :], l0[..., 0, :], alpha)
    if rule == "cumulative":
        return s1, l0
    uniform_s1 = pragmatic_speaker(s0, log_normalize(s0, axis=-2), alpha)  # from a uniform belief
    return s1, log_normalize(uniform_s1, axis=-2)

"""Random number generators that depend on their labels alone, never on the order of work."""

import numpy as np

from refgame_lib.runtime.digests import compute_digest


def create_rng(*labels: object) -> np.random.Generator:
    """Return a generator seeded by `labels`, which are JSON values. Renaming a label changes the results."""
    return np.random.default_rng(int(compute_digest(labels), 16))

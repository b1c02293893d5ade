"""A lower bound on the memory that a run's models need, so that one too large is refused at once."""

import psutil
from pandas import Series

from refgame_lib.runtime.errors import InputError
from refgame_lib.settings import Settings

FLOAT_BYTES = 4
WEIGHT_COPIES = 10  # weights, gradients, Adam's two moments, and copies of three of those while an epoch is saved


def validate_memory(settings: Settings, feature_count: int, captions: Series) -> None:
    """Raise an `InputError` if one process cannot train or decode in this machine's memory.

    Args:
        settings: The sizes of the models, their batches and the beam.
        feature_count: The length of the backbone's feature vector.
        captions: The data set's captions.
    """
    hidden, embedding = settings.hidden, settings.embedding
    weight_count = 4 * hidden * (hidden + embedding) + feature_count * embedding
    tokens_per_batch = min(settings.batch_size, len(captions)) * (captions.str.len().mean() if len(captions) else 0)
    training_floats = WEIGHT_COPIES * weight_count + tokens_per_batch * (12 * hidden + 3 * embedding)
    decoding_floats = 5 * weight_count + settings.max_steps * settings.beam * 4 * 5 * hidden
    required, total = FLOAT_BYTES * max(training_floats, decoding_floats), psutil.virtual_memory().total
    if required > total:
        raise InputError(
            f"these models need at least {required / 1e9:.1f} GB of memory, and this machine has {total / 1e9:.1f} GB; "
            "lower `hidden`, `embedding`, `batch_size`, `beam` or `max_steps`"
        )

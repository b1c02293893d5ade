"""The judge for photos: SigLIP, which shares no weights and no training with any agent that it scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from refgame_lib.agents.protocol import Image
from refgame_lib.data.siglip import MODEL_NAME, Siglip
from refgame_lib.runtime.workers import Workers


@dataclass(frozen=True)
class PhotoJudge:
    siglip: Siglip
    workers: Workers
    name = MODEL_NAME

    def score_captions(self, captions: Sequence[str], contexts: Sequence[Sequence[Image]]) -> np.ndarray:
        """Return the cosine (captions, images) of each of `captions` with each image of its entry in `contexts`."""
        images = list(dict.fromkeys(image for context in contexts for image in context))
        vectors = self.siglip.embed([*captions, *(image.pixels for image in images)], self.workers)
        by_image = dict(zip(images, vectors[len(captions) :], strict=True))
        return np.array(
            [[by_image[i] @ text for i in context] for text, context in zip(vectors, contexts, strict=False)]
        )

"""The judge for the demo world, which reads each scene's attributes and needs no model."""

from collections.abc import Sequence

import numpy as np

from refgame_lib.agents.protocol import Image
from refgame_lib.data import demo
from refgame_lib.data.text import normalize_text

ATTRIBUTE_WORDS = {*demo.GLYPHS, *demo.COLORS, *demo.SIZES, *demo.BACKGROUNDS}


def check_statements(caption: str, image_id: int) -> list[bool]:
    """Return, for each distinct attribute that `caption` states, whether it is true of the scene `image_id`.

    The object after "tiny" or "near" is the scene's small one; any other object is its main one.
    """
    scene, words = demo.describe_scene(image_id), normalize_text(caption).split()
    statements = {
        (word, word in demo.GLYPHS and bool({"tiny", "near"} & set(words[max(index - 2, 0) : index])))
        for index, word in enumerate(words)
        if word in ATTRIBUTE_WORDS
    }
    main_words = (scene.name, scene.color, scene.size, scene.background)
    return [word == scene.small_name if is_small else word in main_words for word, is_small in sorted(statements)]


class DemoJudge:
    name = "demo attributes"

    def score_captions(self, captions: Sequence[str], contexts: Sequence[Sequence[Image]]) -> np.ndarray:
        """Return how many attributes (captions, images) each of `captions` states truly of its `contexts`' images."""
        pairs = zip(captions, contexts, strict=True)
        return np.array([[sum(check_statements(text, int(i.id))) for i in context] for text, context in pairs], float)

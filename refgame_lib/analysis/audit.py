"""Checks on the data: leaks to the Layman, images that contexts share, and accuracy on people's captions."""

from collections.abc import Collection, Sequence

import pandas as pd

from refgame_lib.agents.protocol import Listener
from refgame_lib.data.coco import Dataset
from refgame_lib.data.contexts import Context, images_of
from refgame_lib.data.names import create_name_pattern, list_synonyms
from refgame_lib.game.loop import select_argmax
from refgame_lib.game.tasks import GameContext
from refgame_lib.runtime.seeds import create_rng


def leaks(dataset: Dataset, images: Collection, unknown: Sequence[str]) -> pd.DataFrame:
    """Count the traces of each category in `unknown` among the `images` of `dataset` and their captions."""
    objects = dataset.objects[dataset.objects["image"].isin(images)]
    captions = dataset.captions.loc[dataset.captions["image"].isin(images), "caption"]
    counts = {
        category: {
            "images that show it": (objects["category"] == category).sum(),
            "captions that name it": captions.str.contains(create_name_pattern([category])).sum(),
            "captions with a synonym": captions.str.contains(create_name_pattern(list_synonyms(category))).sum(),
        }
        for category in unknown
    }
    return pd.DataFrame(counts).T


def sharing(contexts: Sequence[Context]) -> pd.DataFrame:
    """Return, for each domain of `contexts`, the number of contexts, image slots and distinct images."""
    counts = {}
    for domain in dict.fromkeys(context.domain for context in contexts):
        domain_contexts = [context for context in contexts if context.domain == domain]
        counts[domain] = {
            "unknown category": domain_contexts[0].unknown_category,
            "contexts": len(domain_contexts),
            "places": 4 * len(domain_contexts),
            "distinct images": len(images_of(domain_contexts)),
        }
    return pd.DataFrame.from_dict(counts, orient="index")


def peoples_captions(dataset: Dataset, boards: Sequence[GameContext], name: str, listener: Listener) -> pd.DataFrame:
    """Return whether `listener`, labelled `name`, understands each caption in `dataset` of the images of `boards`."""
    played = dataset.captions[dataset.captions["image"].isin(images_of([game.context for game in boards]))]
    captions, tie_break_rng, rows = played.groupby("image")["caption"].agg(list), create_rng("people"), []
    listener.start_domain()
    for game in boards:
        listener.start_context()
        for index, target in enumerate(game.images):
            for caption in captions.get(target.id, []):
                choice = select_argmax(listener.interpret(caption, game.images).tolist(), tie_break_rng)
                rows.append((name, game.context.id, "known" if index >= 2 else "unknown", choice == index))
    return pd.DataFrame(rows, columns=["listener", "context", "targets", "correct"])

"""Stored games as the JSON values that templates/views.js draws."""

import base64
import io
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from refgame_lib.analysis.moments import diff_words
from refgame_lib.analysis.pictures import LETTERS, ImageSource
from refgame_lib.analysis.style import STYLES, get_style, sort_agents
from refgame_lib.data.thumbnails import THUMBNAIL_SIZE
from refgame_lib.runtime.errors import InputError
from refgame_lib.runtime.seeds import create_rng

KEY_FIELDS = ["experiment", "listener", "speaker", "context", "seed"]
PLAYER_NAME = "you"


def encode_data_uri(data: bytes, kind: str) -> str:
    """Return the image file `data`, of the type `kind`, as a data URI."""
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def encode_image(source: ImageSource, image: int | str) -> str:
    """Return a small copy of `image` of `source` as a data URI."""
    source.read_image(image, THUMBNAIL_SIZE).save(buffer := io.BytesIO(), "JPEG", quality=80)
    return encode_data_uri(buffer.getvalue(), "jpeg")


def get_player_order(seed: int, context_id: int) -> list[int]:
    """Return the order in which a person sees the images of `context_id`, in a run with `seed`."""
    return create_rng((seed, PLAYER_NAME, context_id)).permutation(4).tolist()


class GameIndex:
    """The games of a table of exchanges, numbered in the order of the inspector's menus.

    Args:
        rows: Exchanges. A person's have the column `game`, which takes the place of their order of targets.
        seed: The run's seed.
        other_unknown: The categories that the second layman lacks.
    """

    def __init__(self, rows: pd.DataFrame, seed: int, other_unknown: Collection[str] = ()) -> None:
        self.rows, self.seed, self.other_unknown = rows.reset_index(drop=True), seed, other_unknown
        self.groups: dict[Any, np.ndarray] = self.get_keys(self.rows).groupby(KEY_FIELDS, sort=False).indices
        rank = {name: index for index, name in enumerate(sort_agents(n for key in self.groups for n in key[1:3]))}
        self.keys = sorted(self.groups, key=lambda key: (key[0], rank[key[1]], rank[key[2]], key[3], key[4]))

    @staticmethod
    def get_keys(rows: pd.DataFrame) -> pd.DataFrame:
        """Return the key of the game of each of `rows`. Listeners that take turns share one game."""
        orders = rows["seed"].astype(str)
        keys = rows[KEY_FIELDS].assign(seed=rows["game"].fillna(orders) if "game" in rows else orders)
        return keys.assign(listener=rows["listener"].mask(rows["experiment"] == "two_laymen", "both"))

    def find_game(self, required: Mapping[str, Any], preferred: Iterable[Any]) -> int:
        """Return the number of the game with the key fields `required`, and most like the key `preferred`."""
        values = {KEY_FIELDS.index(name): str(value) for name, value in required.items()}
        numbers = [n for n, key in enumerate(self.keys) if all(str(key[i]) == value for i, value in values.items())]
        if not numbers:
            raise InputError(f"no stored game has {dict(required)}")
        return max(numbers, key=lambda n: [a == b for a, b in zip(self.keys[n], preferred, strict=True)])

    def find_example(self, select: Callable[[pd.DataFrame], pd.Series], head: tuple) -> dict[str, int]:
        """Return the game and step that `select` picks among the games whose key starts with `head`."""
        row = select(self.rows.iloc[np.concatenate([self.groups[key] for key in self.keys if key[:3] == head])])
        key = self.get_keys(row.to_frame().T).iloc[0]
        return {"game": self.keys.index(tuple(key)), "step": int(row["step"])}

    def get_rows(self, number: int) -> pd.DataFrame:
        """Return the exchanges of the game `number`, in order."""
        return self.rows.iloc[self.groups[self.keys[number]]].sort_values("step")

    def get_layout(self, row: Any) -> tuple[list, list[str]]:
        """Return the image ids of the exchange `row` in the order in which they are shown, and their labels."""
        images = np.asarray(row.images).tolist()
        if row.experiment == "play":
            return [images[index] for index in get_player_order(self.seed, row.context)], list("1234")
        return images, list(LETTERS)

    def describe_menus(self) -> dict[str, Any]:
        """Return the keys of all games, and the labels of the agents' names."""
        domains = self.rows.groupby("context")["domain"].first()
        keys = [[*key[:3], f"{key[3]}, {domains[key[3]]}", key[4]] for key in self.keys]
        return {"game_keys": keys, "labels": {name: style.label for name, style in STYLES.items()}}

    def describe_games(self, numbers: Iterable[int], source: ImageSource) -> dict[str, Any]:
        """Return the games `numbers`, and their pictures from `source`."""
        games = {str(number): self._describe_game(list(self.get_rows(number).itertuples())) for number in numbers}
        ids = {image for game in games.values() for image in game["images"]}
        return {"games": games, "pictures": {str(image): encode_image(source, image) for image in sorted(ids)}}

    def _describe_game(self, rows: list[Any]) -> dict[str, Any]:
        (images, labels), stored_images = self.get_layout(rows[0]), list(rows[0].images)
        category_by_image = {row.target: row.target_category for row in rows}
        categories = [category_by_image.get(image, "not yet a target") for image in images]
        captions, steps, unknown = list(dict.fromkeys(row.caption for row in rows)), [], {}
        previous: dict[tuple, Any] = {}
        for row in rows:
            listener = get_style(row.listener).label
            unknown[listener] = [image in stored_images[:2] for image in images]
            if row.listener == "other_layman":
                unknown[listener] = [category in self.other_unknown for category in categories]
            step = {"turn": row.turn, "listener": listener, "caption": captions.index(row.caption)}
            step |= {"target": images.index(row.target), "choice": images.index(row.choice)}
            step["memory"] = [images.index(image) for image in row.memory if image in images]
            step["probs"] = [round(float(row.listener_probs[stored_images.index(image)]), 2) for image in images]
            if (before := previous.get((row.listener, row.target))) and before.caption != row.caption:
                step |= {"changes": diff_words(before.caption, row.caption), "previous_turn": before.turn}
            previous[row.listener, row.target] = row
            steps.append(step)
        game = {"speaker": get_style(rows[0].speaker).label, "images": images, "labels": labels, "steps": steps}
        return game | {"categories": categories, "unknown": unknown, "captions": captions}

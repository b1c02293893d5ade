"""A game between a person and an agent, on either side, through the same loop as the agents' games."""

import time
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import traitlets

from refgame_lib.agents.protocol import Image, Listener, Speaker
from refgame_lib.analysis import pictures
from refgame_lib.analysis.game_index import PLAYER_NAME, encode_image, get_player_order
from refgame_lib.analysis.style import PAPER_STYLES, Plot, get_style
from refgame_lib.data.text import normalize_text
from refgame_lib.folder.exchange_files import create_table, encode_exchanges
from refgame_lib.game.loop import Exchange, order_targets, play_game
from refgame_lib.game.tasks import create_rows
from refgame_lib.run import Run
from refgame_lib.runtime.errors import InputError
from refgame_lib.widgets.view import View

PARTNERS = [[name, f"listen to {style.label}"] for name, style in PAPER_STYLES.items()]
PARTNERS += [[name, f"speak to the {get_style(name).label}"] for name in ("layman", "expert")]


class Person(Speaker, Listener):
    """An agent whose `answer`, a caption or an image, is set before the game asks for it."""

    answer: Any

    def describe(self, target: Image, listener: str) -> str:
        return self.answer

    def interpret(self, caption: str, images: Sequence[Image]) -> np.ndarray:
        return np.array([image == self.answer for image in images], float)


class Play(View):
    """Games in the contexts of `run`. Each is saved after every exchange, in a file of its own under played/."""

    view_name = traitlets.Unicode("play").tag(sync=True)
    partners: Any = traitlets.List(PARTNERS).tag(sync=True)
    context_labels: Any = traitlets.List().tag(sync=True)
    partner = traitlets.Unicode("rsa").tag(sync=True)
    context_index = traitlets.Int(0).tag(sync=True)
    prompt: Any = traitlets.Dict().tag(sync=True)

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.context_labels = [f"{context.id}, {context.domain}" for context in self.run.contexts]
        self.unsaved: dict[str, bytes] = {}  # by file name
        self.error = ""
        self.start_game()

    @traitlets.observe("partner", "context_index")
    def start_game(self, _change: Any = None) -> None:
        """Start a new game with the selected partner and context."""
        run, self.person, self.is_listening = self.run, Person(), self.partner in PAPER_STYLES
        self.game = run.boards[self.context_index]
        self.speaker = run.speaker(self.partner) if self.is_listening else self.person
        listeners = {PLAYER_NAME: self.person} if self.is_listening else {self.partner: run.listener(self.partner)}
        self.seed = (run.settings.seed, PLAYER_NAME, self.game.context.id)
        self.order = get_player_order(run.settings.seed, self.game.context.id)
        self.shown = [self.game.images[index] for index in self.order]
        self.loop = play_game(self.speaker, listeners, self.game.images, run.settings.turns, self.seed)
        self.exchanges: list[Exchange] = []
        self.game_id = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        self._show_prompt("")

    def answer_exchange(self, value: int | str) -> None:
        """Answer the current exchange with `value`: the position of an image, from 0, or a caption."""
        if self._get_target() is None:
            return
        if not self.is_listening and not normalize_text(str(value)):
            return self._show_prompt("Type a caption with at least one word, in the letters a to z.")
        self.person.answer = self.shown[int(value)] if self.is_listening else value
        self.exchanges.append(last := next(self.loop))
        self.unsaved[f"played/{self.game_id}.parquet"] = encode_exchanges(self.rows())
        self._save_games()
        numbers = {image.id: number for number, image in enumerate(self.shown, 1)}
        self._show_prompt(
            f"{'✓ Right' if last.choice == last.target else '✗ Wrong'}: “{last.caption}” meant image "
            f"{numbers[last.target]}, and the choice was image {numbers[last.choice]}."
        )

    def rows(self) -> pd.DataFrame:
        """Return this game so far, as a table of exchanges with the column `game`."""
        labels = {"experiment": "play", "speaker": self.partner if self.is_listening else PLAYER_NAME, "seed": 0}
        return create_table(create_rows(self.game, self.exchanges, labels | {"game": self.game_id}))

    def handle_message(self, message: dict[str, Any]) -> None:
        if message["action"] == "start":
            self.start_game()
        elif message["action"] == "save":
            self._save_games()
            self._show_prompt("" if self.error else "The game is saved.")
        elif message["exchange_id"] == self.prompt["exchange_id"]:
            self.answer_exchange(message["value"])

    def draw_still(self) -> Plot:
        images = [(image.id, f"Image {number}") for number, image in enumerate(self.shown, 1)]
        question = f": “{self.prompt['caption']}”. Which image?" if self.prompt["caption"] else ""
        return pictures.gallery(self.run.thumbnails, [images], f"Play{question}")

    def _save_games(self) -> None:
        try:
            for name in list(self.unsaved):
                self.run.write(name, self.unsaved[name])
                del self.unsaved[name]
            self.error = ""
        except InputError as error:
            self.error = f"Not saved: {str(error).split('. ')[0]}. Your answers are kept in this kernel."

    def _get_target(self) -> Image | None:
        turn, index = divmod(len(self.exchanges), 4)
        return order_targets(self.game.images, turn + 1, self.seed)[index] if turn < self.run.settings.turns else None

    def _show_prompt(self, feedback: str) -> None:
        target, count = self._get_target(), len(self.exchanges)
        score = f"Right so far: {sum(exchange.choice == exchange.target for exchange in self.exchanges)} of {count}"
        # A speaker knows what its listener lacks. A listener gets no such hint.
        notes = [
            f"{self.game.categories[n]}: unknown to the Layman" * (n < 2 and not self.is_listening) for n in self.order
        ]
        images = [
            {"picture": encode_image(self.run.thumbnails, i.id), "note": n}
            for i, n in zip(self.shown, notes, strict=True)
        ]
        self.prompt = {
            "exchange_id": f"{self.game_id}/{count}",
            "heading": f"Turn {count // 4 + 1}, step {count + 1}. {score}" if target else f"Game over. {score}",
            "images": images,
            "caption": self.speaker.describe(target, PLAYER_NAME) if target and self.is_listening else None,
            "target": self.shown.index(target) if target and not self.is_listening else None,
            "feedback": feedback,
            "error": self.error,
        }

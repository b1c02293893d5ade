"""The game inspector: any stored game, one exchange at a time, beside another speaker's."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import traitlets

from refgame_lib.analysis import pictures
from refgame_lib.analysis.game_index import KEY_FIELDS, GameIndex
from refgame_lib.analysis.language import with_counts
from refgame_lib.analysis.moments import biggest_repair, find_hardest_target
from refgame_lib.analysis.style import Plot, get_style
from refgame_lib.folder import RunFolder
from refgame_lib.runtime.errors import validate_name
from refgame_lib.widgets.view import View

EXAMPLES = {"Biggest repair": biggest_repair, "Hardest target": find_hardest_target}
_last_used: dict[Path, "Inspector"] = {}  # by run folder
_use_counter = itertools.count()


class Inspector(View):
    """Shows the exchanges `rows` of `run`; by default, all its games and those that people saved."""

    view_name = traitlets.Unicode("inspector").tag(sync=True)
    game_keys: Any = traitlets.List().tag(sync=True)
    labels: Any = traitlets.Dict().tag(sync=True)
    examples: Any = traitlets.Dict(dict.fromkeys(EXAMPLES)).tag(sync=True)
    selection: Any = traitlets.Dict().tag(sync=True)  # game (its number), step, beside (a speaker's name)
    content: Any = traitlets.Dict().tag(sync=True)

    def __init__(self, run: RunFolder, rows: pd.DataFrame | None = None) -> None:
        super().__init__(run)
        if rows is None:
            saved_games = run.read_saved_games()
            rows = pd.concat(
                [run.exchanges(), *saved_games] if run.list_exchange_files() or not saved_games else saved_games
            )
        other_unknown = self.run.context_stage.other_unknown if (rows["listener"] == "other_layman").any() else ()
        self.index = GameIndex(rows, run.settings.seed, other_unknown)
        self.game_keys, self.labels = self.index.describe_menus().values()
        self.selection = {
            "game": self.index.find_game({}, ("entity", "layman", "rsa", 0, "0")),
            "step": 1,
            "beside": "fixed",
        }

    def choose(self, **values: Any) -> None:
        """Select by `values` of `experiment`, `listener`, `speaker`, `context`, `seed`, `step` or `beside`."""
        for name in values:
            validate_name("menu", name, [*KEY_FIELDS, "step", "beside"])
        required = {name: values.pop(name) for name in KEY_FIELDS if name in values}
        self.selection = self.selection | values | {"game": self.index.find_game(required, self._get_key())}

    def jump(self, select: Callable[[pd.DataFrame], pd.Series]) -> None:
        """Show the exchange that `select` picks among all games of this experiment, listener and speaker."""
        example = self.index.find_example(lambda rows: select(with_counts(self.run, rows)), self._get_key()[:3])
        self.selection = self.selection | example

    def get_row(self) -> Any:
        """Return the exchange that is shown."""
        rows = self.index.get_rows(self.selection["game"])
        return next(rows.iloc[min(self.selection["step"], len(rows)) - 1 :].itertuples())

    def find_successor(self, since: int) -> "Inspector":
        """Return the run's inspector that was created or used last, if that was after the time `since`; else this."""
        other = _last_used[self.run.folder]
        return other if other.use_time > since else self

    def handle_message(self, message: dict[str, Any]) -> None:
        self.jump(EXAMPLES[message["name"]])

    def draw_still(self) -> Plot:
        row = self.get_row()
        return pictures.exchange(
            self.run.thumbnails, row, f"Inspector: {get_style(row.speaker).label}, step {row.step}"
        )

    def _get_key(self) -> tuple:
        return self.index.keys[self.selection["game"]]

    @traitlets.observe("selection")
    def _send_games(self, _change: Any) -> None:
        _last_used[self.run.folder], self.use_time = self, get_time()
        key = self._get_key()
        keys = [key, (*key[:2], self.selection["beside"], *key[3:])]
        numbers = [self.index.keys.index(key) for key in keys if key in self.index.groups]
        if set(map(str, numbers)) != self.content.get("games", {}).keys():
            self.content = self.index.describe_games(numbers, self.run.thumbnails)


def get_time() -> int:
    """Return a number that is larger than at any earlier call."""
    return next(_use_counter)

"""What every notebook needs: its settings, validated; and ways to show source code and computed sentences."""

import inspect
import re
from typing import Any

from IPython import get_ipython
from IPython.display import Code, Image, Markdown, display

from refgame_lib.run import Run
from refgame_lib.runtime.sources import find_resource
from refgame_lib.settings import Settings


class _ParameterCells:
    """Collects the variables that the parameters cell and papermill's injected cell assign, and no others."""

    def __init__(self) -> None:
        self.variables: dict[str, Any] = {}  # the notebook's globals
        self.parameters: dict[str, Any] = {}
        self.snapshot: dict[str, Any] | None = None  # the globals at the start of the open cell

    def open_cell(self) -> None:
        self.snapshot = dict(self.variables)
        for name in (*Settings.model_fields, "out"):  # removed, so that assigning the same value again is seen
            self.variables.pop(name, None)

    def open_papermill_cell(self, info: Any) -> None:
        if info.raw_cell.startswith("# Parameters\n"):
            self.open_cell()

    def close_cell(self, _result: Any = None) -> None:
        if (snapshot := self.snapshot) is None:
            return
        for name, value in self.variables.items():
            is_assigned = name in (*Settings.model_fields, "out") or name not in snapshot or snapshot[name] is not value
            if is_assigned and not name.startswith(("_", "PAPERMILL_")):
                self.parameters[name] = value
        self.variables.update(snapshot | self.variables)
        self.snapshot = None


_cells = _ParameterCells()


def watch(variables: dict[str, Any]) -> None:
    """Take each name that the rest of this cell assigns as a setting. `variables` is the notebook's `globals()`."""
    for name in _cells.parameters:  # the cell runs again, perhaps with a line corrected or removed
        variables.pop(name, None)
    _cells.variables, _cells.parameters = variables, {}
    _cells.open_cell()
    if shell := get_ipython():  # registering a callback twice has no effect
        shell.events.register("pre_run_cell", _cells.open_papermill_cell)
        shell.events.register("post_run_cell", _cells.close_cell)


def start(variables: dict[str, Any]) -> Run:
    """Return the run for the parameters, papermill's included. `variables` is the notebook's `globals()`."""
    _cells.variables = variables
    _cells.close_cell()
    return Run(**_cells.parameters)


def source(*objects: Any) -> None:
    """Display the source code of `objects`, which are functions or classes."""
    display(Code("\n\n".join(inspect.cleandoc("\n" + inspect.getsource(o)) for o in objects), language="python"))


def say(markdown: str) -> None:
    """Display `markdown`. Pass any text from the data through `quoted` first."""
    display(Markdown(markdown))


def quoted(text: object) -> str:
    """Return `text` with each character that Markdown or MathJax would interpret escaped."""
    return re.sub(r"[^\w ,]|_", lambda match: f"<span>&#{ord(match[0])};</span>", str(text))


def show_published_figure(name: str) -> None:
    """Display figures/`name`.png, which the repository keeps from its runs on real photos."""
    display(Image(find_resource(f"figures/{name}.png").read_bytes(), width=800))

"""The base of the widgets: the views of templates/views.js, and a still image for readers without a kernel."""

import base64
from typing import Any

import anywidget

from refgame_lib.analysis.style import Plot
from refgame_lib.folder import RunFolder
from refgame_lib.run import Run
from refgame_lib.runtime.sources import PACKAGE_DIRECTORY


class View(anywidget.AnyWidget):
    """A view of `run`. A subclass names its drawing function in the trait `view_name`."""

    _esm = (PACKAGE_DIRECTORY / "templates/views.js").read_text("utf-8")
    _css = (PACKAGE_DIRECTORY / "templates/views.css").read_text("utf-8")

    def __init__(self, run: RunFolder, **traits: Any) -> None:
        super().__init__(**traits)
        self.run = run if isinstance(run, Run) else Run(run.folder, cache=run.store.root)
        self.on_msg(lambda _widget, message, _buffers: self.handle_message(message))

    def handle_message(self, message: dict[str, Any]) -> None:
        """Act on a `message` from the browser."""
        raise NotImplementedError

    def draw_still(self) -> Plot:
        """Return a figure of the widget's current state."""
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        still = {"image/png": base64.b64encode(self.draw_still().render_png()).decode()}
        return data | still | {"text/plain": type(self).__name__}, metadata

"""A notebook widget that displays the trained agents' messages and guesses."""

import base64
from collections.abc import Mapping
from io import BytesIO

import ipywidgets as widgets

from refgame_lib.emergent.games import REFERENTS, format_values
from refgame_lib.emergent.plots import exchange
from refgame_lib.emergent.studies import LABELS, Experiment
from refgame_lib.emergent.training import Transcript


class _Explorer(widgets.VBox):
    def _repr_mimebundle_(self, **options: object) -> dict:
        """Add the current figure, for readers without a kernel."""
        png = base64.b64encode(self.children[1].children[0].value).decode()
        return super()._repr_mimebundle_(**options) | {"image/png": png, "text/plain": "Explorer"}


def explorer(trained: Mapping[Experiment, Transcript]) -> widgets.VBox:
    """Build a widget that shows `plots.exchange` for a selected experiment, run and referent.

    Args:
        trained: The transcript of each experiment, from `studies.transcripts`.

    Returns:
        The three controls above the figure. The last experiment is selected initially.
    """
    options = [(", ".join(LABELS.get(name, name) for name in experiment), experiment) for experiment in trained]
    run_count = min(transcript.messages.shape[1] for transcript in trained.values())
    experiment = widgets.Dropdown(options=options, index=len(options) - 1, description="agents")
    run = widgets.IntSlider(max=run_count - 1, description="run", continuous_update=False)
    referent = widgets.Dropdown(options={format_values(values): values for values in REFERENTS}, description="referent")
    image = widgets.Image(format="png", layout={"max_width": "100%", "object_fit": "contain"})

    def update_image(_change: object = None) -> None:
        buffer = BytesIO()
        exchange(trained[experiment.value], run.value, referent.value).savefig(buffer, format="png")
        image.value = buffer.getvalue()

    for control in (experiment, run, referent):
        control.observe(update_image, "value")
    update_image()
    controls = widgets.HBox([experiment, run, referent], layout={"flex_flow": "row wrap"})
    return _Explorer([controls, widgets.Box([image])])

"""Copy the executed notebooks of the demo run given as the argument into the checkout, and its games into the site."""

import gzip
import json
import sys
from functools import partial
from pathlib import Path

import nbformat

from refgame_lib import Run
from refgame_lib.analysis.language import with_counts
from refgame_lib.analysis.report import create_inspector_state
from refgame_lib.widgets.why import explain_exchange


def publish_notebooks(run: Run) -> None:
    """Write the notebooks of `run` without papermill's additions, timestamps or local paths."""
    for path in sorted(run.folder.glob("notebooks/*.ipynb")):
        notebook = nbformat.read(path, 4)
        language_info = {"name": "python", "pygments_lexer": "ipython3"}
        notebook.metadata = {"kernelspec": notebook.metadata["kernelspec"], "language_info": language_info}
        notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata["tags"]]
        for cell in notebook.cells:
            cell.metadata = {"tags": cell.metadata["tags"]} if cell.metadata["tags"] else {}
        for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for numbered in (cell, *(output for output in cell.outputs if "execution_count" in output)):
                numbered.execution_count = count
        nbformat.write(notebook, Path("notebooks", path.name))


def publish_games(run: Run) -> None:
    """Write the state of the site's inspector, from the entity adaptation of `run`."""
    rows = with_counts(run, run.play("entity"))
    state = create_inspector_state(rows, run.thumbnails, partial(explain_exchange, run))
    Path("docs/site/games.json.gz").write_bytes(gzip.compress(json.dumps(state).encode(), mtime=0))


if __name__ == "__main__":
    if not (demo_run := Run.open(sys.argv[1])).settings.is_demo_world:
        sys.exit(f"{sys.argv[1]} is not a run of the demo world, and photos must not be committed")
    publish_notebooks(demo_run)
    publish_games(demo_run)

"""The execution of notebooks with papermill, on a kernel that they can share."""

import contextlib
import json
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError

from refgame_lib.cli.notebook_paths import format_path
from refgame_lib.folder import RunFolder
from refgame_lib.runtime.errors import InputError
from refgame_lib.settings import RUNTIME_SETTINGS

WIDGET_MIME_TYPE = "application/vnd.jupyter.widget-view+json"


class Kernel(contextlib.AbstractContextManager):
    """A kernel on this interpreter, whatever kernels the user has registered.

    Notebooks that share it share its imports and its workers, and each starts with no variables.
    """

    def __init__(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", "--log-level=CRITICAL"]
            (spec_path := Path(directory, "refgame", "kernel.json")).parent.mkdir()
            spec_path.write_text(json.dumps({"argv": argv, "display_name": "refgame", "language": "python"}))
            specs = KernelSpecManager(kernel_dirs=[directory])
            self.manager = AsyncKernelManager(kernel_name="refgame", kernel_spec_manager=specs)
            run_sync(self.manager.start_kernel)(extra_arguments=["--HistoryManager.enabled=False"])

    def __exit__(self, *_: object) -> None:
        run_sync(self.manager.shutdown_kernel)(now=True)

    def execute_notebook(self, run: RunFolder, path: Path) -> None:
        """Execute the notebook at `path` with the settings of `run`, and save it in that run's folder."""
        output_path = run.folder / "notebooks" / path.name
        output_path.parent.mkdir(exist_ok=True)
        # The folder supplies `data` and every setting that changes results.
        parameters = {
            name: value
            for name, value in run.settings
            if name in RUNTIME_SETTINGS and name != "data" and value is not None
        }
        logging.getLogger("papermill").setLevel(logging.CRITICAL)  # it warns of parameters that the cell lacks
        templates = (str(p).replace("{", "{{").replace("}", "}}") for p in (path, output_path))  # it formats paths
        try:
            notebook = papermill.execute_notebook(
                *templates,
                parameters | {"out": str(run.folder)},
                kernel_name="refgame",
                km=self.manager,
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=sys.stderr,
            )
        except papermill.PapermillExecutionError as error:
            cause = error.evalue if error.ename == InputError.__name__ else f"{error.ename}: {error.evalue}"
            raise InputError(f"{cause}\n(in cell {error.exec_count} of {format_path(output_path)})") from None
        except DeadKernelError:
            raise InputError(
                f"the kernel died in {path.stem}; if memory ran out, lower --jobs. Run the same command to resume."
            ) from None
        run.write(f"notebooks/{path.name}", nbformat.writes(_remove_transient_output(notebook)))

    def clear_variables(self) -> None:
        """Delete the variables of the notebook that ran last."""
        cell = nbformat.v4.new_code_cell("get_ipython().reset()")
        NotebookClient(nbformat.v4.new_notebook(cells=[cell]), km=self.manager).execute()


def _remove_transient_output(notebook: Any) -> Any:
    """Return `notebook` without progress bars or widget state. Each widget keeps its still image."""
    notebook.metadata.pop("widgets", None)
    notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if "\r" not in output.get("text", "")]
        for output in cell.outputs:
            output.get("data", {}).pop(WIDGET_MIME_TYPE, None)
    return notebook

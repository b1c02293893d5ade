"""The `refgame` command. It imports the library only once there is work, so that --help answers at once."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from refgame_lib.runtime.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def main() -> None:
    """Rerun Greco et al. 2023, "She adapts to her student"."""


@contextlib.contextmanager
def report_errors() -> Iterator[None]:
    """Report an interruption, or an error that the user can correct, without a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        typer.echo("\nInterrupted. Finished work is kept: run the same command to resume.", err=True)
        raise typer.Exit(130) from None


Profile = Annotated[str | None, typer.Option(help="demo (the default), coco-small or paper.")]
Data = Annotated[Path | None, typer.Option(help="A folder in COCO format. It implies coco-small.")]
Out = Annotated[Path | None, typer.Option(help="The output folder; by default, under runs/.")]
Jobs = Annotated[int | None, typer.Option(help="Worker processes; by default, one a core.")]
Scheduler = Annotated[str | None, typer.Option(help="A Dask scheduler, for features, games and the judge.")]
ACCEPTS_SETTINGS: dict[str, Any] = {
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    "options_metavar": "[OPTIONS] [-p NAME VALUE]...",
}


@app.command("run", **ACCEPTS_SETTINGS)
def run_pipeline(
    context: typer.Context,
    profile: Profile = None,
    data: Data = None,
    out: Out = None,
    only: Annotated[list[str] | None, typer.Option(help="Run this notebook alone, such as 03. Repeatable.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    notebooks: Annotated[Path | None, typer.Option(help="A folder of your own, from `refgame init`.")] = None,
) -> None:
    """Execute the notebooks in order, skipping what is finished.

    Any setting of docs/settings.md can be given as -p NAME VALUE, such as -p alpha 3.
    """
    with report_errors():
        overrides = _parse_settings(context.args, profile=profile, data=data, out=out, jobs=jobs, scheduler=scheduler)
        from refgame_lib.cli.runner import run_notebooks

        run_notebooks(overrides, only or [], notebooks)


@app.command("replicate", **ACCEPTS_SETTINGS)
def run_replication(
    context: typer.Context,
    seed_count: Annotated[int, typer.Option(help="The number of seeds.")] = 10,
    redraw: Annotated[str, typer.Option(help="What a seed redraws: all, or only the weights.")] = "all",
    profile: Profile = None,
    data: Data = None,
    out: Out = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Run the paper's experiments for several seeds, and pool them. The same command resumes."""
    with report_errors():
        overrides = _parse_settings(context.args, profile=profile, data=data, out=out, jobs=jobs, scheduler=scheduler)
        from refgame_lib.replication import replicate

        replication = replicate(seed_count, redraw, **overrides)
        _print_scorecard(replication.scorecard, replication.directory)


@app.command("redraw")
def redraw_outputs(
    table: Path, out: Annotated[Path | None, typer.Option(help="By default, TABLE's folder.")] = None
) -> None:
    """Draw the pooled figures and the scorecard from a replication's TABLE. It needs no data and no models."""
    from refgame_lib.analysis.pooled import read_counts, write_outputs

    with report_errors():
        _print_scorecard(write_outputs(read_counts(table), out or table.parent), out or table.parent)


def _print_scorecard(scorecard: Any, directory: Path) -> None:
    columns = ["id", "estimate", "low", "high", "unit", "verdict"]
    typer.echo(scorecard[columns].to_string(index=False, float_format="{:+.3f}".format))
    typer.echo(f"{scorecard['seed_count'].max()} seeds. The figures, Table 1 and claims.csv are in {directory}.")


def _parse_settings(arguments: list[str], **options: Any) -> dict[str, Any]:
    """Return the `options` that were given, with each -p NAME VALUE. typer has no repeatable option of two values."""
    from refgame_lib.settings import PATH_SETTINGS

    settings = {name: value for name, value in options.items() if value is not None}
    for start in range(0, len(arguments), 3):
        triple = arguments[start : start + 3]
        if len(triple) < 3 or triple[0] != "-p":
            raise InputError(f"cannot read {' '.join(triple)!r}; a setting is given as -p NAME VALUE (see --help)")
        _, name, value = triple
        if str(settings.setdefault(name, value)) != value:
            raise InputError(f"{name} is given twice, as {settings[name]} and as {value}")
    paths = {name: settings[name] for name in (*PATH_SETTINGS, "out") if settings.get(name)}
    return settings | {name: Path(path).expanduser().resolve() for name, path in paths.items()}


@app.command("init")
def init_notebooks(folder: Path) -> None:
    """Copy the notebooks into FOLDER, for editing. No file is overwritten."""
    from refgame_lib.cli.notebook_paths import copy_notebooks

    with report_errors():
        copy_notebooks(folder)
    typer.echo(f"The notebooks are in {folder}. Open them with `jupyter lab`, or use `refgame run --notebooks`.")

"""Pages that need no kernel and no network: report.html, and the inspector inside it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jinja2
import pandas as pd

from refgame_lib.analysis import figures, pictures, table1
from refgame_lib.analysis.game_index import GameIndex, encode_data_uri
from refgame_lib.analysis.moments import biggest_repair, find_hardest_target
from refgame_lib.analysis.style import Plot
from refgame_lib.settings import Settings

MAX_CONTEXTS = 100  # in the inspector, so that the page stays small
Explainer = Callable[[Any], dict[str, Any] | None]  # from a row of the exchanges to its per-character view
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("refgame_lib"), autoescape=True, undefined=jinja2.StrictUndefined
)
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def create_inspector_state(rows: pd.DataFrame, source: pictures.ImageSource, explain: Explainer | None = None) -> dict:
    """Return all that the inspector needs without a kernel, for the Layman's entity adaptation in `rows`.

    It holds one order of targets, and pictures from `source`. `explain` gives the per-character view of the examples.
    """
    rows = figures.with_layman(rows, "entity")
    rows = rows[(rows["seed"] == 0) & rows["context"].isin(rows["context"].unique()[:MAX_CONTEXTS])]
    index, head = GameIndex(rows, 0), ("entity", "layman", "rsa")
    examples = {"Biggest repair": index.find_example(biggest_repair, head)}
    examples["Hardest target"] = index.find_example(find_hardest_target, head)
    for domain, context in rows.groupby("domain")["context"].first().head(5).items():
        examples[f"Example: {domain}"] = index.find_example(partial(_find_repair, context), head)
    content = index.describe_games(range(len(index.keys)), source)
    content["explanations"] = {
        f"{example['game']}/{example['step']}": explain(
            next(index.get_rows(example["game"]).iloc[example["step"] - 1 :].itertuples())
        )
        for example in examples.values()
        if explain
    }
    selection = examples["Biggest repair"] | {"beside": "fixed"}
    return index.describe_menus() | {
        "view_name": "inspector",
        "examples": examples,
        "selection": selection,
        "content": content,
    }


def _find_repair(context_id: int, rows: pd.DataFrame) -> pd.Series:
    return biggest_repair(rows[rows["context"] == context_id])


def report_html(
    settings: Settings,
    dataset: pictures.ImageSource,
    rows: pd.DataFrame,
    scorecard: pd.DataFrame,
    extra: dict[str, Plot],
    explain: Explainer | None = None,
) -> str:
    """Return report.html.

    Args:
        settings: The run's settings.
        dataset: The source of the images.
        rows: The three experiments' exchanges, from `with_counts`.
        scorecard: The table of claims.
        extra: More figures, by name.
        explain: Gives the per-character view of an exchange, for the inspector's examples.
    """
    profile, entity = settings.profile, figures.with_layman(rows, "entity")
    plots = [figures.figure3(rows, profile), pictures.figure4(dataset, rows, profile), figures.figure5(rows, profile)]
    plots += [*figures.language_figures(rows, profile).values(), figures.figure9(entity, profile), *extra.values()]
    return TEMPLATES.get_template("report.html").render(
        settings=settings,
        context_count=entity["context"].nunique(),
        image_count=entity["target"].nunique(),
        scorecard=scorecard,
        state=create_inspector_state(rows, dataset, explain),
        figures=[(plot.get_suptitle(), encode_data_uri(plot.render_png(100), "png")) for plot in plots],
        tables={"Ours": table1.as_printed(table1.table1(rows)), "The paper's": table1.PAPERS},
    )

"""The test bench: the games and judgments that an `Evaluation` needs."""

import pandas as pd

from refgame_lib.agents.protocol import FullContextSpeaker, Listener, Speaker
from refgame_lib.analysis.evaluation import Evaluation
from refgame_lib.analysis.language import with_counts
from refgame_lib.analysis.measures import last_turn
from refgame_lib.experiments.games import GameStage
from refgame_lib.experiments.judging import JudgingStage
from refgame_lib.experiments.registry import REFERENCE_SPEAKERS, Agents, create_agent, validate_agents
from refgame_lib.game.loop import ask_listener, select_argmax
from refgame_lib.runtime.seeds import create_rng


def evaluate_speakers(games: GameStage, judging: JudgingStage, speakers: Agents, baseline: str) -> Evaluation:
    """Return the evaluation of `speakers`, `baseline` and the reference speakers; see `Run.evaluate`."""
    given = validate_agents(speakers, Speaker)
    agents = validate_agents([] if baseline in given else baseline, Speaker) | dict.fromkeys(REFERENCE_SPEAKERS) | given
    games.models.get_models("speaker", "layman", "expert")  # in parallel
    rows = games.play("entity", agents, ["layman", "sampling_layman"])
    final_rows = last_turn(rows[rows["listener"] == "layman"])
    rows["judge_correct"] = judging.judge_rows(final_rows)["judge_correct"]
    rows["transfer_correct"] = replay_captions(games, final_rows, "expert")
    notes = {
        n: "sees the context" for n, a in agents.items() if n == "full_context" or isinstance(a, FullContextSpeaker)
    }
    return Evaluation(with_counts(games.folder, rows), baseline, notes)


def replay_captions(games: GameStage, rows: pd.DataFrame, listener_name: str) -> pd.Series:
    """Return whether the library's listener `listener_name`, which did not play, finds the target of each of `rows`."""
    listener, images = create_agent(listener_name, Listener, games.models, games.settings), games.models.contexts.images
    choices = {}
    for row in rows.drop_duplicates(["context", "caption"]).itertuples():
        rng = create_rng("transfer", row.context, row.caption)
        probs = ask_listener(listener, row.caption, [images[image] for image in row.images], rng)
        choices[row.context, row.caption] = row.images[select_argmax(probs, rng)]
    return pd.Series([choices[row.context, row.caption] == row.target for row in rows.itertuples()], rows.index, float)

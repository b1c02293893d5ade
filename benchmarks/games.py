"""The paper's grid of games: ours, the released loop's way, and the bare matrix products."""

import copy
import shutil
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import product
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import timm
import torch

from benchmarks.timing import REPEAT_COUNT, time_call, time_median
from refgame_lib.agents import pretrained
from refgame_lib.agents.captioner import Captioner
from refgame_lib.agents.search import Search
from refgame_lib.agents.speakers import PAPER_SPEAKERS
from refgame_lib.agents.stepper import Stepper, create_linear
from refgame_lib.game.tasks import GameContext, GameTask
from refgame_lib.run import Run
from tests import oracle

LEARNERS = [name for name, switches in PAPER_SPEAKERS.items() if switches.get("lh")]
BASELINE_SAMPLE_SIZE = 20  # exchanges in each repeat, at least


def play_games(
    run: Run, contexts: list[GameContext], pairs: Iterable[tuple[str, str]], jobs: int = 1
) -> tuple[pd.DataFrame, Counter]:
    """Play `pairs` of experiment and speaker in `contexts`, in a copy of `run` with an empty cache.

    Returns:
        The exchanges, and each speaker's seconds in `Run.play`, which include writing the cache and the run folder.
    """
    run.models("speaker", "layman", "expert")
    pretrained._load_model.cache_clear()
    tables, seconds = [], Counter()
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(run.folder, f"{directory}/run", ignore=shutil.ignore_patterns("exchanges"))
        fresh = Run(f"{directory}/run", cache=f"{directory}/cache", jobs=jobs)
        fresh.context_stage.game_contexts = contexts
        for experiment, name in pairs:
            seconds[name] += time_call(lambda e=experiment, n=name: tables.append(fresh.play(e, n)))
    return pd.concat(tables, ignore_index=True), seconds


def measure_workers(run: Run) -> dict[str, Any]:
    """RSA LH's entity adaptation, with one worker and with two. Fixed plays first, which starts the workers."""
    pairs = [("entity", "fixed"), ("entity", "rsa_lh")]
    (rows, one), (other_rows, two) = (play_games(run, run.boards, pairs, jobs) for jobs in (1, 2))
    if not other_rows["caption"].equals(rows["caption"]):
        raise RuntimeError("one worker and two gave different captions")
    return {"worker_seconds": [one["rsa_lh"], two["rsa_lh"]], "two_worker_speedup": one["rsa_lh"] / two["rsa_lh"]}


def play_released_exchange(run: Run, resnet: Any, speaker: Captioner, optimizer: Any, row: Any) -> None:
    """Play the exchange `row` as the released loop does."""
    search, listener = Search.of(run.settings), run.model(row.listener).model
    inputs = run.model("speaker").model.prepare_inputs([run.images[image] for image in (row.target, *row.memory)])
    with torch.no_grad():
        for count in (len(inputs.features), len(inputs.features), 4):
            resnet(torch.zeros(count, 3, 224, 224))
        images = speaker.see(torch.from_numpy(inputs.features))
    with torch.backends.mkldnn.flags(enabled=row.onednn):
        oracle.search_captions(speaker, images, search.alpha, search.belief, search.beam, search.max_steps, True)
        with torch.no_grad():
            context = listener.prepare_inputs([run.images[image] for image in row.images])
            listener.captioner.compute_caption_losses([row.caption] * 4, context)
        if row.learns:
            optimizer.zero_grad()
            speaker.compute_caption_losses([row.caption], inputs.select_rows(slice(1))).mean().backward()
            optimizer.step()


def estimate_baseline(run: Run, rows: pd.DataFrame) -> tuple[pd.Series, int]:
    """Return the released loop's seconds for each of `rows`, at its better oneDNN setting; and the sample's size.

    The sample is stratified by the size of the memory, and by whether a likelihood step follows.
    """
    speaker = copy.deepcopy(run.model("speaker").model.captioner)
    optimizer = torch.optim.Adam(speaker.parameters(), 0.0)  # the same work, and the same weights for each sample
    play = partial(
        play_released_exchange, run, timm.create_model("resnet152", num_classes=0).eval(), speaker, optimizer
    )

    def time_sample(sample: pd.DataFrame, onednn: bool) -> float:
        return statistics.mean(time_call(partial(play, row)) for row in sample.assign(onednn=onednn).itertuples())

    time_sample(rows.head(1), False)  # warm up
    onednn = min((False, True), key=partial(time_sample, rows.head(1)))
    strata = rows.groupby([rows["memory"].map(len), "learns"])
    samples = [part.sample(-(-BASELINE_SAMPLE_SIZE * len(part) // len(rows)), random_state=0) for _, part in strata]
    costs = {number: time_sample(sample, onednn) for number, sample in enumerate(samples)}
    return strata.ngroup().map(costs), sum(map(len, samples))


def estimate_floor(run: Run, rows: pd.DataFrame) -> float:
    """Return the seconds of the bare recurrent products of the learning speakers in `rows`, on packed weights.

    Decoding's products are counted by playing two contexts again, and scaled to `rows`.
    """
    weight = run.model("speaker").model.captioner.lstm.weight_hh_l0.detach()
    multiply, hidden, advance, counts = create_linear(weight), weight.shape[1], Stepper.advance, Counter()

    def advance_and_count(self: Stepper, gates: np.ndarray, cell: np.ndarray) -> Any:
        counts[cell.size // hidden] += 1
        return advance(self, gates, cell)

    listeners, games = (("layman", run.listener("layman")),), list(product(LEARNERS, run.boards[:2]))
    with mock.patch.object(Stepper, "advance", advance_and_count):
        for name, context in games:
            GameTask(run.speaker(name), listeners, [context], run.settings.turns, run.settings.seed, 0)()
    costs = {n: time_median(partial(multiply, np.ones((n, hidden), np.float32)), 200) for n in {1, *counts}}
    decoding = sum(costs[n] * count for n, count in counts.items()) / (len(games) * 4 * run.settings.turns)
    symbol_count = (rows.loc[rows["learns"], "caption"].str.len() + 2).sum()
    gradient = time_median(partial(torch.mm, torch.ones(4 * hidden, 45), torch.ones(45, hidden)), 50) / 45
    return decoding * rows["speaker"].isin(LEARNERS).sum() + symbol_count * (costs[1] + gradient)


def measure_games(run: Run) -> dict[str, Any]:
    """Each repeat plays a third of the domains of `run`, and then the baseline. Ratios are the repeats' medians."""
    repeats = []
    for start in range(REPEAT_COUNT):
        domains = [domain.name for domain in run.domains[start::REPEAT_COUNT]]
        contexts = [game for game in run.boards if game.context.domain in domains]
        rows, seconds = play_games(run, contexts, product(("entity", "domain", "peer"), PAPER_SPEAKERS))
        rows["learns"] = (is_learner := rows["speaker"].isin(LEARNERS)) & rows["correct"]
        (baseline, sample_size), learning_seconds = estimate_baseline(run, rows), sum(seconds[n] for n in LEARNERS)
        totals = {"exchanges": len(rows), "games_seconds": seconds.total(), "learning_seconds": learning_seconds}
        totals |= {"baseline_exchanges": sample_size, "baseline_seconds": baseline.sum()}
        ratios = {"games_speedup": baseline.sum() / seconds.total()}
        ratios["learning_speedup"] = baseline[is_learner].sum() / learning_seconds
        ratios["learning_over_floor"] = learning_seconds / estimate_floor(run, rows)
        repeats.append(totals | ratios | {"mean_caption_letters": rows["caption"].str.len().mean()})
    table = pd.DataFrame(repeats)
    return (
        table.median().to_dict() | table[list(totals)].sum().to_dict() | {"speedups": table["games_speedup"].tolist()}
    )

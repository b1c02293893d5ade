"""The widgets' kernel side: from a change of a control to the new state. The browser's painting is not included."""

import statistics
from collections import defaultdict
from functools import partial
from typing import Any

from benchmarks.timing import time_call
from refgame_lib.run import Run
from refgame_lib.widgets.inspector import Inspector
from refgame_lib.widgets.why import Why


def measure_widgets(run: Run) -> dict[str, Any]:
    """The last context of each domain of `run`, where a learner's replay is longest."""
    inspector, seconds = Inspector(run, run.play("domain", ["fixed", "rsa_lh"])), defaultdict(list)
    why = Why(run, inspector)
    for context in {context.domain: context for context in run.contexts}.values():
        choose = partial(inspector.choose, speaker="rsa_lh", context=context.id, step=30)
        seconds["inspector_new_game"].append(time_call(choose))
        seconds["replay"].append(time_call(why.load_exchange))
        why.memory = [0, 1, 2, 3]
        seconds["live_decode"] += [time_call(partial(setattr, why, "alpha", alpha)) for alpha in (1, 5, 100)]
    return {f"{name}_seconds": {"median": statistics.median(v), "worst": max(v)} for name, v in seconds.items()}

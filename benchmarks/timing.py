import contextlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import psutil

REPEAT_COUNT = 3


def time_call(function: Callable[[], object]) -> float:
    """Return the seconds that `function` takes."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_median(function: Callable[[], object], repeat_count: int = REPEAT_COUNT) -> float:
    """Return the median seconds of `repeat_count` calls of `function`."""
    return statistics.median(time_call(function) for _ in range(repeat_count))


def time_command(*command: object, **options: Any) -> dict[str, float]:
    """Return the seconds of `command`, and the peak memory of its largest process. `options` are those of `Popen`."""
    start_time, peak = time.perf_counter(), 0
    process = psutil.Popen([*map(str, command)], stdout=sys.stderr, **options)
    while True:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, *(member.memory_info().rss for member in [process, *process.children(recursive=True)]))
        with contextlib.suppress(psutil.TimeoutExpired):
            if status := process.wait(0.25):
                raise subprocess.CalledProcessError(status, process.args)
            return {"seconds": time.perf_counter() - start_time, "peak_gb": peak / 1e9}

"""The pretraining of several models in parallel, with one progress bar."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from refgame_lib.runtime.workers import Workers, create_progress_bar
from refgame_lib.training.jobs import TrainingJob


def _train_model(job: TrainingJob) -> bytes:
    from refgame_lib.training.trainer import pretrain  # torch is slow to import

    return job.features.store.get("models.bytes", job.key, partial(pretrain, job))


def train_models(jobs: Sequence[TrainingJob], workers: Workers) -> list[bytes]:
    """Return the checkpoint of each of `jobs`. The local `workers` train those that are not cached."""
    store = jobs[0].features.store
    missing = [job for job in jobs if store.read("models.bytes", job.key) is None]
    for job in missing:
        job.features.compute_missing([*job.train["image"], *job.held_out["image"]], workers)
    # With the default `jobs`, one extra worker keeps the last job from running alone beside idle cores.
    if workers.jobs is None and 2 < len(missing) == workers.process_count + 1:
        workers = replace(workers, jobs=len(missing))
    finished = threading.Event()
    progress_thread = threading.Thread(target=_show_progress, args=(missing, finished))
    progress_thread.start()
    try:
        replace(workers, scheduler=None).map([partial(_train_model, job) for job in missing])
    finally:
        finished.set()
        progress_thread.join()
    for job in missing:
        store.get_path("epochs.safetensors", [job.key, job.config.epochs]).unlink(missing_ok=True)
    return [store.read("models.bytes", job.key) for job in jobs]


def _show_progress(jobs: Sequence[TrainingJob], finished: threading.Event) -> None:
    with create_progress_bar("pretraining, epochs" if jobs else "", sum(job.config.epochs for job in jobs)) as bar:
        is_finished = False
        while not is_finished:
            is_finished = finished.wait(1)
            losses = {job.name: job.read_losses() for job in jobs}
            latest = [f"{name} {rows[-1]['held_out']:.2f}" for name, rows in losses.items() if rows]
            if (epoch_count := sum(map(len, losses.values()))) > bar.n:
                bar.set_postfix_str("held-out loss: " + ", ".join(latest), refresh=False)
                bar.update(epoch_count - bar.n)

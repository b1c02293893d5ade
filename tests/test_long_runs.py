"""Runs that are killed, and runs on a cluster, give the exchanges of a plain one."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest

from refgame_lib.folder import RunFolder
from refgame_lib.runtime import workers
from refgame_lib.runtime.errors import InputError
from tests.conftest import TINY_SETTINGS, format_arguments, wait_until

BIN = Path(sys.executable).parent
# For each stage, the cache entries that show that it has begun.
STAGES = ["demo/*.tmp", "features/*.lock", "epochs/*.gz", "games/*.gz"]


def start_run(directory, *arguments, **options):
    settings = format_arguments(TINY_SETTINGS | {"cache": directory / "cache"})
    command = [BIN / "refgame", "run", "--out", directory / "run", "--only", "03", *settings, *arguments]
    return psutil.Popen(command, text=True, **options)


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_resume_after_sigkill_leaves_no_worker_and_gives_identical_rows(played_run, tmp_path):
    finished_files = {}
    for pattern in STAGES:
        process = start_run(tmp_path, "--jobs", "2")
        wait_until(lambda: any((tmp_path / "cache").glob(pattern)) or process.poll() is not None)  # noqa: B023
        assert process.poll() is None, f"the run ended before it could be killed at {pattern}"
        descendants = process.children(recursive=True)
        assert len(descendants) >= 3 or pattern == STAGES[0]  # the kernel and two workers
        process.kill()  # the parent alone
        process.wait()
        wait_until(lambda: not any(map(is_alive, descendants)), timeout=10)  # noqa: B023
        paths = [*tmp_path.glob("cache/features/*.gz"), *tmp_path.glob("cache/games/*.gz")]
        finished_files = {path: path.stat().st_mtime_ns for path in paths} | finished_files
    assert start_run(tmp_path, "--jobs", "2").wait() == 0
    actual = RunFolder.open(tmp_path / "run").exchanges().query("speaker != 'rsa_reset'").reset_index(drop=True)
    pd.testing.assert_frame_equal(actual, played_run.exchanges(["entity"]), check_exact=True)
    assert finished_files and finished_files == {path: path.stat().st_mtime_ns for path in finished_files}


@pytest.mark.parametrize(("action", "status"), [("os.kill(os.getppid(), 2); time.sleep(60)", 130), ("os._exit(9)", 2)])
def test_ctrl_c_and_a_dead_kernel_print_one_line_that_says_how_to_resume(action, status, tmp_path):
    cells = [nbformat.v4.new_code_cell(f"import os, time; {action}")]
    metadata = {"kernelspec": {"name": "python3", "language": "python", "display_name": ""}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), tmp_path / "12_mine.ipynb")
    command = [BIN / "refgame", "run", "--notebooks", tmp_path, "--out", tmp_path / "run"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=50)
    (line,) = result.stderr.strip().splitlines()
    assert result.returncode == status and "same command to resume" in line


def test_cluster_gives_identical_rows_with_any_number_of_workers(played_run, create_run, tmp_path, monkeypatch):
    path = tmp_path / "scheduler.json"
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", path]
    processes = [psutil.Popen([BIN / "dask", "scheduler", "--port", "0", *options])]

    def start_worker():
        processes.append(psutil.Popen([BIN / "dask", "worker", "--nthreads", "1", "--no-nanny", *options]))
        return processes[-1]

    try:
        wait_until(lambda: path.exists() and path.stat().st_size)
        address = json.loads(path.read_text())["address"]
        with monkeypatch.context() as patch, pytest.raises(InputError, match="has no workers"):
            patch.setattr(workers, "CLUSTER_TIMEOUT", 1)
            create_run(scheduler=address).input_stage.validate()
        first_worker = start_worker()
        assert workers.Workers(1, address).map([os.getpid] * 2) == [first_worker.pid] * 2
        start_worker()
        directory = shutil.copytree(played_run.folder, tmp_path / "run", ignore=shutil.ignore_patterns("exchanges"))
        run = create_run(scheduler=address, cache=tmp_path / "cache")
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(run.play, "entity", ["rsa", "rsa_lh"])
            wait_until(lambda: len(list(tmp_path.glob("cache/games/*.gz"))) > 5)
            assert not future.done()
            first_worker.kill()
            future.result(200)
    finally:
        workers.connect_cluster(address).close()
        for process in processes:
            process.kill()
            process.wait()
    expected = played_run.play("entity", ["rsa", "rsa_lh"])
    pd.testing.assert_frame_equal(RunFolder.open(directory).exchanges(), expected, check_exact=True)


def test_a_malformed_scheduler_address_is_a_clear_error(create_run):
    with pytest.raises(InputError, match="no Dask scheduler"):
        create_run(scheduler="nonsense://127.0.0.1:1").input_stage.validate()

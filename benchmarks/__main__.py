import argparse
import json
import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import commands, games, scaling, stages, widgets
from benchmarks.timing import time_command
from refgame_lib.run import Run
from refgame_lib.runtime.device import configure_process

RESULTS_PATH = Path("runs/benchmark.json")
# The paper's architecture, size and search, which are what the released loop can play. Training is short.
PAPER_MODELS = {"hidden": 512, "embedding": 256, "word_encoder": False, "min_length": 10, "block_repeats": False}
PAPER_MODELS |= {"standardise": True, "word_loss": 25, "feature_dropout": 0.5, "alpha": 10, "epochs": 1, "seeds": 1}


def measure_full_size() -> dict:
    with tempfile.TemporaryDirectory() as directory:
        time_command(sys.executable, "-m", "benchmarks.full_size", "write", directory)
        return {"full_size": time_command(sys.executable, "-m", "benchmarks.full_size", "start", directory)}


def main() -> None:
    def create_run(**overrides: object) -> Run:
        return Run(profile="coco-small", data=options.data, **overrides)

    default_parts = {
        "games": lambda: games.measure_games(create_run(**PAPER_MODELS)),
        "workers": lambda: games.measure_workers(create_run(**PAPER_MODELS)),
        "features": lambda: stages.measure_features(create_run(seeds=1)),
        "pretraining": lambda: stages.measure_pretraining(create_run(seeds=1)),
        "widgets": lambda: widgets.measure_widgets(create_run(seeds=1)),
    }
    long_parts = {
        "demo": lambda: commands.measure_pipeline("demo", []),
        "coco-small": lambda: commands.measure_pipeline("coco_small", ["--data", str(create_run().dataset.root)]),
        "scaling": scaling.measure_scaling,
        "full-size": measure_full_size,
    }
    parser = argparse.ArgumentParser(description=f"Adds its results to {RESULTS_PATH}.")
    parser.add_argument("parts", nargs="*", help=f"by default {', '.join(default_parts)}; also {', '.join(long_parts)}")
    parser.add_argument("--data", help="real photos in COCO format; by default those of coco-small are fetched")
    options, parts = parser.parse_args(), default_parts | long_parts
    if unknown_names := set(options.parts) - parts.keys():
        parser.error(f"no part {', '.join(unknown_names)}")
    configure_process()
    for name in options.parts or default_parts:
        results = parts[name]() | {"machine": f"{platform.platform()}, {os.cpu_count()} cores"}
        print(json.dumps(results, indent=1), flush=True)
        earlier_results = json.loads(RESULTS_PATH.read_text()) if RESULTS_PATH.exists() else {}
        RESULTS_PATH.parent.mkdir(exist_ok=True)
        RESULTS_PATH.write_text(json.dumps(earlier_results | results, indent=1))


if __name__ == "__main__":
    main()

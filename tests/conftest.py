import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from refgame_lib.agents import checkpoint
from refgame_lib.agents.captioner import Captioner
from refgame_lib.agents.pretrained import Pretrained
from refgame_lib.agents.protocol import Image
from refgame_lib.agents.vocabulary import CHARACTERS
from refgame_lib.data import demo
from refgame_lib.run import Run

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests/fixtures"
SHARED_DIRECTORY = ROOT.parent / "shared"
MARKUP_TEXT = "<b>50% & more</b> $\\x$ =1+1"
TINY_SETTINGS = {
    "demo_images": 400,
    "image_size": 64,
    "top_pairs": 8,
    "embedding": 24,
    "hidden": 48,
    "epochs": 4,
    "batch_size": 32,
    "contexts_per_domain": 2,
    "turns": 4,
    "seeds": 2,
    "alphas": "0,10",
    "emergent_runs": 3,
    "emergent_episodes": 400,
}

torch.set_num_threads(1)


def format_arguments(settings):
    return [word for name, value in settings.items() for word in ("-p", name, str(value))]


def skip_unless_exists(path):
    return pytest.mark.skipif(not Path(path).exists(), reason=f"needs {path}")


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """One store for the whole session, shared by pytest's workers as it is by a user's runs."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "cache"


@pytest.fixture
def create_run(cache, tmp_path):
    """Creates a tiny demo run in a folder of this test's own."""

    def create(out="run", **overrides):
        return Run(**TINY_SETTINGS | {"cache": cache, "out": tmp_path / out, "jobs": 1} | overrides)

    return create


@pytest.fixture(scope="session")
def played_run(cache, tmp_path_factory):
    """A tiny run with the paper's three experiments played."""
    run = Run(**TINY_SETTINGS, cache=cache, out=tmp_path_factory.mktemp("played"), jobs=1)
    for experiment in ("entity", "domain", "peer"):
        run.play(experiment)
    return run


def create_random_captioner(seed, vocabulary=CHARACTERS, image_input="every_step"):
    """Weights large enough that images matter and captions end."""
    torch.manual_seed(seed)
    captioner = Captioner(vocabulary, 6, 8, 12, image_input).eval()
    with torch.no_grad():
        for weights in (*captioner.lstm.parameters(), *captioner.out.parameters()):
            weights *= 4
        captioner.out.bias[2:4] += 1
    return captioner


@pytest.fixture
def create_pretrained(tmp_path):
    def save(seed=0, vocabulary=CHARACTERS):
        path = tmp_path / f"{seed}-{len(vocabulary)}.safetensors"
        path.write_bytes(checkpoint.encode_checkpoint(create_random_captioner(seed, vocabulary), []))
        return Pretrained.from_path(path)

    return save


@pytest.fixture
def images():
    return [Image.from_features(n, row) for n, row in enumerate(np.random.default_rng(0).normal(size=(4, 6)) * 3)]


def wait_until(condition, timeout=120):
    """A deadline against hanging, not a measure of speed."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"condition not met within {timeout} s"
        time.sleep(0.02)


@pytest.fixture
def shell():
    """An IPython shell in this process. It runs cells as a kernel does, without a kernel's start-up time."""
    main_module = sys.modules["__main__"]
    yield InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    InteractiveShell.clear_instance()
    sys.modules["__main__"] = main_module


def read_tree(directory):
    """Return the bytes of each visible file under `directory`, by relative path."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()
    }


def write_recorded_games(directory):
    """Write two made-up games about the demo's scenes 1 to 4 and 5 to 8, in the layout of the recorded ones."""
    for number in range(2):
        demo.write_world(game := directory / f"game_{number}", ids := range(4 * number + 1, 4 * number + 5))
        lines = ["trialNum,repNum,targetImg,context_id,msg,correct"]
        for trial, image in enumerate([*ids, *ids]):
            name = f"COCO_val2014_{image:012}.jpg"
            shutil.copy(game / f"images/{image:06}.png", game / name)
            lines.append(f"{trial},{trial // 4},{name},{number},{image if trial else 'NA'},True")
        (game / f"trials_for_{number}.csv").write_text("\n".join(lines))

"""Rules of the design that import-linter cannot check: side effects of imports, dependencies, and cache keys."""

import ast
import re
import subprocess
import sys
import tomllib
from dataclasses import dataclass, field, replace
from importlib.metadata import packages_distributions

import pandas as pd
import pytest

from refgame_lib.runtime import sources
from refgame_lib.store import compute_key
from tests.conftest import ROOT

IMPORT_ALL = """
import importlib, pkgutil, sys, warnings
from refgame_lib import Listener, Run, Speaker, load_runs
assert "torch" not in sys.modules
import ipywidgets, matplotlib.pyplot, nbclient, nltk, papermill, refgame_lib, scipy.stats, seaborn, timm, torch, typer
get_state = lambda: [dict(matplotlib.rcParams), list(warnings.filters), torch.get_num_threads()]
before = get_state()
for module in pkgutil.walk_packages(refgame_lib.__path__, "refgame_lib."):
    importlib.import_module(module.name)
assert get_state() == before
"""


def test_importing_changes_no_global_state_and_the_facade_loads_no_torch():
    result = subprocess.run([sys.executable, "-c", IMPORT_ALL], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_declared_dependencies_are_the_imported_ones():
    nodes = [node for path in ROOT.glob("refgame_lib/**/*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    packages = {module.split(".")[0] for module in modules} - sys.stdlib_module_names - {"refgame_lib"}
    distributions = packages_distributions()
    imported = {distributions.get(package, [package])[0].lower().replace("_", "-") for package in packages}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {re.match(r"[\w-]+", requirement)[0] for requirement in project["dependencies"]}
    assert imported - declared == {"distributed", "transformers"}  # extras
    assert declared - imported == {"ipykernel", "jupyterlab", "tabulate"}  # run as programs, or imported by pandas


@pytest.mark.parametrize(
    ("edited_file", "source", "is_equal"),
    [
        ("a.py", 'from refgame_lib import b\ndef f( x ):\n    """New."""\n    return x + 1  # why', True),
        ("a.py", "from refgame_lib import b\ndef f(x): return x + 2", False),
        ("a.py", "from refgame_lib import b\ndef f(x): return x + 1.0", False),
        ("c.py", "LIMIT = 2", False),
        ("unused.py", "LIMIT = 2", True),
    ],
)
def test_source_digest_follows_imports_and_ignores_prose(edited_file, source, is_equal, tmp_path, monkeypatch):
    files = {"a.py": "from refgame_lib import b\ndef f(x): return x + 1", "c.py": "LIMIT = 1", "unused.py": ""}
    files["b.py"] = "def g():\n    from refgame_lib.c import LIMIT"
    digests = []
    for directory, contents in ((tmp_path / "old", files), (tmp_path / "new", files | {edited_file: source})):
        directory.mkdir()
        for name, text in contents.items():
            (directory / name).write_text(text)
        monkeypatch.setattr(sources, "PACKAGE_DIRECTORY", directory)
        digests.append(sources.compute_source_digest([directory / "a.py"]))
    assert (digests[0] == digests[1]) == is_equal


def test_source_digest_is_the_same_on_every_python(tmp_path):
    """The expected value was computed on Python 3.11, 3.12, 3.13 and 3.14."""
    (path := tmp_path / "a.py").write_text(
        'class A:\n    def f(self, x=None): return f"{x!r:>{4}} é {x:.2f}", [], lambda: 0'
    )
    assert sources.compute_source_digest([path]) == "e11f21912246a1a8b4054bcf"


@dataclass(frozen=True)
class ExampleJob:
    table: pd.DataFrame
    rate: float
    path: str = field(compare=False)


def test_key_covers_each_compared_field_and_no_other():
    job = ExampleJob(pd.DataFrame({"caption": ["a"] * 500}), 0.1, "here")
    edited_table = job.table.copy()
    edited_table.iloc[250] = "b"  # a row that `repr` omits
    jobs = [job, replace(job, path="there"), replace(job, rate=0.2), replace(job, table=edited_table)]
    assert [compute_key(other) == compute_key(job) for other in jobs] == [True, True, False, False]

"""Build the static site in the directory given as the argument, from committed files alone. A warning is an error."""

import gzip
import json
import shutil
import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import build_main

from refgame_lib.analysis.report import TEMPLATES

ROOT = Path(__file__).parents[1]
SITE_DIRECTORY = ROOT / "docs/site"


def assemble_sources(directory: Path) -> None:
    """Copy the pages into `directory` in the checkout's layout, so that their relative links hold on the site."""
    shutil.copytree(SITE_DIRECTORY, directory, ignore=shutil.ignore_patterns("contents.md"))
    for name in ("docs", "notebooks", "figures"):
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("site", ".*"))
    for name in ("CHANGELOG.md", "CITATION.cff", "LICENSE"):
        shutil.copy(ROOT / name, directory)
    (directory / "index.md").write_bytes(
        (ROOT / "README.md").read_bytes() + (SITE_DIRECTORY / "contents.md").read_bytes()
    )
    state = json.loads(gzip.decompress((SITE_DIRECTORY / "games.json.gz").read_bytes()))
    (directory / "inspector.html").write_text(TEMPLATES.get_template("inspector.html").render(state=state), "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        assemble_sources(sources := Path(temp_directory, "sources"))
        # MyST-NB writes intermediate files beside the output, so that is temporary too.
        options = ["--quiet", "--fail-on-warning", "--doctree-dir", f"{temp_directory}/doctrees"]
        if status := build_main([*options, str(sources), f"{temp_directory}/html"]):
            sys.exit(status)
        shutil.copytree(f"{temp_directory}/html", sys.argv[1], dirs_exist_ok=True)

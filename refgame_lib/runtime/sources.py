"""Digests of source code that ignore comments, docstrings, layout and the Python version."""

import ast
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from refgame_lib.runtime.digests import compute_digest

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# These modules schedule, store and report work. An edit to one cannot change a result.
INFRASTRUCTURE = ("store.py", "settings.py", "runtime/workers.py", "runtime/errors.py", "runtime/locks.py")


def find_resource(name: str) -> Path:
    """Return the path `name`, such as "notebooks": inside an installed package, or beside it in a checkout."""
    return path if (path := PACKAGE_DIRECTORY / name).exists() else PACKAGE_DIRECTORY.parent / name


def compute_source_digest(paths: Iterable[Path]) -> str:
    """Return a digest of the modules at `paths`, and of each library module that they import at any depth."""
    digests, pending = {}, list(paths)
    while pending:
        if (path := pending.pop()) not in digests:
            digests[path], imported_paths = _parse_module(path)
            pending += imported_paths
    return compute_digest(sorted(digests.values()))


@cache
def _parse_module(path: Path) -> tuple[str, list[Path]]:
    """Return the digest of one module, and the paths of the library modules that it imports."""
    tree = ast.parse(path.read_bytes())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    names = [f"{node.module}{suffix}" for node in imports for suffix in ("", *(f".{a.name}" for a in node.names))]
    files = [name.replace(".", "/").removeprefix("refgame_lib/") + ".py" for name in names if "refgame_lib." in name]
    paths = [PACKAGE_DIRECTORY / file for file in files if file not in INFRASTRUCTURE]
    return compute_digest(_serialize_node(tree)), [path for path in paths if path.is_file()]


def _serialize_node(node: object) -> object:
    """Return a syntax tree as JSON values. Newer Pythons add empty fields, so empty fields are omitted."""
    if isinstance(node, list):
        is_docstring = [isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant) for item in node]
        return [_serialize_node(item) for item, skipped in zip(node, is_docstring, strict=True) if not skipped]
    if isinstance(node, ast.AST):
        fields = {name: _serialize_node(value) for name, value in ast.iter_fields(node) if value is not None}
        return [type(node).__name__, {name: value for name, value in fields.items() if value != []}]
    return ascii(node)

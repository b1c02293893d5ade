"""Errors and warnings for users, and helpers that format their messages."""

import difflib
import logging
from collections.abc import Iterable

logger = logging.getLogger("refgame")


class InputError(ValueError):
    """An error that the user can correct. The command line prints it without a traceback."""


def format_suggestion(name: object, valid_names: Iterable[str]) -> str:
    """Return the end of an error message that suggests the member of `valid_names` closest to `name`."""
    matches = difflib.get_close_matches(str(name), list(valid_names), 1, 0)
    return "".join(f"; did you mean {match!r}?" for match in matches)


def format_list(items: Iterable[object], max_count: int = 20) -> str:
    """Join the first `max_count` of `items` with commas, and count the rest."""
    names = [str(item) for item in items]
    return ", ".join(names[:max_count]) + (f" and {len(names) - max_count} more" if len(names) > max_count else "")


def validate_name(kind: str, name: object, valid_names: Iterable[str]) -> None:
    """Raise an `InputError` unless `name` is in `valid_names`. `kind`, such as "model", labels it in the message."""
    if name not in (valid_names := list(valid_names)):
        raise InputError(f"no {kind} {name!r}{format_suggestion(name, valid_names)}")


def validate_format_version(path: object, version: int, max_version: int) -> None:
    """Raise an `InputError` if the file at `path` has a format `version` above `max_version`."""
    if version > max_version:
        raise InputError(f"{path} has format {version}, and this refgame reads up to {max_version}; upgrade refgame")

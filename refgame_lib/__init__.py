"""A companion to Greco et al. 2023, "She adapts to her student". Start from `Run`."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `refgame --help` does not wait for pandas.
_EXPORTS = {
    "Run": "run",
    "Speaker": "agents.protocol",
    "Listener": "agents.protocol",
    "FullContextSpeaker": "agents.protocol",
    "replicate": "replication",
    "load_runs": "folder",
    "InputError": "runtime.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)

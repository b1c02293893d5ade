"""Fresh copies of agents, so that no game can affect another."""

import copy
from typing import TypeVar

from refgame_lib.agents.protocol import Agent
from refgame_lib.runtime.errors import InputError

A = TypeVar("A", bound=Agent)


def copy_agent(agent: A) -> A:
    """Return a deep copy of `agent` that shares only its `shared_attributes`."""
    shared = {id(value): value for name, value in vars(agent).items() if name in agent.shared_attributes}
    try:
        return copy.deepcopy(agent, dict(shared))
    except Exception as error:  # any object can refuse in its own way
        names = [name for name, value in vars(agent).items() if not _can_copy(value, shared)]
        raise InputError(
            f"each game needs a fresh copy of {type(agent).__name__}, but its attributes {names} cannot be copied "
            f"({error}). If games do not change them, declare `shared_attributes = {tuple(names)}` in the class."
        ) from error


def _can_copy(value: object, shared: dict) -> bool:
    try:
        copy.deepcopy(value, dict(shared))
    except Exception:
        return False
    return True

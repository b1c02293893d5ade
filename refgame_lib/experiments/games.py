"""The game stage: each speaker with each listener, as rows. Library agents' stored games are never played again."""

import inspect
import os
from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any

import cloudpickle
import pandas as pd

from refgame_lib.agents.protocol import Listener, Speaker
from refgame_lib.experiments.models import ModelStage
from refgame_lib.experiments.registry import AGENTS, EXPERIMENTS, create_agent, validate_agents
from refgame_lib.folder.exchange_files import create_table, encode_exchanges, format_file_name, read_exchange_files
from refgame_lib.game.tasks import GameTask, create_rows, group_contexts, play_user_tasks
from refgame_lib.runtime.digests import compute_digest
from refgame_lib.runtime.errors import logger, validate_name
from refgame_lib.runtime.workers import Workers
from refgame_lib.settings import Settings, create_settings

SPEAKING_SETTINGS = ("alpha", "belief", "beam", "max_steps", "min_length", "block_repeats", "likelihood_rate")


class GameStage:
    """The games between agents that are built from `models`."""

    def __init__(self, models: ModelStage) -> None:
        self.models, self.folder, self.settings = models, models.folder, models.folder.settings

    def play(self, experiment: str, speakers: Any, listeners: Any) -> pd.DataFrame:
        """Return the rows of `experiment` for each of `speakers` with each of `listeners`; see `Run.play`."""
        validate_name("experiment", experiment, EXPERIMENTS)
        speakers = validate_agents(speakers, Speaker)
        listeners = validate_agents(listeners or EXPERIMENTS[experiment].default_listeners, Listener)
        groups = [listeners] if EXPERIMENTS[experiment].listeners_alternate else [dict([i]) for i in listeners.items()]
        # One call, so that the missing models train in parallel.
        self.models.get_models(*(m for name in (*speakers, *listeners) if name in AGENTS for m in AGENTS[name].models))
        paths = []
        for group, (name, speaker) in product(groups, speakers.items()):
            paths.append(path := self.folder.folder / "exchanges" / format_file_name(experiment, name, *group))
            user_agents = {n: agent for n, agent in {name: speaker, **group}.items() if agent is not None}
            if user_agents or not path.exists():
                data = encode_exchanges(self._play_games(experiment, name, speaker, group, self.settings))
                if path.exists() and (previous := path.read_bytes()) != data:  # the library cannot recompute these
                    self.folder.write(f"replaced/{path.stem}-{compute_digest(previous)[:8]}.parquet", previous)
                self.folder.write(f"exchanges/{path.name}", data)
                self.folder.update_record(agents={n: _describe_class(type(a)) for n, a in user_agents.items()})
        return pd.concat([table for path in paths for table in read_exchange_files([path])], ignore_index=True)

    def play_variation(self, speaker: str, listener: str, overrides: Mapping[str, Any]) -> pd.DataFrame:
        """Return the rows of `speaker` with `listener` under the setting `overrides`; see `Run.variation`."""
        for name in overrides:
            validate_name("speaking setting", name, SPEAKING_SETTINGS)
        settings = create_settings(**self.settings.model_dump() | {**overrides, "seeds": 1})
        return self._play_games("entity", speaker, None, {listener: None}, settings)

    def _play_games(
        self, experiment: str, name: str, speaker: Any, listeners: Mapping[str, Any], settings: Settings
    ) -> pd.DataFrame:
        """Play the speaker `name` with `listeners`. An agent that is None is the library's."""
        is_cacheable = all(agent is None for agent in (speaker, *listeners.values()))
        speaker = speaker or create_agent(name, Speaker, self.models, settings)
        group = tuple(
            (n, agent or create_agent(n, Listener, self.models, self.settings)) for n, agent in listeners.items()
        )
        tasks = [
            GameTask(speaker, group, contexts, settings.turns, settings.seed, order)
            for contexts in group_contexts(self.models.contexts.game_contexts, EXPERIMENTS[experiment].by_domain)
            for order in range(settings.seeds)
        ]
        workers, label = self.models.inputs.workers, f"{experiment}, {name} to {' and '.join(listeners)}"
        results = (
            self.folder.store.get_all("games.json", tasks, workers, label)
            if is_cacheable
            else _play_on_workers(tasks, workers, label)
        )
        rows = []
        for task, games in zip(tasks, results, strict=True):
            for game, exchanges in zip(task.contexts, games, strict=True):
                rows += create_rows(game, exchanges, {"experiment": experiment, "speaker": name, "seed": task.order})
        return create_table(rows)


def _play_on_workers(tasks: list[GameTask], workers: Workers, label: str) -> list:
    """Play a user's agents. Each worker receives them once, with its whole share of `tasks`."""
    count = min(workers.count_workers(), len(tasks))
    if count > 1 or workers.scheduler:
        try:
            with open(os.devnull, "wb") as file:
                cloudpickle.dump(tasks[0], file)
        except Exception as error:  # any object can refuse in its own way
            logger.warning(f"{label}: an agent cannot be sent to workers ({error}), so it plays in this process.")
        else:
            parts = workers.map([partial(play_user_tasks, tasks[start::count]) for start in range(count)], label)
            return [parts[index % count][index // count] for index in range(len(tasks))]
    return play_user_tasks(tasks, label)


def _describe_class(agent_class: Any) -> dict[str, Any]:
    """Return a class's name, and a digest of its methods' source. `inspect` finds no notebook class's own source."""
    sources = []
    for _, method in inspect.getmembers(agent_class, inspect.isfunction):
        try:
            sources.append(inspect.getsource(method))
        except OSError:  # defined by `exec`, or at an interactive prompt
            sources.append(
                repr((method.__code__.co_code, [c for c in method.__code__.co_consts if not inspect.iscode(c)]))
            )
    description = {"class": agent_class.__qualname__, "source_digest": compute_digest(sources)}
    return description | {"uses_judge_model": agent_class.uses_judge_model}

"""The replay of people's recorded games to a listener."""

from pathlib import Path

import pandas as pd

from refgame_lib.agents.protocol import Image, Listener, Outcome
from refgame_lib.data.recorded_games import RecordedGame, fetch_recorded_games, parse_coco_id, read_recorded_games
from refgame_lib.data.siglip import Siglip
from refgame_lib.experiments.models import ModelStage
from refgame_lib.experiments.registry import AGENTS, Agents, create_agent, validate_agents
from refgame_lib.game.copying import copy_agent
from refgame_lib.game.loop import ask_listener, select_argmax, start_game
from refgame_lib.runtime.errors import InputError, logger
from refgame_lib.runtime.locks import hold_lock
from refgame_lib.runtime.seeds import create_rng

TABLE_NAME = "tables/recorded_games.parquet"
COLUMNS = ["listener", "game", "repetition", "target", "choice", "tuning"]


def load_games(models: ModelStage) -> list[RecordedGame]:
    """Return the games that the settings of `models` name, or else the published ones."""
    settings = models.folder.settings
    return read_recorded_games(Path(settings.recorded_games or fetch_recorded_games(settings.downloads)))


def replay_recorded_games(models: ModelStage, listeners: Agents) -> pd.DataFrame:
    """Return the choices of `listeners` of `models` in the recorded games; see `Run.replay_recorded_games`."""
    agents, folder, games = validate_agents(listeners, Listener), models.folder, load_games(models)
    paths = {path.name: path for game in games for path in game.image_paths}
    images = dict(zip(paths, models.inputs.load_images(list(paths.values())), strict=True))
    trained_names = _find_trained_images(models, paths)
    if "adaptive" in agents:  # all at once, so that the workers share the embedding
        items = [message for game in games for message in game.trials["message"]] + [i.pixels for i in images.values()]
        Siglip(folder.store, folder.settings.device).embed(items, models.inputs.workers)
    rows = []
    for name, agent in agents.items():
        # A user's listener may hold any of the run's models.
        is_pretrained = agent is not None or bool(AGENTS[name].models)
        usable = [g for g in games if not (is_pretrained and trained_names & {path.name for path in g.image_paths})]
        if len(usable) < len(games):
            logger.warning(
                f"{name!r} skips {len(games) - len(usable)} games, whose photos are in this run's pretraining."
            )
        listener = agent or create_agent(name, Listener, models, folder.settings)
        rows += [row for game in usable for row in _replay_game(name, copy_agent(listener), game, images)]
    if not rows:
        raise InputError("every recorded game has a photo in this run's pretraining; list those in `exclude_images`")
    table = pd.DataFrame(rows, columns=COLUMNS)
    with hold_lock(folder.folder / ".recorded.lock"):
        stored = folder.read(TABLE_NAME)
        others = None if stored is None else stored[~stored["listener"].isin(list(agents))]
        folder.write(TABLE_NAME, pd.concat([others, table]).to_parquet(index=False))
    return table


def _find_trained_images(models: ModelStage, paths: dict[str, Path]) -> set[str]:
    """Return the names in `paths` of the photos that the run pretrains on, by COCO id or by file name."""
    train_ids = models.contexts.partitions["expert"].train
    if models.folder.settings.is_demo_world:
        return set()
    files = models.inputs.dataset.images.loc[train_ids, "file"].tolist()
    keys = {parse_coco_id(file) or Path(file).name for file in files} | set(train_ids)
    return {name for name in paths if (parse_coco_id(name) or name) in keys}


def _replay_game(name: str, listener: Listener, game: RecordedGame, images: dict[str, Image]) -> list[dict]:
    names, rng, rows = [path.name for path in game.image_paths], create_rng("recorded", game.name), []
    context = [images[file_name] for file_name in names]
    listener.start_domain()
    start_game(listener, context, ("recorded", game.name), 1)
    for trial in game.trials.itertuples():
        index = select_argmax(ask_listener(listener, trial.message, context, rng), rng)
        listener.observe(Outcome(name, images[trial.target], trial.message, context[index]))
        row = {"listener": name, "game": game.name, "repetition": trial.repetition, "tuning": game.is_tuning}
        rows.append(row | {"target": trial.target, "choice": names[index]})
    return rows

"""The library's experiments and agents by name, and how each agent is built from a run's models."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from refgame_lib.agents.listener import PaperListener
from refgame_lib.agents.protocol import Listener, Speaker
from refgame_lib.agents.search import Search
from refgame_lib.agents.speakers import PAPER_SPEAKERS, PaperSpeaker
from refgame_lib.beyond.adaptive import AdaptiveListener
from refgame_lib.beyond.anchored import AnchoredSpeaker
from refgame_lib.beyond.controls import (
    FullContextRsaSpeaker,
    HumanSpeaker,
    RandomWordsSpeaker,
    RetrySpeaker,
    SamplingListener,
)
from refgame_lib.beyond.learning import LearningListener
from refgame_lib.beyond.modelling import ModellingSpeaker
from refgame_lib.data.siglip import Siglip
from refgame_lib.experiments.models import ModelStage
from refgame_lib.runtime.errors import InputError, validate_name
from refgame_lib.settings import Settings


class Experiment(NamedTuple):
    default_listeners: tuple[str, ...]
    by_domain: bool = False  # agents keep their state from one context of a domain to the next
    listeners_alternate: bool = False  # the listeners take the turns of each game in rotation


EXPERIMENTS = {
    "entity": Experiment(("layman",)),
    "domain": Experiment(("layman",), by_domain=True),
    "peer": Experiment(("expert",)),
    "two_laymen": Experiment(("layman", "other_layman"), by_domain=True, listeners_alternate=True),
}


class AgentSpec(NamedTuple):
    models: tuple[str, ...]  # the pretrained models that the agent receives, and no others
    create: Callable[..., Any]  # takes the model stage, the settings, and those models


def _specify_speaker(speaker_class: type[PaperSpeaker] = PaperSpeaker, **switches: bool) -> AgentSpec:
    return AgentSpec(
        ("speaker",), lambda _, s, model: speaker_class(model, Search.of(s), s.likelihood_rate, **switches)
    )


def _create_human(stage: ModelStage, settings: Settings) -> Speaker:
    groups = stage.contexts.captions.groupby("image")["caption"]
    return HumanSpeaker({str(image): captions.tolist() for image, captions in groups})


def _create_random_words(stage: ModelStage, settings: Settings) -> Speaker:
    _ = stage.contexts.partitions  # writes the table of words
    words = stage.folder.read_table("words")
    return RandomWordsSpeaker(tuple(sorted(words["word"][: max(1, (words["count"] >= settings.min_count).sum())])))


def _create_verbose(stage: ModelStage, settings: Settings, model: Any) -> Speaker:
    steps = settings.max_steps
    min_length = Search.of(settings).min_length - 10 + steps * 3 // 4
    return PaperSpeaker(
        model, replace(Search.of(settings), min_length=min_length, max_steps=min_length + steps * 3 // 4)
    )


def _create_word_speaker(stage: ModelStage, settings: Settings, model: Any, rsa: bool = False) -> Speaker:
    return PaperSpeaker(model, Search.of(settings).convert_to_words(), rsa=rsa)


def _create_modelling(stage: ModelStage, settings: Settings, model: Any, swapped: bool = False) -> Speaker:
    swap_after = max(settings.turns - 2, 0) if swapped else None  # each of two listeners has one turn left
    return ModellingSpeaker(model if settings.word_encoder else stage.get_models("retriever")[0], swap_after)


def _create_anchored(stage: ModelStage, settings: Settings, model: Any) -> Speaker:
    search, rate = Search.of(settings), settings.likelihood_rate
    return AnchoredSpeaker(model, search, rate, rsa=True, lh=True, index=stage.training_index)


SPEAKERS = {name: _specify_speaker(**switches) for name, switches in PAPER_SPEAKERS.items()}
REFERENCE_SPEAKERS = {
    "human": AgentSpec((), _create_human),
    "random_words": AgentSpec((), _create_random_words),
    "retry": _specify_speaker(RetrySpeaker),
    "rsa_retry": _specify_speaker(RetrySpeaker, rsa=True),
    "rsa_reset": _specify_speaker(rsa=True, reset=True),
    "full_context": _specify_speaker(FullContextRsaSpeaker),
}
SPEAKERS |= REFERENCE_SPEAKERS | {
    "verbose": AgentSpec(("speaker",), _create_verbose),
    "word_fixed": AgentSpec(("own_listener",), _create_word_speaker),
    "word_rsa": AgentSpec(("own_listener",), partial(_create_word_speaker, rsa=True)),
    "modelling": AgentSpec(("speaker",), _create_modelling),
    "modelling_swapped": AgentSpec(("speaker",), partial(_create_modelling, swapped=True)),
    "rsa_lh_anchored": AgentSpec(("speaker",), _create_anchored),
}
LISTENERS = {
    n: AgentSpec((n,), lambda _, __, model: PaperListener(model)) for n in ("layman", "expert", "other_layman")
}
LISTENERS["learning"] = AgentSpec(("layman",), lambda _, s, model: LearningListener(model, s.likelihood_rate))
LISTENERS["sampling_layman"] = AgentSpec(("layman",), lambda _, __, model: SamplingListener(model))
LISTENERS["adaptive"] = AgentSpec((), lambda stage, s: AdaptiveListener(Siglip(stage.folder.store, s.device)))
AGENTS = SPEAKERS | LISTENERS
Agents = str | Mapping[str, Any] | Iterable[str | Mapping[str, Any]]  # library agents' names, and {name: your own}


def create_agent(name: str, role: type, stage: ModelStage, settings: Settings) -> Any:
    """Return the library's agent `name`, a `Speaker` or `Listener` by `role`, from `stage`'s models and `settings`."""
    validate_agents(name, role)
    return AGENTS[name].create(stage, settings, *stage.get_models(*AGENTS[name].models))


def validate_agents(agents: Agents, role: type) -> dict[str, Any]:
    """Return `agents` by name, with None for each of the library's. `role` is `Speaker` or `Listener`."""
    role_name = role.__name__.lower()
    by_name: dict[str, Any] = {}
    for item in agents if isinstance(agents, Iterable) and not isinstance(agents, str | Mapping) else [agents]:
        if not isinstance(item, str | Mapping):
            raise InputError(f'give your own {role_name} a name: {{"mine": {type(item).__name__}(...)}}')
        by_name |= {item: None} if isinstance(item, str) else dict(item)
    for name, agent in by_name.items():
        if agent is None:
            validate_name(role_name, name, LISTENERS if role is Listener else SPEAKERS)
        elif name in AGENTS:
            raise InputError(f"{name!r} names one of the library's agents; give yours another name")
        elif not isinstance(agent, role):
            raise InputError(f"{name!r} must be an instance of a subclass of {role.__name__}, not {agent!r}")
    return by_name

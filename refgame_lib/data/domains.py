"""The domains of a data set, and the category of each that the Layman does not know."""

import re
from dataclasses import dataclass

from refgame_lib.data import demo
from refgame_lib.data.coco import Dataset
from refgame_lib.data.names import compute_name_key, normalize_name
from refgame_lib.runtime.errors import InputError, format_list, format_suggestion, logger
from refgame_lib.runtime.seeds import create_rng

COCO_UNKNOWN: tuple[str, ...] = ("laptop", "microwave", "bowl", "umbrella", "cow", "tennis racket", "broccoli")
COCO_UNKNOWN += ("clock", "potted plant", "airplane", "stop sign")
DOMAINS_HINT = 'give them as a setting, such as -p domains "animal: cow, cat; food: pizza, cake"'


@dataclass(frozen=True)
class Domain:
    name: str
    unknown: str
    known: tuple[str, ...]


@dataclass(frozen=True)
class DomainConfig:
    """Each field is the setting of the same name."""

    unknown: tuple[str, ...]
    domains: str
    salience: float
    seed: int


def choose_domains(dataset: Dataset, config: DomainConfig) -> list[Domain]:
    """Return the domains of `dataset` that `config` selects, sorted by name."""
    groups = _group_categories(dataset, config.domains)
    domain_of = {category: domain for domain, categories in groups.items() for category in categories}
    unknown = [_validate_category(dataset, name) for name in config.unknown]
    for default_names in (COCO_UNKNOWN, demo.UNKNOWN):
        matches = [name for name in domain_of if compute_name_key(name) in map(compute_name_key, default_names)]
        if (
            not unknown
            and len(matches) == len(default_names)
            and sorted(map(domain_of.__getitem__, matches)) == sorted(groups)
        ):
            unknown = matches
    if not unknown:
        objects = dataset.objects
        playable = objects[(objects["area_fraction"] >= config.salience) & objects["image"].map(dataset.images["play"])]
        salient = playable["category"].value_counts()
        for domain, categories in groups.items():
            options = [name for name in categories if salient.get(name, 0) >= 2] or categories
            unknown.append(options[create_rng(config.seed, "unknown", domain).integers(len(options))])
        logger.warning(
            f"Unknown to the Layman, drawn with seed {config.seed} (set `unknown` to choose): {', '.join(unknown)}"
        )
    chosen: dict[str, str] = {}
    for name in unknown:
        if name not in domain_of:
            raise InputError(f"unknown: {name!r} is in no domain of two or more categories; {DOMAINS_HINT}")
        if chosen.setdefault(domain_of[name], name) != name:
            raise InputError(
                f"unknown: {chosen[domain_of[name]]!r} and {name!r} are both in {domain_of[name]!r}; keep one"
            )
    return [
        Domain(domain, name, tuple(other for other in groups[domain] if other != name))
        for domain, name in sorted(chosen.items())
    ]


def _group_categories(dataset: Dataset, specification: str) -> dict[str, list[str]]:
    """The categories of each domain that has at least two."""
    groups = {str(domain): list(rows["category"]) for domain, rows in dataset.categories.groupby("domain") if domain}
    if specification:
        groups = {}
        for part in filter(str.strip, specification.split(";")):
            if not (match := re.fullmatch(r"\s*(\S.*?)\s*[:=](.*)", part)):
                raise InputError(f"domains: cannot read {part!r}; {DOMAINS_HINT}")
            names = {_validate_category(dataset, name) for name in match[2].split(",") if name.strip()}
            if duplicates := names & {name for other in groups.values() for name in other}:
                raise InputError(f"domains: {format_list(sorted(duplicates))} is in two domains; keep it in one")
            groups[match[1]] = sorted(names | set(groups.get(match[1], [])))
    groups = {domain: names for domain, names in groups.items() if len(names) >= 2}
    if not groups:
        raise InputError(
            f"{dataset.instances} has no super-category with two or more categories, so no domains; {DOMAINS_HINT}"
        )
    return groups


def _validate_category(dataset: Dataset, name: str) -> str:
    names = list(dataset.categories["category"])
    if (name := normalize_name(name)) in names:
        return name
    if ":" in name:
        raise InputError(f"domains: a semicolon is missing in {name!r}; {DOMAINS_HINT}")
    if len(matches := [other for other in names if compute_name_key(other) == compute_name_key(name)]) != 1:
        raise InputError(f"no category {name!r} in {dataset.instances}{format_suggestion(name, matches or names)}")
    return matches[0]

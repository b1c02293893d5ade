"""Contexts: four similar images of one domain, two of its unknown category and two of known ones."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from refgame_lib.data.coco import Dataset, ImageId
from refgame_lib.data.domains import Domain
from refgame_lib.data.features import Features
from refgame_lib.runtime.seeds import create_rng

BLOCK_ROW_COUNT = 256  # rows of the similarity matrix held at a time
Pool = tuple[list[ImageId], list[ImageId]]  # a domain's candidates for unknown images, and for known ones


@dataclass(frozen=True)
class Context:
    id: int
    domain: str
    unknown_category: str
    unknown: list[ImageId]
    known: list[ImageId]

    @property
    def images(self) -> list[ImageId]:
        return [*self.unknown, *self.known]


def images_of(contexts: Sequence[Context]) -> list[ImageId]:
    """Return the sorted ids of the distinct images in `contexts`."""
    return sorted({image for context in contexts for image in context.images})


def find_candidates(dataset: Dataset, domains: Sequence[Domain], salience: float) -> dict[str, Pool]:
    """Return the pool of each of `domains`: images of `dataset` whose category covers a fraction `salience`."""
    objects = dataset.objects[dataset.objects["image"].map(dataset.images["play"]).astype(bool)]
    salient = objects[objects["area_fraction"] >= salience]

    def find_images(table: pd.DataFrame, categories: Collection[str]) -> set:
        return set(table.loc[table["category"].isin(categories), "image"].tolist())

    any_unknown = find_images(objects, [domain.unknown for domain in domains])
    return {
        d.name: (sorted(find_images(salient, [d.unknown])), sorted(find_images(salient, d.known) - any_unknown))
        for d in domains
    }


@dataclass(frozen=True)
class ContextJob:
    """All that the construction of contexts reads, and so the key of its result. The integers are settings."""

    pools: dict[str, Pool]
    domains: Sequence[Domain]
    features: Features
    seed: int
    contexts_per_domain: int
    top_pairs: int

    def __call__(self) -> dict[str, list[dict]]:
        """Return the `reported` and the `tuning` contexts, as JSON values.

        The tuning contexts are the same for every seed, and share no image with a context that any seed can report.
        """
        groups = {domain: self._find_groups(domain, set()) for domain in self.domains}
        reserved_ids = {image for domain in self.domains for group in groups[domain] for image in group[0] + group[1]}
        tuning_groups = {domain: self._find_groups(domain, reserved_ids) for domain in self.domains}
        reported = self._sample_contexts(groups, (self.seed, "contexts"), 1)
        return {
            "reported": reported,
            "tuning": self._sample_contexts(tuning_groups, ("tuning contexts",), len(reported) + 1),
        }

    def _find_groups(self, domain: Domain, excluded_ids: set) -> list[Pool]:
        unknown, known = ([image for image in pool if image not in excluded_ids] for pool in self.pools[domain.name])
        if min(len(unknown), len(known)) < 2:
            return []
        pair_count = max(self.top_pairs, 4 * self.contexts_per_domain)  # at most 4 pairs give the same context
        groups = similar_groups(self.features.read(unknown), self.features.read(known), pair_count)
        return [([unknown[row] for row in rows], [known[column] for column in columns]) for rows, columns in groups]

    def _sample_contexts(self, groups: dict[Domain, list[Pool]], labels: tuple, first_id: int) -> list[dict]:
        contexts: list[dict] = []
        for domain, candidates in groups.items():
            for index in create_rng(*labels, domain.name).permutation(len(candidates))[: self.contexts_per_domain]:
                contexts.append(
                    asdict(Context(first_id + len(contexts), domain.name, domain.unknown, *candidates[index]))
                )
        return contexts


def similar_groups(unknown: np.ndarray, known: np.ndarray, pairs: int) -> list[tuple[tuple, tuple]]:
    """Return the most similar unknown/known pairs, each image joined by its nearest neighbor, without repeats.

    Args:
        unknown: The features (images, features) of the unknown candidates.
        known: The features of the known candidates.
        pairs: The number of pairs to take.

    Returns:
        For each group, two row indices of `unknown` and two of `known`.
    """
    unknown, known = (x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12) for x in (unknown, known))
    best, cells = np.empty(0), np.empty(0, int)
    for start in range(0, len(unknown), BLOCK_ROW_COUNT):
        block = (unknown[start : start + BLOCK_ROW_COUNT] @ known.T).ravel()
        top = np.argpartition(-block, min(pairs, block.size) - 1)[:pairs]
        best, cells = np.append(best, block[top]), np.append(cells, start * len(known) + top)
        keep = np.lexsort((cells, -best))[:pairs]
        best, cells = best[keep], cells[keep]
    rows, columns = np.divmod(cells, len(known))
    return list(
        dict.fromkeys(zip(_pair_with_neighbors(unknown, rows), _pair_with_neighbors(known, columns), strict=True))
    )


def _pair_with_neighbors(features: np.ndarray, rows: np.ndarray) -> list[tuple]:
    neighbor_pairs = {}
    for row in set(rows.tolist()):
        similarity = features @ features[row]
        similarity[row] = -np.inf
        neighbor_pairs[row] = tuple(sorted((row, int(similarity.argmax()))))
    return [neighbor_pairs[row] for row in rows]


def find_target_categories(objects: pd.DataFrame, domains: Sequence[Domain], contexts: Sequence[Context]) -> list[list]:
    """Return the four images' categories in each of `contexts`. A known image has its largest in `objects`."""
    objects = objects.sort_values("area_fraction", kind="stable")
    largest = {
        domain.name: dict(objects.loc[objects["category"].isin(domain.known), ["image", "category"]].to_numpy())
        for domain in domains
    }
    return [[c.unknown_category] * 2 + [largest[c.domain].get(image, c.domain) for image in c.known] for c in contexts]

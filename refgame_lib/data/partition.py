"""The images on which each agent is pretrained."""

from collections.abc import Collection
from dataclasses import dataclass

from refgame_lib.data.coco import Dataset, ImageId
from refgame_lib.data.names import create_name_pattern
from refgame_lib.runtime.errors import InputError
from refgame_lib.runtime.seeds import create_rng

HELD_OUT_FRACTION, MAX_HELD_OUT_IMAGES = 0.05, 1000


@dataclass(frozen=True)
class Partition:
    train: list[ImageId]
    held_out: list[ImageId]  # for the loss after each epoch


def create_expert_partition(dataset: Dataset, played: Collection[ImageId], seed: int) -> Partition:
    """Return the captioned training images of `dataset` that are not `played`. `seed` draws the held-out ones."""
    captioned = dataset.images.index.isin(dataset.captions["image"])
    images = dataset.images.index[dataset.images["train"] & captioned].difference(list(played))
    held_out = create_rng(seed, "held out").permutation(len(images)) < min(
        HELD_OUT_FRACTION * len(images), MAX_HELD_OUT_IMAGES
    )
    return _validate_size(Partition(images[~held_out].tolist(), images[held_out].tolist()), "the Expert")


def layman_partition(dataset: Dataset, expert: Partition, unknown: Collection[str]) -> Partition:
    """Return `expert` without each image of `dataset` that shows, or whose captions name, a category in `unknown`."""
    shown = dataset.objects.loc[dataset.objects["category"].isin(unknown), "image"]
    named = dataset.captions.loc[dataset.captions["caption"].str.contains(create_name_pattern(unknown)), "image"]
    excluded = {*shown.tolist(), *named.tolist()}
    train, held_out = ([image for image in part if image not in excluded] for part in (expert.train, expert.held_out))
    return _validate_size(Partition(train, held_out), "a layman")


def _validate_size(partition: Partition, agent_name: str) -> Partition:
    if len(partition.train) < 2:
        raise InputError(f"outside the contexts, {agent_name} has under two images to learn from; give more images")
    return partition

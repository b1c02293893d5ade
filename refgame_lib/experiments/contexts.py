"""The context stage: the contexts, their images and the partitions. What the run folder holds is never rebuilt."""

from collections import Counter
from dataclasses import asdict
from functools import cached_property, partial

import pandas as pd

from refgame_lib.agents.protocol import Image
from refgame_lib.data.coco_small import read_ids
from refgame_lib.data.contexts import Context, ContextJob, find_target_categories, images_of
from refgame_lib.data.domains import COCO_UNKNOWN, Domain
from refgame_lib.data.names import create_name_pattern
from refgame_lib.data.partition import MAX_HELD_OUT_IMAGES, Partition, create_expert_partition, layman_partition
from refgame_lib.data.thumbnails import Thumbnails, encode_thumbnail, read_pixels
from refgame_lib.experiments.inputs import InputStage
from refgame_lib.game.tasks import GameContext
from refgame_lib.runtime.digests import compute_file_digest
from refgame_lib.runtime.errors import InputError, logger


class ContextStage:
    """Reads its results from the run folder of `inputs`, and computes from `inputs` only those that are missing."""

    def __init__(self, inputs: InputStage) -> None:
        self.inputs, self.folder, self.settings = inputs, inputs.folder, inputs.settings

    @cached_property
    def contexts(self) -> list[Context]:
        self.inputs.verify_user_files()
        if not (self.folder.folder / "contexts.json").exists():
            self._write_contexts()
        return [Context(**values) for values in self.folder.read("contexts.json")]

    @cached_property
    def domains(self) -> list[Domain]:
        self.inputs.verify_user_files()
        stored = self.folder.read("domains.json")
        return [Domain(d["name"], d["unknown"], tuple(d["known"])) for d in stored] if stored else self.inputs.domains

    @cached_property
    def images(self) -> dict[int | str, Image]:
        return {
            row.image: Image(row.image, row.features, partial(read_pixels, row.path, row.digest, row.thumbnail))
            for row in self._image_table.itertuples()
        }

    @cached_property
    def thumbnails(self) -> Thumbnails:
        return Thumbnails({row.image: row.thumbnail for row in self._image_table.itertuples()})

    @cached_property
    def captions(self) -> pd.DataFrame:
        """People's captions of the played images."""
        ids, table = images_of(self.contexts), self.folder.read("tables/captions.parquet")
        return self.inputs.dataset.select_captions(ids) if table is None else table

    @cached_property
    def game_contexts(self) -> list[GameContext]:
        contexts, counts, games = self.contexts, Counter[str](), []
        categories = find_target_categories(self.folder.read_table("objects"), self.domains, contexts)
        for context, names in zip(contexts, categories, strict=True):
            counts[context.domain] += 1
            images = tuple(self.images[image] for image in context.images)
            games.append(GameContext(context, counts[context.domain], images, tuple(names)))
        return games

    @cached_property
    def partitions(self) -> dict[str, Partition]:
        played_ids = images_of(self.contexts)
        if not (self.folder.folder / "partitions.json").exists():
            self._write_partitions(played_ids + images_of([c for group in self._context_sets.values() for c in group]))
        train = self.folder.read("partitions.json")
        if (held_out := self.folder.read("held_out.json")) is None:  # format 1: any image that was left unused
            unused = create_expert_partition(self.inputs.dataset, [], 0)
            ids = sorted({*unused.train, *unused.held_out} - {*played_ids, *train["expert"]})[:MAX_HELD_OUT_IMAGES]
            held_out = {name: part.held_out for name, part in self._split(Partition(train["expert"], ids)).items()}
        return {name: Partition(ids, held_out[name]) for name, ids in train.items()}

    @cached_property
    def other_unknown(self) -> list[str]:
        counts = Counter(name for game in self.game_contexts for name in game.categories[2:])
        return [max(domain.known, key=counts.__getitem__) for domain in self.domains]

    def create_layman_partition(self, expert: Partition, unknown: list[str]) -> Partition:
        """Return `expert` without the images that show or name a category in `unknown`, and without their copies."""
        layman = layman_partition(self.inputs.dataset, expert, unknown)
        excluded = set(self.inputs.add_copies({*expert.train, *expert.held_out} - {*layman.train, *layman.held_out}))
        return Partition(
            *([image for image in ids if image not in excluded] for ids in (layman.train, layman.held_out))
        )

    @cached_property
    def _context_sets(self) -> dict[str, list[Context]]:
        inputs, features = self.inputs, self.inputs.features
        originals = inputs.originals
        if inputs.given_contexts:
            contexts = [c for c in inputs.given_contexts if len({originals[image] for image in c.images}) == 4]
            if dropped_count := len(inputs.given_contexts) - len(contexts):
                logger.warning(f"{dropped_count} given contexts hold two identical images, and are left out.")
            return {"reported": contexts, "tuning": []}
        pools = {n: tuple([i for i in ids if originals[i] == i] for ids in pool) for n, pool in inputs.pools.items()}
        features.compute_missing(inputs.playable_ids, inputs.workers)
        job = self.settings.create_config(ContextJob, pools=pools, domains=inputs.domains, features=features)
        context_sets = features.store.get("contexts.json", job, job)
        return {name: [Context(**values) for values in contexts] for name, contexts in context_sets.items()}

    @cached_property
    def _image_table(self) -> pd.DataFrame:
        """The played images. For a format 1 folder, which lacks the table, it is computed and not written."""
        ids = images_of(self.contexts)
        return table if (table := self.folder.read("tables/images.parquet")) is not None else self._read_images(ids)

    def _read_images(self, ids: list) -> pd.DataFrame:
        features = [row.tobytes() for row in self.inputs.compute_features(ids)]
        paths = [self.inputs.dataset.get_path(image) for image in ids]
        table = pd.DataFrame({"image": ids, "features": features, "thumbnail": map(encode_thumbnail, paths)})
        return table.assign(path=list(map(str, paths)), digest=list(map(compute_file_digest, paths)))

    def _write_contexts(self) -> None:
        inputs, folder, dataset = self.inputs, self.folder, self.inputs.dataset
        if not (contexts := self._context_sets["tuning" if self.settings.tuning else "reported"]):
            advice = "set `tuning` to false" if self.settings.tuning else "too many images are identical"
            raise InputError(f"no context is left to play; {advice}")
        counts, ids = Counter(context.domain for context in contexts), images_of(contexts)
        for domain in [] if inputs.given_contexts else inputs.domains:
            if counts[domain.name] < self.settings.contexts_per_domain:
                unknown_count, known_count = map(len, inputs.pools[domain.name])
                logger.warning(
                    f"The domain {domain.name!r} gives {counts[domain.name]} of {self.settings.contexts_per_domain} "
                    f"contexts: {dataset.instances.name} has {unknown_count} salient images of {domain.unknown!r}, "
                    f"and {known_count} of known categories."
                )
        for name in (domain.unknown for domain in inputs.domains):
            if not dataset.captions["caption"].str.contains(create_name_pattern([name])).any():
                logger.warning(f"No caption names {name!r}, so captions that use another word for it reach the Layman.")
        objects = dataset.objects[dataset.objects["image"].isin(ids)]
        tables = {"images": self._read_images(ids), "objects": objects, "categories": dataset.categories}
        tables["captions"] = dataset.select_captions(ids)
        self._write_partitions(images_of([context for group in self._context_sets.values() for context in group]))
        for name, table in tables.items():
            folder.write(f"tables/{name}.parquet", table.to_parquet(index=False))
        folder.write_json("domains.json", [asdict(domain) for domain in inputs.domains])
        folder.update_record(devices={"features": inputs.features.read_device(ids)})
        folder.write_json(
            "contexts.json", [asdict(context) for context in contexts]
        )  # last: it marks the stage as done

    def _write_partitions(self, excluded_ids: list) -> None:
        if set(COCO_UNKNOWN) <= set(self.inputs.dataset.categories["category"]):  # so the ids are COCO's
            excluded_ids = excluded_ids + read_ids("recorded games")  # listeners can then be scored on those games
        excluded_ids = self.inputs.add_copies(excluded_ids)
        partitions = self._split(create_expert_partition(self.inputs.dataset, excluded_ids, self.settings.seed))
        words = self.inputs.dataset.select_captions(partitions["expert"].train)["caption"].str.split().explode()
        counts = words.value_counts().rename_axis("word").reset_index()
        self.folder.write("tables/words.parquet", counts.to_parquet(index=False))
        self.folder.write_json("held_out.json", {name: part.held_out for name, part in partitions.items()})
        self.folder.write_json("partitions.json", {name: part.train for name, part in partitions.items()})

    def _split(self, expert: Partition) -> dict[str, Partition]:
        layman = self.create_layman_partition(expert, [domain.unknown for domain in self.domains])
        return {"expert": expert, "layman": layman}

"""Data sets as users really have them: the same result as a clean one, or a message that names the cause."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from refgame_lib import Run
from refgame_lib.data import coco, image_check, images, schema
from refgame_lib.data.coco import load_dataset
from refgame_lib.data.demo import write_world
from refgame_lib.data.domains import DomainConfig, choose_domains
from refgame_lib.data.layout import find_splits
from refgame_lib.runtime.errors import InputError
from refgame_lib.runtime.workers import Workers
from refgame_lib.settings import create_settings
from refgame_lib.store import Store


class DatasetFiles:
    """Twelve scenes, and their annotations to edit."""

    def __init__(self, folder, ids=range(1, 13)):
        self.root, self.store = folder / "my dätä", Store(folder / "cache")
        write_world(self.root, ids)
        self.paths = {name: self.root / "annotations" / f"{name}.json" for name in ("instances", "captions")}
        self.instances, self.captions = (json.loads(path.read_text()) for path in self.paths.values())

    def save(self, encoding="utf-8"):
        for path, content in zip(self.paths.values(), (self.instances, self.captions), strict=True):
            path.write_text(json.dumps(content, ensure_ascii=False), encoding=encoding)

    def load(self, encoding="utf-8"):
        self.save(encoding)
        return load_dataset(self.root, find_splits(self.root), self.store)

    def check_images(self):
        return image_check.check_images(self.root, self.load().images["file"].tolist(), self.store, Workers())

    def map_field(self, field, convert):
        for content in (self.instances, self.captions):
            for records in content.values():
                for record in records:
                    if field in record:
                        record[field] = convert(record[field])


@pytest.fixture
def files(tmp_path):
    return DatasetFiles(tmp_path)


def number_categories_from_zero(files):
    for record in files.instances["categories"]:
        record["id"] -= 1
    files.map_field("category_id", lambda id: id - 1)


def remove_areas(files):
    for record in files.instances["annotations"]:
        del record["area"]


def group_captions(files, convert):
    records = files.captions["annotations"]
    groups = [records[start : start + 5] for start in range(0, len(records), 5)]
    records[:] = [group[0] | {"caption": [convert(record["caption"]) for record in group]} for group in groups]


def get_used_name(files):
    return files.instances["categories"][files.instances["annotations"][0]["category_id"] - 1]["name"]


def convert_to_polygons(files, convert):
    for record in files.instances["annotations"]:
        x, y, width, height = record.pop("bbox")
        record.update(
            area=None, segmentation=convert([[x, y], [x + width, y], [x + width, y + height], [x, y + height]])
        )


EQUIVALENT_EDITS = {
    "info and licenses": lambda w: w.instances.update(info={}, licenses=[]),
    "string ids": lambda w: [w.map_field(field, str) for field in ("id", "image_id", "category_id")],
    "string ids on one side": lambda w: w.map_field("image_id", str),
    "float ids": lambda w: w.map_field("image_id", float),
    "repeated annotation ids": lambda w: [
        r.update(id=0) for r in w.captions["annotations"] + w.instances["annotations"]
    ],
    "category id 0": number_categories_from_zero,
    "area from the box": remove_areas,
    "capitals in names": lambda w: [w.map_field(field, str.title) for field in ("name", "supercategory")],
    "untidy captions": lambda w: w.map_field(
        "caption", lambda c: "2 " + c.upper().replace(" ", " \r\n").replace("E", "É")
    ),
    "another order": lambda w: [records.reverse() for c in (w.instances, w.captions) for records in c.values()],
    "ids as text with a decimal point": lambda w: w.map_field("image_id", "{}.0".format),
    "lists of tokens": lambda w: w.map_field("caption", str.split),
    "lists of sentences": lambda w: group_captions(w, str),
    "lists of lists of tokens": lambda w: group_captions(w, str.split),
    "markers": lambda w: w.map_field("caption", "<start> {} <END>".format),
    "other markers": lambda w: w.map_field("caption", "[CLS] startseq &lt;s&gt;{}</s><|endoftext|>".format),
    "HTML": lambda w: w.map_field("caption", lambda c: f'<p class="x">{c.replace(" ", "&amp;nbsp;")}<br/>'),
    "letters as entities": lambda w: w.map_field(
        "caption", lambda c: c.replace("e", "&eacute;").replace("o", "<b>o</b>")
    ),
    "rejected captions": lambda w: w.captions["annotations"].extend(
        {"image_id": 1, "caption": "Too blurry.", flag: value}
        for flag, value in (("is_rejected", True), ("is_precanned", "true"))
    ),
    "a root category with a class's name": lambda w: w.instances["categories"].insert(
        0, {"id": 0, "name": "Cat", "supercategory": "none"}
    ),
    "an unused namesake": lambda w: w.instances["categories"].append(
        {"id": 99, "name": get_used_name(w), "supercategory": "aaa"}
    ),
    "area of the whole image": lambda w: w.map_field("area", lambda _: 96 * 96),
    "area of the image before it was resized": lambda w: w.map_field("area", lambda area: 4 * area),
    "area as a placeholder": lambda w: w.map_field("area", lambda _: 1),
    "area as text": lambda w: w.map_field("area", str),
    "normalized area": lambda w: w.map_field("area", lambda area: area / 96**2),
    "normalized box": lambda w: w.map_field("bbox", lambda box: [value / 96 for value in box]),
    "normalized box, no area": lambda w: [remove_areas(w), w.map_field("bbox", lambda box: [v / 96 for v in box])],
    "flat polygons": lambda w: convert_to_polygons(w, lambda points: np.ravel(points).tolist()),
    "polygons as points": lambda w: convert_to_polygons(w, lambda points: points),
    "normalized polygons": lambda w: convert_to_polygons(w, lambda points: [(np.ravel(points) / 96).tolist()]),
    "an empty instance": lambda w: w.instances["annotations"].append(
        w.instances["annotations"][0] | {"bbox": [], "area": 0, "segmentation": [[]]}
    ),
    "images/ prefix": lambda w: w.map_field("file_name", "images/{}".format),
    "another machine's path": lambda w: w.map_field("file_name", "C:\\Users\\me\\Images\\{}".format),
    "upper-case suffix": lambda w: w.map_field("file_name", str.upper),
    "categories in the captions file": lambda w: w.captions.update(categories=w.instances["categories"]),
}


@pytest.mark.parametrize(
    ("edit", "encoding"),
    [pytest.param(edit, "utf-8", id=name) for name, edit in EQUIVALENT_EDITS.items()]
    + [pytest.param(id, encoding, id=encoding) for encoding in ("utf-8-sig", "utf-16")],
)
def test_variants_read_as_the_clean_files(files, edit, encoding):
    clean = files.load()
    edit(files)
    variant = files.load(encoding)
    assert variant.file_digests != clean.file_digests
    for name in coco.TABLES:
        pd.testing.assert_frame_equal(getattr(variant, name), getattr(clean, name))


def test_areas_from_polygons_and_crowd_regions_are_summed(files):
    square, box = [[0, 0, 48, 0, 48, 48, 0, 48], [1, 1, 2, 2]], [0, 0, 96, 96]
    crowd = {"counts": [0, 960, 96 * 96 - 960], "size": [96, 96]}
    files.instances["annotations"] = [
        {"image_id": 1, "category_id": 1, "segmentation": square, "bbox": box},
        {"image_id": 1, "category_id": 1, "segmentation": crowd, "iscrowd": 1, "bbox": box},
        {"image_id": 2, "category_id": 2, "segmentation": [], "bbox": [5, 5, 24, 48]},
    ]
    dataset = files.load()
    assert dataset.objects.to_numpy().tolist() == [[1, "cow", pytest.approx(0.25 + 10 / 96)], [2, "cat", 0.125]]
    assert len(dataset.images) == 12  # images with no objects stay


def create_gradient():
    rows = np.linspace(0, 255, 64).astype(np.uint8)
    return Image.fromarray(np.tile(rows[:, None], (1, 48))).convert("RGB")


def save_rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    create_gradient().rotate(90, expand=True).save(path, exif=exif, quality=95)


def save_transparent(path):
    """Black, and as transparent as the picture is light: on white, the picture."""
    image = Image.new("RGBA", (48, 64))
    image.putalpha(create_gradient().convert("L").point(lambda value: 255 - value))
    image.save(path, "PNG")


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda path: create_gradient().convert("L").save(path, quality=95), id="greyscale"),
        pytest.param(lambda path: create_gradient().convert("CMYK").save(path, quality=95), id="CMYK"),
        pytest.param(lambda path: create_gradient().convert("L").convert("P").save(path, "PNG"), id="palette"),
        pytest.param(lambda path: create_gradient().save(path, "PNG"), id="PNG named jpg"),
        pytest.param(
            lambda p: Image.fromarray(np.array(create_gradient())[..., 0] * np.uint16(257)).save(p, "PNG"), id="16 bit"
        ),
        save_transparent,
        save_rotated,
    ],
)
def test_kinds_of_image_read_as_the_picture(save, tmp_path):
    save(path := tmp_path / "image.jpg")
    expected = np.asarray(create_gradient().resize((32, 32), Image.Resampling.BICUBIC), int)
    assert np.abs(np.asarray(images.read_image(path, 32)) - expected).max() <= 3


def test_an_untidy_data_set_runs_to_the_end(tmp_path, create_run):
    """Text ids, odd file names, one caption or nine, a caption past the step limit, a read-only folder."""
    files = DatasetFiles(tmp_path, range(1, 201))
    (files.root / "images").rename(tmp_path / "moved")
    (files.root / "images").mkdir()
    (tmp_path / "moved").rename(files.root / "images" / "été 2020")
    files.map_field("file_name", lambda name: f"été 2020\\{name}")
    for content in (files.instances, files.captions):
        for record in content["images"]:
            record["id"] = f"photo {record['id']}"
    files.map_field("image_id", lambda id: f"photo {id}")
    records = files.captions["annotations"]
    records[:] = records[4:] + records[5:9] + [records[9] | {"caption": "a very " * 30 + "long cat"}]
    files.save()
    before = sorted(files.root.rglob("*"))
    run = create_run(data=files.root, profile="demo", epochs=1, listener_epochs=1, seeds=1)
    run.play("entity", ["fixed", "rsa_lh"])
    rows = run.exchanges()
    assert len(rows) == 2 * 16 * len(run.contexts) and rows["target"].str.startswith("photo ").all()
    assert run.dataset.captions["caption"].str.len().max() == 197  # 28 times "a very ", and "a"
    assert sorted(files.root.rglob("*")) == before


def swap_files(files):
    files.instances, files.captions = files.captions, files.instances


def shift_image_ids(files):
    for record in files.captions["annotations"]:
        record["image_id"] += 100


INVALID_EDITS = [
    (swap_files, "captions.json holds no captions.*swapped"),
    (lambda w: setattr(w, "instances", w.captions), "instances.json holds captions.*swapped"),
    (lambda w: w.captions["annotations"][3].update(caption=None), r"captions.json: annotations\[3\].caption = None"),
    (lambda w: w.captions["annotations"][3].update(caption={"en": "a cow"}), r"annotations\[3\].caption = {"),
    (lambda w: w.captions["annotations"][3].update(caption=float("nan")), r"annotations\[3\].caption = nan"),
    (lambda w: w.instances["categories"][2].update(name=None), r"instances.json: categories\[2\].name = None"),
    (lambda w: w.map_field("name", lambda _: "mouse"), "'mouse' in 'animal', 'mouse' in"),
    (lambda w: w.instances["images"][0].update(width=None), "image 1 needs a width"),
    (lambda w: w.instances["images"][0].update(width=float("inf")), r"images\[0\].width = inf"),
    (lambda w: w.instances["annotations"][1].update(area=[5]), r"annotations\[1\].area = \[5\]"),
    (lambda w: w.instances["annotations"][1].update(area=True), r"annotations\[1\].area = True"),
    (
        lambda w: w.instances["annotations"][1].update(area=0.2, bbox=None),
        r"annotations\[1\]: area = 0.2 is not in pixels",
    ),
    (lambda w: w.instances["annotations"][1].update(area=0, segmentation="x"), r"\[1\]: segmentation = 'x'"),
    (shift_image_ids, "captions.json has an image_id .*instances.json.*different splits"),
    (
        lambda w: w.map_field("caption", lambda c: "корова на траве"),
        "captions.json: .* cannot spell the caption 'корова",
    ),
    (lambda w: w.instances["images"][0].pop("width"), "instances.json: .*image 1 needs a width"),
    (lambda w: w.instances["images"][0].update(width=0), "instances.json: .*image 1 needs a width"),
    (lambda w: w.instances["categories"].pop(0) and w.map_field("category_id", lambda _: 1), "category_id = 1"),
    (lambda w: w.instances["images"].append({"id": 1, "file_name": "x"}), "different images share the id 1"),
    (lambda w: setattr(w, "captions", [1]), "captions.json: the top level"),
    (lambda w: (w.root / "images/000003.png").unlink(), "000003.png .missing"),
    (lambda w: (w.root / "images/000004.png").write_bytes(b""), "000004.png .cannot identify"),
]


@pytest.mark.parametrize(("edit", "message"), INVALID_EDITS)
def test_faults_are_named(files, edit, message):
    edit(files)
    with pytest.raises(InputError, match=message):
        files.check_images()


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_truncated_images_are_all_listed(files, kind):
    files.check_images()
    for name in ("000002.png", "000007.png"):
        path = files.root / "images" / name
        Image.effect_noise((96, 96), 50).save(path, kind)
        path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="000002.png .*truncated.*000007.png"):
        files.check_images()


def test_a_rare_unspellable_caption_is_left_out_and_named(tmp_path, caplog):
    files = DatasetFiles(tmp_path, range(1, 41))
    files.captions["annotations"][0]["caption"] = "牛"
    assert len(files.load().captions) == 199
    assert "cannot spell the caption '牛' (image 1)" in caplog.text


@pytest.mark.parametrize(
    ("module", "limit"), [(schema, "MAX_FILE_BYTES"), (image_check, "MAX_FILE_BYTES"), (image_check, "MAX_PIXELS")]
)
def test_input_over_a_limit_is_refused(files, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 100)
    with pytest.raises(InputError, match="limit (is|of) 100"):
        files.check_images()


def test_domains_and_unknown_categories(files, caplog):
    def list_domains(**overrides):
        return [
            (d.name, d.unknown, d.known)
            for d in choose_domains(files.load(), create_settings(**overrides).create_config(DomainConfig))
        ]

    assert list_domains(unknown="Cat") == [("animal", "cat", ("cow", "monkey", "mouse"))]
    with pytest.raises(InputError, match=r"no category 'cows' in .*instances.json; did you mean 'cow'\?"):
        list_domains(unknown="cows")
    with pytest.raises(InputError, match="both in 'animal'"):
        list_domains(unknown="cow,cat")
    for record in files.instances["categories"]:
        del record["supercategory"]
    with pytest.raises(InputError, match="instances.json has no super-category.* -p domains"):
        list_domains()
    assert list_domains(domains="pets: cat, Mouse; sky: sun, cloud", unknown="mouse") == [("pets", "mouse", ("cat",))]
    drawn = [list_domains(domains="pets: cat, mouse", seed=seed)[0][1] for seed in (0, 1, 2, 3, 4, 5, 0)]
    assert set(drawn) == {"cat", "mouse"} and drawn[0] == drawn[-1]
    assert f"(set `unknown` to choose): {drawn[0]}" in caplog.text


def test_cocos_layouts(tmp_path, caplog):
    root, store = tmp_path / "coco", Store(tmp_path / "cache")

    def load_usage(*split_names):
        table = load_dataset(root, find_splits(root, split_names), store).images
        return table.index[table["train"]].tolist(), table.index[table["play"]].tolist()

    with pytest.raises(InputError, match="no data folder"):
        load_usage()
    write_world(root, range(1, 3), "train2014")
    write_world(root, range(3, 5), "val2014")
    assert load_usage() == ([1, 2], [3, 4])
    write_world(root, range(4, 6), "val2017")
    with pytest.raises(InputError, match="mixes years"):
        load_usage()
    assert load_usage("val2017") == ([4, 5], [4, 5])
    shutil.rmtree(root / "val2017")
    shutil.rmtree(root / "train2014")
    assert load_usage() == ([3, 4], [3, 4])  # annotations without their images are skipped
    assert "the split train2014, val2017, which is skipped" in caplog.text
    with pytest.raises(InputError, match="set `splits` to 'val2014'"):
        _ = Run(tmp_path / "run", profile="paper", data=root, cache=store.root).dataset
    assert (
        len(Run(tmp_path / "run", profile="paper", data=root, cache=store.root, splits="val2014").dataset.images) == 2
    )
    write_world(root, range(1, 4), "train2014")
    assert load_usage() == (["train/1", "train/2", "train/3"], ["3", "4"])
    for path in [*root.glob("annotations/captions_val*"), *root.glob("annotations/instances_train*")]:
        path.unlink()
    with pytest.raises(InputError, match="captions_train2014.json.*instances_val2014.json.*different splits"):
        load_usage()


def test_file_names_match_in_another_unicode_form(files):
    (files.root / "images/000001.png").rename(files.root / "images" / "e\u0301te\u0301.png")
    files.instances["images"][0]["file_name"], files.captions["images"][0]["file_name"] = (
        "été.png",
        "e\u0301te\u0301.png",
    )
    assert len(files.check_images()) == 12


def test_an_image_listed_only_in_the_captions_file_has_no_objects(files):
    clean = files.load()
    files.instances["images"].pop()
    files.instances["annotations"] = [record for record in files.instances["annotations"] if record["image_id"] != 12]
    variant = files.load()
    assert variant.images.equals(clean.images) and variant.captions.equals(clean.captions)
    assert set(variant.objects["image"]) == set(range(1, 12))


INVALID_VALUES = [None, True, [], {}, [[]], "", "?", -1, 1.5, float("nan"), float("inf"), KeyError]
FIELDS = [("instances", "images", name) for name in ("id", "file_name", "width", "height")]
FIELDS += [("instances", "annotations", name) for name in ("id", "image_id", "category_id", "area", "bbox", "iscrowd")]
FIELDS += [("instances", "categories", "id"), ("instances", "categories", "name")]
FIELDS += [("captions", "annotations", name) for name in ("id", "image_id", "caption")]


@pytest.mark.parametrize(("kind", "section", "field"), FIELDS)
def test_a_mutated_field_gives_the_clean_result_or_an_error_that_names_it(files, kind, section, field):
    """A number that is valid in its field, and any text as a name, are other data and not mutations."""
    clean, rng = files.load(), np.random.default_rng(FIELDS.index((kind, section, field)))
    records = getattr(files, kind)[section]
    valid_values = {"width": [1.5], "height": [1.5], "area": [1.5], "name": ["?", -1], "caption": [[], [[]]]}
    for value in (value for value in INVALID_VALUES if value not in valid_values.get(field, [])):
        index = rng.integers(len(records))
        original = dict(records[index])
        records[index].pop(field, None) if value is KeyError else records[index].update({field: value})
        try:
            files.check_images()
        except InputError as error:
            assert field in str(error), (value, str(error))
        else:
            for name in coco.TABLES:
                pd.testing.assert_frame_equal(getattr(files.load(), name), getattr(clean, name), obj=repr(value))
        records[index] = original


def test_a_corrupt_image_can_be_excluded_with_the_list_that_the_error_names(tmp_path, create_run):
    files = DatasetFiles(tmp_path, range(1, 121))
    (files.root / "images/000007.png").write_bytes(b"corrupt")
    with pytest.raises(InputError, match="000007.png") as caught:
        _ = create_run(data=files.root, profile="demo").contexts
    list_path = re.search(r"-p exclude_images (\S+)`", str(caught.value))[1]
    run = create_run(data=files.root, profile="demo", exclude_images=f"{list_path}, 8, 000009.png")
    assert set(range(1, 121)) - set(run.dataset.images.index) == {7, 8, 9} and run.contexts
    with pytest.raises(InputError, match="lists no image 7.png"):
        _ = create_run("other", data=files.root, profile="demo", exclude_images="7.png").dataset


def test_identical_pictures_share_no_context_and_are_not_trained_on(tmp_path, create_run):
    """Each scene has a copy in another file format. No copy is annotated with a cow, or captioned with one."""
    files = DatasetFiles(tmp_path, range(1, 151))
    for record in files.instances["images"][:]:
        Image.open(files.root / "images" / record["file_name"]).save(files.root / f"images/{record['id']}.bmp")
        files.instances["images"].append(record | {"id": record["id"] + 1000, "file_name": f"{record['id']}.bmp"})
        files.captions["annotations"].append({"image_id": record["id"] + 1000, "caption": "a copy"})
    instances = files.instances["annotations"]
    instances += [record | {"image_id": record["image_id"] + 1000} for record in instances if record["category_id"] > 1]
    files.save()
    run = create_run(data=files.root, profile="demo", contexts_per_domain=1)
    played, expert, layman = (
        {i % 1000 for i in ids} for ids in (run.images, *(p.train for p in run.partitions.values()))
    )
    assert all(len({image % 1000 for image in context.images}) == 4 for context in run.contexts)
    assert not played & expert
    assert not layman & {record["image_id"] for record in instances if record["category_id"] == 1}

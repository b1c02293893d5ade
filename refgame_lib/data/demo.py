"""The demo world: scenes of pictograms with vague captions, written as COCO files."""

import json
import shutil
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageDraw, ImageFont

from refgame_lib.runtime.locks import hold_lock
from refgame_lib.runtime.seeds import create_rng
from refgame_lib.store import code_digest

IMAGE_SIZE = 96
# The first category of each domain is the one that the Layman does not know.
DOMAINS = {
    "animal": {"cow": "\U0001f42e", "cat": "\U0001f431", "mouse": "\U0001f42d", "monkey": "\U0001f435"},
    "weather": {"umbrella": "☂", "sun": "☀", "cloud": "☁", "snowflake": "❄"},
    "chess": {"knight": "♞", "king": "♚", "rook": "♜", "bishop": "♝"},
    "office": {"airplane": "✈", "telephone": "☎", "scissors": "✂", "envelope": "✉"},
    "cards": {"spade": "♠", "heart": "♥", "diamond": "♦", "club": "♣"},
}
GLYPHS = {name: glyph for domain in DOMAINS.values() for name, glyph in domain.items()}
UNKNOWN = tuple(next(iter(domain)) for domain in DOMAINS.values())
COLORS = {
    "red": "#d62020",
    "blue": "#1848d8",
    "green": "#0c7c24",
    "purple": "#9020b8",
    "orange": "#f07800",
    "black": "#101010",
}
BACKGROUNDS = {"snow": "#ffffff", "sand": "#f0dca0", "grass": "#b4e6a0", "water": "#a8d4f4"}
SIZES = {"big": 70, "small": 48}  # the longer side of the glyph's box
ADJECTIVES = (*COLORS, *SIZES, "tiny")
CAPTION_PREFIXES = ("", "", "a picture of ", "there is ")


def create_demo_world(parent: Path, scene_count: int) -> Path:
    """Return a directory under `parent` with a world of `scene_count` scenes, drawing it if it is absent."""
    directory = parent / f"{scene_count}-{code_digest('data/demo.py')}"
    with hold_lock(directory.with_suffix(".lock")):
        if not directory.exists():
            temp_directory = directory.with_suffix(".tmp")
            shutil.rmtree(temp_directory, ignore_errors=True)
            write_world(temp_directory, range(1, scene_count + 1))
            temp_directory.rename(directory)
    return directory


def write_world(directory: Path, ids: range, split: str = "") -> None:
    """Write a scene for each of `ids` to `directory`. A `split` such as "val2014" selects COCO's own layout."""
    image_directory = directory / (split or "images")
    image_directory.mkdir(parents=True)
    (directory / "annotations").mkdir(exist_ok=True)
    images, instances, captions = [], [], []
    for image in ids:
        picture, boxes = _draw_scene(scene := describe_scene(image))
        images.append({"id": image, "file_name": f"{image:06}.png", "width": IMAGE_SIZE, "height": IMAGE_SIZE})
        picture.save(image_directory / f"{image:06}.png", compress_level=1)
        instances += [
            {"image_id": image, "category_id": list(GLYPHS).index(name) + 1, "bbox": box, "area": box[2] * box[3]}
            for name, box in boxes
        ]
        captions += [{"image_id": image, "caption": sentence} for sentence in scene.captions]
    categories = [
        {"id": list(GLYPHS).index(name) + 1, "name": name, "supercategory": domain}
        for domain, names in DOMAINS.items()
        for name in names
    ]
    for kind, records, extra in (("instances", instances, {"categories": categories}), ("captions", captions, {})):
        content = {"images": images, "annotations": [r | {"id": n} for n, r in enumerate(records, 1)], **extra}
        (directory / "annotations" / f"{kind}{split and '_'}{split}.json").write_text(json.dumps(content))


class Scene(NamedTuple):
    name: str  # of the main object
    color: str
    size: str
    background: str
    position: tuple[int, ...]
    small_name: str  # of a tiny object in the farthest corner, or ""
    small_color: str
    captions: list[str]


@cache
def describe_scene(image_id: int) -> Scene:
    """Return the attributes of the scene `image_id`. Run folders rely on these, so the draws must never change."""
    rng = create_rng("scene", image_id)

    def choose_option(options: Any) -> str:
        return list(options)[rng.integers(len(options))]

    def include_randomly(probability: float, words: str) -> str:
        return words if rng.random() < probability else ""

    name, color, size, background = map(choose_option, (GLYPHS, COLORS, SIZES, BACKGROUNDS))
    position = tuple(int(rng.integers(2, IMAGE_SIZE - extent - 1)) for extent in _render_glyph(name, SIZES[size]).size)
    small_name = include_randomly(0.5, choose_option([other for other in GLYPHS if other != name]))
    small_color, captions = choose_option(COLORS) if small_name else "", []
    for _ in range(5):
        phrase = include_randomly(0.3, f"{size} ") + include_randomly(0.45, f"{color} ") + name
        suffix = include_randomly(0.35, f" on the {background}")
        suffix += include_randomly(0.3 if small_name else 0, f" near a tiny {small_name}")
        article = "an" if phrase[0] in "aeiou" else "a"
        captions.append(f"{choose_option(CAPTION_PREFIXES)}{article} {phrase}{suffix}.".capitalize())
    return Scene(name, color, size, background, position, small_name, small_color, captions)


def select_distinct_scenes(ids: list) -> list:
    """Return the first of the scenes `ids` with each name, color and background. Contexts then differ in words."""
    scenes = {image: describe_scene(image) for image in reversed(ids)}
    return sorted({(scene.name, scene.color, scene.background): image for image, scene in scenes.items()}.values())


def _draw_scene(scene: Scene) -> tuple[Image.Image, list[tuple[str, list[int]]]]:
    """Return the picture of `scene`, and each object's name and box."""
    picture = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), BACKGROUNDS[scene.background])
    glyph = _render_glyph(scene.name, SIZES[scene.size])
    picture.paste(COLORS[scene.color], scene.position, glyph)  # type: ignore[arg-type]
    boxes = [(scene.name, [*scene.position, *glyph.size])]
    if scene.small_name:
        small_glyph = _render_glyph(scene.small_name, 22)
        x, y = (
            1 if 2 * start + extent > IMAGE_SIZE else IMAGE_SIZE - 1 - small_extent
            for start, extent, small_extent in zip(scene.position, glyph.size, small_glyph.size, strict=True)
        )
        picture.paste(COLORS[scene.small_color], (x, y), small_glyph)
        boxes.append((scene.small_name, [x, y, *small_glyph.size]))
    return picture, boxes


@cache
def _render_glyph(name: str, longer_side: int) -> Image.Image:
    """A category's shape, as a mask cropped to its box."""
    import matplotlib

    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 200)
    canvas = Image.new("L", (400, 400))
    ImageDraw.Draw(canvas).text((50, 50), GLYPHS[name], fill=255, font=font)
    shape = canvas.crop(canvas.getbbox())
    width, height = (round(extent * longer_side / max(shape.size)) for extent in shape.size)
    return shape.resize((width, height), Image.Resampling.LANCZOS)

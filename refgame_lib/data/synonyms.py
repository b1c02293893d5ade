"""Other words that people use for COCO's categories. The list is short, model-written, and ours."""

import re
from collections.abc import Iterable

from refgame_lib.data.text import create_name_pattern, list_word_forms

SYNONYMS = {
    "person": "man, woman, boy, girl, child, kid, people, lady, guy, player, skier, surfer, snowboarder, skateboarder",
    "bicycle": "bike",
    "car": "taxi, van",
    "motorcycle": "motorbike, motor bike, dirt bike, scooter",
    "airplane": "plane, jet, aircraft, airliner, jetliner, aeroplane",
    "train": "locomotive",
    "boat": "ship, sailboat, canoe",
    "traffic light": "stop light, stoplight, traffic signal",
    "fire hydrant": "hydrant",
    "cat": "kitten",
    "dog": "puppy",
    "horse": "pony",
    "sheep": "lamb",
    "cow": "cattle, bull, calf, ox",
    "umbrella": "parasol",
    "handbag": "purse",
    "suitcase": "luggage",
    "sports ball": "ball",
    "baseball bat": "bat",
    "baseball glove": "mitt",
    "skateboard": "skate board",
    "surfboard": "surf board",
    "tennis racket": "racket, racquet, tennis racquet",
    "cup": "mug",
    "sandwich": "burger",
    "hot dog": "hotdog",
    "donut": "doughnut",
    "cake": "cupcake",
    "couch": "sofa",
    "potted plant": "plant, houseplant",
    "dining table": "table",
    "tv": "television, monitor",
    "laptop": "notebook computer, lap top, macbook",
    "cell phone": "phone, cellphone, smartphone",
    "microwave": "microwave oven",
    "oven": "stove",
    "refrigerator": "fridge",
    "teddy bear": "stuffed bear",
    "hair drier": "hair dryer",
}


def list_names(category: str) -> list[str]:
    """Return the name `category`, then its synonyms."""
    return [category, *filter(None, SYNONYMS.get(category, "").split(", "))]


class CategoryMatcher:
    """Finds `categories` in captions, with or without `synonyms`. The longest name wins, so a hot dog is no dog."""

    def __init__(self, categories: Iterable[str], synonyms: bool = True) -> None:
        exact_names = {category: category for category in categories}
        names = {name: category for category in exact_names for name in list_names(category) if synonyms} | exact_names
        self.categories = {form: category for name, category in names.items() for form in list_word_forms(name)}
        self.pattern = re.compile(create_name_pattern(names))

    def find_categories(self, caption: str) -> list[str]:
        """Return the category of each name in the normalized `caption`."""
        return [self.categories[name] for name in self.pattern.findall(caption)]

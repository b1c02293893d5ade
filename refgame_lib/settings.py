"""Every setting, validated; and the profiles, which are only sets of defaults."""

import dataclasses
import re
import unicodedata
from collections.abc import Mapping
from os import PathLike
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from refgame_lib.runtime.errors import InputError, format_suggestion, validate_name

T = TypeVar("T")
MAX_WORKERS = 256


def _split_list(value: Any) -> Any:
    """Accept a list as text, with commas or lines between its items, and one number as a list of one."""
    if isinstance(value, str):
        return [item for part in re.split(r"[,;\n]", value) if (item := part.strip().removeprefix("- "))]
    if isinstance(value, list | tuple):
        return [item.strip() if isinstance(item, str) else item for item in value]
    return [value] if isinstance(value, int | float) else value


def _join_domains(value: Any) -> Any:
    """Accept `domains` as a mapping, as a list, or with one domain on each line."""
    if isinstance(value, Mapping):
        value = [f"{domain}: {', '.join(map(str, _split_list(names) or []))}" for domain, names in value.items()]
    if isinstance(value, str) and "\n" in value:
        value = [line.strip(" ;\r").removeprefix("- ") for line in re.sub(r",\s*\n", ",", value).split("\n")]
    return "; ".join(str(_join_domains(item)) for item in value if item) if isinstance(value, list | tuple) else value


def validate_path(name: str, value: object) -> None:
    """Raise an `InputError` if the `value` of the path setting `name` is not text, a path or None."""
    if not isinstance(value, str | PathLike | None):
        raise InputError(
            f"setting {name} = {value!r}: a path must be text. papermill and YAML read a name such as 2027_01_06 as a "
            f"number; write it as ./2027_01_06, or give it with `-r {name}`."
        )


Names = Annotated[tuple[str, ...], BeforeValidator(_split_list)]
Probability = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """The defaults written here are the `coco-small` profile's. docs/settings.md describes each setting."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, validate_default=True
    )

    profile: Literal["demo", "coco-small", "paper"] = "coco-small"
    seed: int = Field(0, ge=0, lt=2**32)
    weights_seed: int = Field(0, ge=0, lt=2**32)

    # Data
    data: str | None = None
    data_version: int = Field(2, ge=1, le=2)
    splits: Names = ()
    exclude_images: Names = ()
    demo_images: int = Field(4000, ge=100, le=200_000)
    unknown: Names = ()
    domains: Annotated[str, BeforeValidator(_join_domains)] = ""
    salience: float = Field(0.15, gt=0, le=1)
    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    image_size: int = Field(224, ge=32, le=1024)
    pooling: Literal["default", "patches", "stages"] = "patches"

    # Contexts
    contexts_per_domain: int = Field(6, ge=1, le=10_000)
    top_pairs: int = Field(40, ge=1, le=100_000)
    contexts_file: str | None = None
    tuning: bool = False

    # Pretraining
    embedding: int = Field(128, ge=1, le=4096)
    hidden: int = Field(192, ge=1, le=4096)
    image_input: Literal["first_step", "every_step"] = "every_step"
    standardise: bool = False
    embedding_scale: float = Field(0.25, gt=0)
    epochs: int = Field(4, ge=1, le=1000)
    listener_epochs: int = Field(1, ge=1, le=1000)
    batch_size: int = Field(64, ge=4)
    learning_rate: float = Field(8e-3, gt=0, le=1)
    one_cycle: bool = True
    weight_decay: float = Field(0.05, ge=0)
    dropout: Probability = 0.0
    listener_dropout: Probability = 0.3
    feature_dropout: Probability = 0.0
    word_loss: float = Field(0.0, ge=0)
    min_count: int = Field(3, ge=1)
    word_encoder: bool = True
    retrieved_fraction: float = Field(0.5, ge=0, le=1)

    # Speaking and playing
    alpha: float = Field(20.0, ge=0, le=10_000)
    belief: Literal["cumulative", "last"] = "cumulative"
    beam: int = Field(5, ge=1, le=1000)
    max_steps: int = Field(59, ge=12, le=1000)
    min_length: int = Field(36, ge=1, le=1000)
    block_repeats: bool = True
    likelihood_rate: float = Field(3e-4, gt=0, le=1)
    turns: int = Field(10, ge=1, le=1000)
    seeds: int = Field(3, ge=1, le=1000)
    alphas: Annotated[tuple[Annotated[float, Field(ge=0, le=10_000)], ...], BeforeValidator(_split_list)] = Field(
        (0, 1, 3, 10, 30, 100), min_length=1
    )

    # The second paper
    emergent_runs: int = Field(100, ge=1, le=10_000)
    emergent_episodes: int = Field(80_000, ge=4, le=10_000_000)
    emergent_long: bool = False

    # Where the work is done, and which extra measures are taken. These never change an exchange.
    judge: bool = True
    recorded_games: str | None = None
    jobs: int | None = Field(None, ge=1, le=MAX_WORKERS)
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    scheduler: str | None = None
    cache: str | None = None
    downloads: str | None = None

    @field_validator("*", mode="before")
    @classmethod
    def _coerce_value(cls, value: Any, info: Any) -> Any:
        annotation = cls.model_fields[info.field_name].annotation
        if isinstance(value, bool) and annotation is not bool:
            raise ValueError("a boolean is not a valid value")
        if isinstance(value, str) and info.field_name not in PATH_SETTINGS:
            value = unicodedata.normalize("NFKC", value) if info.field_name in ("unknown", "domains") else value
            is_choice = info.field_name == "device" or get_origin(annotation) is Literal
            return value.strip().lower() if is_choice else value.strip()
        return str(value) if isinstance(value, PathLike) else value

    @property
    def is_demo_world(self) -> bool:
        return self.profile == "demo" and self.data is None

    def create_config(self, config_class: type[T], **values: Any) -> T:
        """Return an instance of the dataclass `config_class`. A field not in `values` takes the setting of its name."""
        names = {field.name for field in dataclasses.fields(config_class)}  # type: ignore[arg-type]
        return config_class(**{name: value for name, value in self if name in names} | values)

    def list_differences(self, other: "Settings") -> list[str]:
        """Return the names of the settings that change results and have another value in `other`."""
        return [name for name, value in self if name not in RUNTIME_SETTINGS and value != getattr(other, name)]


# Settings that stay out of a run folder's name, and may differ each time that the folder is opened.
RUNTIME_SETTINGS = ("data", "judge", "recorded_games", "jobs", "device", "scheduler", "cache", "downloads")
PATH_SETTINGS = ("data", "recorded_games", "contexts_file", "cache", "downloads")
# For each setting that a format 1 record lacks, the value that gives the behaviour of that release.
FORMAT_1_SETTINGS: dict[str, Any] = {"weights_seed": 0, "data_version": 1, "exclude_images": (), "pooling": "default"}
FORMAT_1_SETTINGS |= {"word_encoder": False, "retrieved_fraction": 0, "min_length": 10, "block_repeats": False}

PROFILES: dict[str, dict[str, Any]] = {
    "demo": {
        "data_version": 1,
        "backbone": "resnet18.a1_in1k",
        "image_size": 96,
        "pooling": "stages",
        "embedding": 32,
        "hidden": 64,
        "epochs": 3,
        "retrieved_fraction": 0.2,
        "top_pairs": 12,
        "min_length": 12,
        "alpha": 10,
    },
    "coco-small": {},
    "paper": {
        **FORMAT_1_SETTINGS,
        "embedding": 256,
        "min_count": 4,
        "backbone": "resnet152.tv_in1k",
        "top_pairs": 200,
        "hidden": 512,
        "image_input": "first_step",
        "standardise": False,
        "embedding_scale": 1,
        "epochs": 5,
        "listener_epochs": 5,
        "batch_size": 128,
        "learning_rate": 1e-3,
        "one_cycle": False,
        "weight_decay": 0,
        "dropout": 0,
        "listener_dropout": 0,
        "feature_dropout": 0,
        "word_loss": 0,
        "alpha": 100,
        "belief": "last",
    },
}


def create_settings(**overrides: Any) -> Settings:
    """Return a profile's defaults with `overrides`. The default profile is `demo`, or `coco-small` with `data`."""
    for name in overrides:
        validate_name("setting", name, [*Settings.model_fields, "out"])
        if name in PATH_SETTINGS:
            validate_path(name, overrides[name])
    given = {name: value for name, value in overrides.items() if value is not None}
    profile = given.setdefault("profile", "coco-small" if "data" in given else "demo")
    try:
        return Settings(**PROFILES.get(str(profile).strip().lower(), {}) | given)
    except ValidationError as error:
        raise InputError("\n".join(_format_error(detail) for detail in error.errors())) from None


def _format_error(detail: Mapping[str, Any]) -> str:
    name, value = detail["loc"][0], detail["input"]
    annotation = Settings.model_fields[name].annotation
    choices = ["true", "false"] if annotation is bool else get_args(annotation)
    hint = format_suggestion(str(value).lower(), choices) if detail["type"] in ("literal_error", "bool_parsing") else ""
    return f"setting {name} = {value!r}: {detail['msg'].removeprefix('Value error, ')}{hint}"

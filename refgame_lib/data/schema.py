"""The fields of COCO files that the library reads, and their validation."""

import json
from pathlib import Path
from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, TypeAdapter, ValidationError
from typing_extensions import TypedDict  # pydantic refuses typing's own before Python 3.12

from refgame_lib.data.names import normalize_name
from refgame_lib.runtime.errors import InputError

MAX_FILE_BYTES = 2_000_000_000  # COCO's largest annotation file has 470 MB
MAX_REPORTED_ERRORS = 10


def parse_id(value: object) -> str:
    """Return the id `value` as text, so that 1, 1.0, "1" and "1.0" are one id."""
    if type(value) is int or (type(value) is float and value.is_integer()):
        return str(int(value))
    if not (isinstance(value, str) and (text := value.strip())):
        raise ValueError("an id must be a whole number or text")
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def _parse_name(value: object) -> str:
    if type(value) not in (str, int) or not (name := normalize_name(str(value))):
        raise ValueError("a name must be text")
    return name


def _parse_captions(value: object) -> list[str]:
    """A caption is text, a list of tokens, or a list of either."""
    if isinstance(value, str):
        return [value]
    if not isinstance(value, list):
        raise ValueError("a caption must be text, or a list of sentences or of tokens")
    texts = [text for item in value for text in _parse_captions(item)]
    is_tokens = 2 * sum(len(text.split()) > 1 for text in texts) < len(texts)
    return [" ".join(texts)] if is_tokens and all(isinstance(item, str) for item in value) else texts


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a boolean is not a number")
    return value


def _validate_box(box: list[float]) -> list[float]:
    if box and (len(box) != 4 or min(box[2:]) < 0):
        raise ValueError("a box must be [x, y, width, height], with no negative size")
    return box


Id = Annotated[str, PlainValidator(parse_id)]
Name = Annotated[str, PlainValidator(_parse_name)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Size = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_reject_boolean)]
FileName = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]


class ImageRecord(TypedDict):
    id: Id
    file_name: FileName
    width: NotRequired[Size | None]  # needed only for an image that has instances
    height: NotRequired[Size | None]


class CaptionedImageRecord(TypedDict):
    id: Id
    file_name: NotRequired[FileName | None]


class CategoryRecord(TypedDict):
    id: Id
    name: Name
    supercategory: NotRequired[Annotated[Name, BeforeValidator(lambda value: value or "none")]]


class InstanceRecord(TypedDict):
    image_id: Id
    category_id: Id
    area: NotRequired[Size | None]
    bbox: NotRequired[Annotated[list[Number], AfterValidator(_validate_box)] | None]
    segmentation: NotRequired[Any]  # most of a file's bytes, so validated only where `area` is unusable


class CaptionRecord(TypedDict):
    image_id: Id
    caption: Annotated[list[str], PlainValidator(_parse_captions)]
    is_rejected: NotRequired[bool | None]
    is_precanned: NotRequired[bool | None]


class InstancesFile(TypedDict):
    images: list[ImageRecord]
    categories: list[CategoryRecord]
    annotations: list[InstanceRecord]


class CaptionsFile(TypedDict):
    images: NotRequired[list[CaptionedImageRecord] | None]
    annotations: list[CaptionRecord]


def validate_file_size(path: Path) -> None:
    """Raise an `InputError` if the file at `path` is over the limit."""
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path} has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}. Use a subset.")


def read_json(path: Path) -> Any:
    """Return the content of the JSON file at `path`, which may be UTF-8, with or without a BOM, or UTF-16."""
    try:
        validate_file_size(path)
        return json.loads(path.read_bytes())
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not in UTF-8 ({error}); save it with that encoding") from error
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path} as JSON: {error}") from error


def validate_content(path: Path, content: Any, schema: Any) -> Any:
    """Return `content`, read from `path`, as `schema`; or raise an `InputError` that names each invalid field."""
    try:
        return TypeAdapter(schema).validate_python(content)
    except ValidationError as error:
        lines = []
        for detail in error.errors(include_url=False)[:MAX_REPORTED_ERRORS]:
            location = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in detail["loc"])
            message = detail["msg"].removeprefix("Value error, ")
            problem = " is missing" if detail["type"] == "missing" else f" = {detail['input']!r:.60}: {message}"
            lines.append(f"{path}: {location.lstrip('.') or 'the top level'}{problem}")
        omitted = [f"and {error.error_count() - len(lines)} more"] * (error.error_count() > len(lines))
        raise InputError("\n".join(["invalid fields (see docs/data.md):", *lines, *omitted])) from None

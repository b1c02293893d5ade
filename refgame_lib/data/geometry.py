"""The fraction of its image that an instance covers, from whichever of its fields are usable."""

import math
from itertools import chain
from operator import mul

from pycocotools import mask

from refgame_lib.data.schema import InstanceRecord

MAX_AREA_TO_BOX = 1.25  # an object lies inside its box; this allows for rounding


def compute_area_fraction(record: InstanceRecord, width: float, height: float) -> float:
    """Return the fraction of a `width` x `height` image that `record` covers, or raise a `ValueError`.

    The stated `area` is used if it fits the box; otherwise the segmentation's, and otherwise the box's.
    """
    pixel_count, area, box = width * height, record.get("area") or 0, record.get("bbox")
    box_area = max_area = 0.0
    if box and box[2] * box[3] > 0:
        box_width, box_height = (box[2] * width, box[3] * height) if max(box) <= 1 else box[2:]  # fractions, or pixels
        box_area, max_area = box_width * box_height, MAX_AREA_TO_BOX * (box_width + 1) * (box_height + 1)
    is_whole_image = area >= 0.99 * pixel_count and box_area < 0.9 * pixel_count
    if 1 < area <= max_area and not is_whole_image:
        return area / pixel_count
    if 0 < area <= 1 and area * pixel_count <= max_area:
        return area
    if segmented_area := _compute_segmented_area(record.get("segmentation"), pixel_count):
        return segmented_area / pixel_count
    if box_area:
        return box_area / pixel_count
    if 0 < area <= 1 or area > 1.01 * pixel_count:
        raise ValueError(f"area = {area:g} is not in pixels of a {width:g} x {height:g} image, and there is no bbox")
    if record.get("area") is None and box is None and record.get("segmentation") is None:
        raise ValueError("it needs an area, a segmentation or a bbox")
    return area / pixel_count


def _compute_segmented_area(segmentation: object, pixel_count: float) -> float:
    """Return the area in pixels of polygons, one flat polygon, or a run-length encoding."""
    try:
        if isinstance(segmentation, dict):
            counts = segmentation["counts"]
            return float(sum(counts[1::2]) if isinstance(counts, list) else mask.area(segmentation))
        if not isinstance(polygons := segmentation or [], list):
            raise TypeError
        if polygons and all(not isinstance(item, list) or len(item) == 2 for item in polygons):
            polygons = [polygons]  # coordinates or points, without the outer list
        area = 0.0
        for polygon in filter(None, polygons):
            values = list(chain.from_iterable(polygon)) if isinstance(polygon[0], list) else polygon
            x, y = values[::2], values[1::2]
            twice_area = abs(sum(map(mul, x, y[1:] + y[:1])) - sum(map(mul, y, x[1:] + x[:1])))  # the shoelace formula
            area += twice_area / 2 * (pixel_count if twice_area <= 2 and max(values) <= 1 else 1)
        if not math.isfinite(area):
            raise ValueError
        return area
    except (ValueError, TypeError, KeyError):
        raise ValueError(f"segmentation = {segmentation!r:.60} is not polygons or a run-length encoding") from None

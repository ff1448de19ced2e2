"""Specs: the frozen dataclasses from which a method builds its networks, and which a stored model keeps as JSON."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from hpejax.errors import UserError

Spec = TypeVar("Spec")

# The upper bounds are far past any real network's. They keep a damaged file from asking for hours or terabytes.
Positive = Annotated[float, Meta(gt=0, le=1e6)]
NonNegative = Annotated[float, Meta(ge=0, le=1e6)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1, le=2**16)]
CountOrZero = Annotated[int, Meta(ge=0, le=2**16)]
Depth = Annotated[int, Meta(ge=1, le=100)]
DepthOrZero = Annotated[int, Meta(ge=0, le=100)]
DType = Literal["float32", "bfloat16", "auto"]


def from_json(kind: type[Spec], content: Any) -> Spec:
    """A stored spec, checked against its annotations and by its `__post_init__`."""
    try:
        return msgspec.convert(content, kind)
    except msgspec.ValidationError as error:
        raise UserError(f"its spec is damaged or edited: {error}.") from error


def from_config(kind: type[Spec], section: Mapping[str, Any], key: str) -> Spec:
    """A spec from the section of a config under this key, whose other keys are ignored."""
    try:
        return msgspec.convert(section, kind)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, UserError):
            raise error.__cause__ from None
        fault, _, place = str(error).partition(" - at `$")
        leaf = re.sub(r"\[.*|`", "", place)
        raise UserError(f"`config.{key}{leaf}` is not valid: {fault[0].lower()}{fault[1:]}.") from error


def to_json(spec: object) -> Any:
    return json.loads(msgspec.json.encode(spec))

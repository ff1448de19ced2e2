"""How a method declares flags of its own for `evaluate` and `predict`."""

from typing import NamedTuple


class Option(NamedTuple):
    """A flag that reaches the predictor as a keyword argument, if given. A `list` holds comma-separated text."""

    name: str
    kind: type[str | float | bool | list[str]]
    help: str

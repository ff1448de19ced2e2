"""Keeps a command's outputs away from its inputs."""

from collections.abc import Iterable

from hpejax.errors import require
from hpejax.runtime.files import PathLike, resolved


def require_outside(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """What is written into an input's folder would be read as part of it the next time."""
    for path in inputs:
        require(
            not f"{resolved(output)}/".startswith(f"{resolved(path)}/"),
            f"{output} would write over or into the input {path}. Choose another place.",
        )

"""Mistakes that the user can mend."""

import contextlib
import difflib
import importlib
from collections.abc import Iterable, Iterator
from typing import Any


class UserError(ValueError):
    """Names the file or flag at fault and the cure. The commands print it without a traceback."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(choices)}."


def import_extra(module: str, extra: str) -> Any:
    """A library that only some features need."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(f"This needs {module}. Install it with: pip install 'hpejax[{extra}]'") from error


@contextlib.contextmanager
def reading(path: object, expected: str) -> Iterator[None]:
    """Puts the file's name on whatever goes wrong while parsing it."""
    try:
        yield
    except UserError as error:
        # An inner reader may have named a file in this folder already.
        raise UserError(str(error) if str(error).startswith(str(path)) else f"{path}: {error}") from error
    except FileNotFoundError as error:
        raise UserError(f"{error.filename or path}: no such file or folder. Check the path.") from error
    except Exception as error:  # Parsers raise nearly every type on damaged input.
        cause = f"no {error} in it" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise UserError(f"{path}: cannot be read as {expected} ({cause}). Is it complete?") from error

"""Mistakes that the user can mend."""

import contextlib
import difflib
import errno
import importlib
from collections.abc import Iterable, Iterator
from typing import Any

from hpejax import inputs


class UserError(ValueError):
    """Names the file or parameter at fault and the cure. The commands print it without a traceback.

    A message writes a parameter as `fps=` or `sync=False`, and a config's key as `config.data.train`, in backticks.
    The commands respell those as flags.
    """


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
    inputs.note(path)
    try:
        yield
    except UserError as error:
        # An inner reader may have named a file in this folder already.
        raise UserError(str(error) if str(error).startswith(str(path)) else f"{path}: {error}") from error
    except FileNotFoundError as error:
        raise UserError(f"{error.filename or path}: no such file or folder. Check the path.") from error
    except Exception as error:  # Parsers raise nearly every type on damaged input.
        raise UserError(f"{path}: cannot be read as {expected} ({cause_of(error)}). Is it complete?") from error


@contextlib.contextmanager
def writing(path: object) -> Iterator[None]:
    """Puts the file's name on a full disk or a missing permission."""
    try:
        yield
    except OSError as error:
        cure = "Make room" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Check the place"
        raise UserError(f"{path}: cannot be written ({cause_of(error)}). {cure}, and run the command again.") from error


def cause_of(error: BaseException) -> str:
    """Another library's error in a few words."""
    words = f"no {error} in it" if type(error) is KeyError else getattr(error, "strerror", None) or str(error)
    words = words.partition("\n")[0].partition(" [source locations")[0]
    return words if len(words) < 200 else f"{words[:60]} ... {words[-130:]}"

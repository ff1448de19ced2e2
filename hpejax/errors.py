"""Errors that the user can fix: a wrong argument, a missing or damaged file, a full disk."""

import contextlib
import difflib
import errno
import importlib
import json
import pickle
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from hpejax import inputs


class UserError(ValueError):
    """Names the file or parameter at fault, and what to do. The commands print it without a traceback.

    A message writes a parameter as `fps=` or `sync=False`, and a config's key as `config.data.train`, in backticks.
    The commands respell those as flags.
    """


def require(condition: object, message: str) -> None:
    """Raises `UserError(message)` unless the condition holds."""
    if not condition:
        raise UserError(message)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them.

    Example:
        >>> suggestion("smok", ["paper", "smoke"])
        'Did you mean smoke?'
    """
    choices = list(choices)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(choices)}."


def import_extra(module: str, extra: str) -> Any:
    """Imports an optional dependency, or says which of hpejax's extras installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(f"This needs {module}. Install it with: pip install 'hpejax[{extra}]'") from error


@contextlib.contextmanager
def naming(path: object) -> Iterator[None]:
    """Puts the file's name on a `UserError` from code that checks its content. Any other exception passes."""
    try:
        yield
    except UserError as error:
        if str(error).startswith(str(path)):  # An inner reader has named this file, or one in this folder.
            raise
        raise UserError(f"{path}: {error}") from error


@contextlib.contextmanager
def reading(path: object, expected: str) -> Iterator[None]:
    """Turns whatever goes wrong while parsing a file into a `UserError` that names it.

    It cannot tell a bug from a damaged file, so wrap only the parser; for other code, use `naming`.

    Args:
        expected: what the file should be, such as "a video".
    """
    inputs.note(path)
    try:
        with naming(path):
            yield
    except (UserError, NameError):  # No file causes a NameError.
        raise
    except FileNotFoundError as error:
        raise UserError(f"{error.filename or path}: no such file or folder. Check the path.") from error
    except Exception as error:  # Parsers raise nearly every type on damaged input.
        raise UserError(f"{path}: cannot be read as {expected} ({cause_of(error)}). {_advice(error)}") from error


def _advice(error: Exception) -> str:
    if isinstance(error, PermissionError | IsADirectoryError | NotADirectoryError):
        return "Check the path and its permissions."
    if isinstance(error, MemoryError):
        return "It does not fit in memory."
    ends_early = isinstance(error, json.JSONDecodeError) and error.pos >= len(error.doc.rstrip())
    if ends_early or isinstance(error, EOFError | zipfile.BadZipFile | zlib.error | pickle.UnpicklingError):
        return "Is it complete?"
    return "Check its format."


@contextlib.contextmanager
def writing(path: object) -> Iterator[None]:
    """Puts the file's name on a full disk or a missing permission."""
    try:
        yield
    except OSError as error:
        cure = "Make room" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Check the path and its permissions"
        raise UserError(f"{path}: cannot be written ({cause_of(error)}). {cure}, and run the command again.") from error


def cause_of(error: BaseException) -> str:
    """Another library's error as one short line."""
    if type(error) is KeyError:
        return f"no {error} in it"
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    line = text.partition("\n")[0].partition(" [source locations")[0]
    return line if len(line) < 200 else f"{line[:60]} ... {line[-130:]}"

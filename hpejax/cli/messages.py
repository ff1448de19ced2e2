"""The library's messages in the command line's words."""

import logging
import re

_PARAMETER = re.compile(r"`(?P<name>config(?:\.\w+)+(?=[=`])|[a-z_0-9]+(?==))(?:=(?P<value>[^`]*))?`")
_FLAG_OF = {"inputs": "input"}


def with_flags(message: str) -> str:
    """Respells the parameters that a message names, as `errors.UserError` describes them.

    Example:
        >>> with_flags("Give `fps=`, or `sync=False`.")
        'Give --fps, or --nosync.'
    """

    def flag(match: re.Match[str]) -> str:
        name = _FLAG_OF.get(match["name"], match["name"])
        if match["value"] in ("True", "False"):
            return f"--{name}" if match["value"] == "True" else f"--no{name}"
        return f"--{name}={match['value']}" if match["value"] else f"--{name}"

    return _PARAMETER.sub(flag, message)


class FlagFormatter(logging.Formatter):
    """Applies `with_flags` to a log's lines."""

    def format(self, record: logging.LogRecord) -> str:
        return with_flags(super().format(record))

"""What a command prints when it fails: one line for the user's error, and a traceback for a bug."""

import sys
import traceback

from absl import flags

from hpejax.cli.messages import with_flags
from hpejax.errors import UserError, cause_of

_BUG = (
    "this is an unexpected failure, most likely a bug in hpejax and no fault of your command or files. "
    "Please report it with the traceback above, the command, and what `hpejax --version` prints."
)


def report(error: Exception, *, show_traceback: bool) -> None:
    """Prints the error to standard error. The last line starts with "error: "."""
    message = _user_message(error)
    if message is None or show_traceback:
        traceback.print_exception(error)
    elif _hides_foreign_error(error):
        message += " (--traceback shows the details.)"
    print(f"error: {message or _BUG}", file=sys.stderr)


def _user_message(error: Exception) -> str | None:
    """None for an error that the user cannot fix."""
    if isinstance(error, flags.Error):
        return f"{error}. See --help.".replace("?.", "?")
    if isinstance(error, UserError | OSError):
        return with_flags(str(error) or repr(error))
    # gcsfs is optional, and cannot have raised anything unless it has been imported.
    if isinstance(error, getattr(sys.modules.get("gcsfs.retry"), "HttpError", ())):
        return f"the bucket refused ({cause_of(error)}). Check its name, and your credentials."
    if isinstance(error, MemoryError) or str(error).startswith("RESOURCE_EXHAUSTED"):
        return f"out of memory ({cause_of(error)}). Use a smaller batch or input, or a machine with more memory."
    return None


def _hides_foreign_error(error: BaseException) -> bool:
    """Whether the message stands for another library's exception, of which it quotes at most one line."""
    cause = error.__cause__
    while isinstance(cause, UserError):
        cause = cause.__cause__
    return cause is not None and not isinstance(cause, OSError)

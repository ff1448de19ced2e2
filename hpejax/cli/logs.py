"""A command's log on standard error."""

import logging

from absl import logging as absl_logging

from hpejax.cli.messages import FlagFormatter


def start() -> None:
    """Shows hpejax's own messages in the command line's words, and other libraries' only from warnings up."""
    absl_logging.set_verbosity(absl_logging.WARNING)
    for library in (absl_logging.get_absl_logger(), logging.getLogger("asyncio"), logging.getLogger("gcsfs")):
        library.setLevel(logging.CRITICAL)  # These log a traceback for each error that is also raised.
    handler = logging.StreamHandler()
    handler.setFormatter(FlagFormatter())
    logger = logging.getLogger("hpejax")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False


def show_only_errors() -> None:
    """For every process of a job but its leader."""
    logging.getLogger("hpejax").setLevel(logging.ERROR)

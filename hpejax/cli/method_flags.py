"""Flags for the options that the methods declare."""

import collections
import sys
from collections.abc import Callable, Mapping
from typing import Any

from absl import flags

from hpejax import methods
from hpejax.cli.messages import with_flags
from hpejax.errors import require
from hpejax.options import Option

_DEFINERS: dict[type, Callable[..., flags.FlagHolder]] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_bool,
    list: flags.DEFINE_list,
}


class MethodFlags:
    """Defines every method's flags for one command. A model accepts only those of its own method."""

    def __init__(self, command: str) -> None:
        self._declarations: dict[str, dict[str, Option]] = collections.defaultdict(dict)  # By name, then by method.
        for method in methods.NAMES:
            for option in methods.options(method, command):
                self._declarations[option.name][method] = option
        for name, by_method in self._declarations.items():
            option = merged(by_method)
            _DEFINERS[option.kind](name, None, with_flags(option.help), module_name=sys.argv[0])

    def given(self, method: str) -> dict[str, Any]:
        """The flags on the command line, as keyword arguments for this method's predictor."""
        values = {name: flags.FLAGS[name].value for name in self._declarations if flags.FLAGS[name].present}
        for name in values:
            require(method in self._declarations[name], f"--{name} does not apply to a {method} model. Leave it out.")
        return values


def merged(by_method: Mapping[str, Option]) -> Option:
    """One option for methods that declare the same name. Each distinct help is followed by the methods that gave it."""
    first = next(iter(by_method.values()))
    if any(option.kind is not first.kind for option in by_method.values()):
        raise TypeError(f"The methods {', '.join(by_method)} declare the option {first.name} with different kinds.")
    methods_by_help = collections.defaultdict(list)
    for method, option in by_method.items():
        methods_by_help[option.help].append(method)
    return first._replace(help=" ".join(f"{text} [{', '.join(names)}]" for text, names in methods_by_help.items()))

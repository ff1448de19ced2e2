"""The options that methods declare, against the predictors that receive them."""

import ast
import functools
import inspect
import textwrap

import pytest

from hpejax import methods
from hpejax.cli.method_flags import merged
from hpejax.options import Option
from hpejax.predictors import Predictor

RECEIVERS = {"evaluate": "evaluate", "predict": "_predict", "export": "signature"}


def accepted(function, predictor):
    """A function's named parameters, with those of whatever it passes its `**options` to."""
    parameters = inspect.signature(function).parameters.values()
    names = {p.name for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)}
    for parameter in parameters:
        if parameter.kind is parameter.VAR_KEYWORD:
            for callee in callees(inspect.unwrap(function), parameter.name, predictor):
                names |= accepted(callee, predictor)
    return names


def callees(function, options, predictor):
    """The methods of the predictor, and the module's functions and classes, that it calls with `**options`."""
    scope = function.__globals__ | {"self": predictor}
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
        if isinstance(node, ast.Call) and f"**{options}" in map(ast.unparse, node.keywords):
            first, *attributes = ast.unparse(node.func).split(".")
            if first in scope:
                yield functools.reduce(getattr, attributes, scope[first])


@pytest.mark.parametrize("command", RECEIVERS)
@pytest.mark.parametrize("method", methods.NAMES)
def test_each_option_is_a_parameter_of_the_predictor(method, command):
    module = methods.module(method, "predictor")
    (predictor,) = (kind for kind in Predictor.__subclasses__() if kind.__module__ == module.__name__)
    declared = [option.name for option in methods.options(method, command)]
    assert len(set(declared)) == len(declared)
    assert set(declared) <= accepted(getattr(predictor, RECEIVERS[command]), predictor)


def test_methods_that_share_a_name_each_keep_their_help():
    pose = Option("start", str, "The first pose.")
    time = Option("start", str, "The first second.")
    assert merged({"a": pose, "b": time, "c": pose}).help == "The first pose. [a, c] The first second. [b]"


def test_methods_cannot_give_one_name_two_kinds():
    with pytest.raises(TypeError, match="a, b declare the option start"):
        merged({"a": Option("start", str, ""), "b": Option("start", int, "")})

"""The options that methods declare, against the predictors that receive them."""

import inspect

import pytest

from hpejax import methods
from hpejax.cli.method_flags import merged
from hpejax.options import Option
from hpejax.predictors import Predictor

RECEIVERS = {"evaluate": "evaluate", "predict": "_predict", "export": "signature"}


def keywords(function):
    """Its named parameters, and whether it takes others too."""
    parameters = inspect.signature(function).parameters.values()
    named = {p.name for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)}
    return named, any(p.kind is p.VAR_KEYWORD for p in parameters)


def accepted(predictor, name):
    """What a method takes, counting for its `**options` what the other methods that it calls take."""
    function = inspect.unwrap(getattr(predictor, name))
    named, takes_others = keywords(function)
    if takes_others:
        for called in function.__code__.co_names:
            if called != name and inspect.isfunction(getattr(predictor, called, None)):
                named |= accepted(predictor, called)
    return named


@pytest.mark.parametrize("command", RECEIVERS)
@pytest.mark.parametrize("method", methods.NAMES)
def test_each_option_is_a_parameter_of_the_predictor(method, command):
    module = methods.module(method, "predictor")
    (predictor,) = (kind for kind in Predictor.__subclasses__() if kind.__module__ == module.__name__)
    declared = [option.name for option in methods.options(method, command)]
    assert len(set(declared)) == len(declared)
    assert set(declared) <= accepted(predictor, RECEIVERS[command])


def test_methods_that_share_a_name_each_keep_their_help():
    pose = Option("start", str, "The first pose.")
    time = Option("start", str, "The first second.")
    assert merged({"a": pose, "b": time, "c": pose}).help == "The first pose. [a, c] The first second. [b]"


def test_methods_cannot_give_one_name_two_kinds():
    with pytest.raises(TypeError, match="a, b declare the option start"):
        merged({"a": Option("start", str, ""), "b": Option("start", int, "")})

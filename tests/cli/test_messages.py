"""The library names parameters, and the command line respells them as flags."""

import ast
import logging
import re
from pathlib import Path

import pytest

import hpejax
from hpejax.__main__ import COMMANDS
from hpejax.cli.messages import FlagFormatter, with_flags

PACKAGE = Path(hpejax.__file__).parent
OTHER_PROGRAMS_FLAGS = {"--format"}  # AlphaPose's.


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Give `fps=`.", "Give --fps."),
        ("`image_size=1920x1080` or `true_2d=`", "--image_size=1920x1080 or --true_2d"),
        ("`sync=False`, `angles=True`", "--nosync, --angles"),
        ("Give `inputs=` once.", "Give --input once."),
        ("`config.data.train` is empty", "--config.data.train is empty"),
        ("Use `config.batch_size=32`.", "Use --config.batch_size=32."),
        ("`config.flips=False`", "--noconfig.flips"),
        ("`config=my configs/a=b.py`: no such file", "--config=my configs/a=b.py: no such file"),
    ],
)
def test_a_parameter_becomes_its_flag(message, expected):
    assert with_flags(message) == expected


@pytest.mark.parametrize("message", ["It has no `joints_3d`.", "fps=30", "runs/lr=1/config.json", "`a + b = c`"])
def test_other_text_is_left_alone(message):
    assert with_flags(message) == message


def test_a_log_line_is_respelled_after_its_arguments_are_filled_in():
    record = logging.makeLogRecord({"msg": "Assuming `fps=%d`.", "args": (30,)})
    assert FlagFormatter().format(record) == "Assuming --fps=30."


def test_only_the_command_line_names_a_flag():
    found = []
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE).with_suffix("").as_posix()
        if name.startswith("cli/") or name == "__main__" or name.removesuffix("/__main__") in COMMANDS:
            continue
        if name == "formats/weights/wheels":  # It writes a command line for pip.
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                flags = set(re.findall(r"(?<![\w-])--[a-z][\w.]*\w", node.value)) - {"--help", *OTHER_PROGRAMS_FLAGS}
                found += [f"{name}.py:{node.lineno}: {flag}" for flag in flags]
    assert not found

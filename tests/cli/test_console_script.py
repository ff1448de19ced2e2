"""`hpejax COMMAND`, and how a command reports a failure. None of this imports JAX, so each process is quick."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import hpejax
from hpejax.__main__ import COMMANDS

ROOT = Path(__file__).parents[2]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, timeout=60)


def test_the_help_lists_every_command():
    job = python("-m", "hpejax", "--help")
    assert job.returncode == 0
    for command in COMMANDS:
        assert f"\n  {command} " in job.stdout


def test_the_installed_script_prints_the_version():
    module, function = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["hpejax"].split(":")
    job = python("-c", f"from {module} import {function}; {function}()", "--version")
    assert job.stdout == f"hpejax {hpejax.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_help_is_its_modules_and_needs_no_jax(command):
    job = python("-X", "importtime", "-m", "hpejax", command, "--help")
    assert job.returncode == 0, job.stderr
    assert "--[no]traceback" in job.stdout
    assert job.stdout == python("-m", f"hpejax.{command}", "--help").stdout
    assert "jax" not in {line.rpartition("|")[2].strip() for line in job.stderr.splitlines()}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "commands:"),
        (["lanch"], "error: lanch is not a command. Did you mean launch?"),
        (["launch", "--config=canonpose", "--config.steps=0"], "error: --config.steps must be positive"),
        (["simulate", "--input=a", "--input=b"], "error: --input is given 2 times"),
    ],
)
def test_a_mistake_is_named(arguments, cause):
    job = python("-m", "hpejax", *arguments)
    assert job.returncode == 1
    assert cause in job.stderr
    assert "Traceback" not in job.stderr


def failure_of(statement, *flags):
    """Standard error of a command whose work is this one statement."""
    program = f"""
import json
from hpejax import cli, errors
def main():
    {statement}
cli.run(main, "", required=[])
"""
    job = python("-c", program, *flags)
    assert job.returncode == 1
    return job.stderr


def test_a_users_error_shows_its_traceback_and_causes_only_if_asked():
    statement = "with errors.reading('a.json', 'JSON'): json.loads('x')"
    (line,) = failure_of(statement).splitlines()
    assert line.startswith("error: a.json: cannot be read as JSON")
    assert "--traceback" in line
    shown = failure_of(statement, "--traceback")
    assert "JSONDecodeError" in shown
    assert "direct cause" in shown
    assert shown.splitlines()[-1].startswith("error: a.json")


@pytest.mark.parametrize("error", ["KeyError('width')", "ValueError('shapes differ')"])
def test_any_other_exception_is_reported_as_a_bug(error):
    shown = failure_of(f"raise {error}")
    assert shown.startswith("Traceback")
    assert "bug in hpejax" in shown.splitlines()[-1]


@pytest.mark.parametrize("error", ["MemoryError()", "RuntimeError('RESOURCE_EXHAUSTED: 80 GB')"])
def test_a_lack_of_memory_is_no_bug(error):
    (line,) = failure_of(f"raise {error}").splitlines()
    assert line.startswith("error: out of memory")

"""The console script. `hpejax COMMAND` and `python -m hpejax COMMAND` are `python -m hpejax.COMMAND`."""

import runpy
import sys

import hpejax
from hpejax.errors import suggestion

COMMANDS = {
    "mocap": "Capture people's 3D motion from the keypoints of one camera or several.",
    "launch": "Train a model, or resume its training.",
    "evaluate": "Score a model on labelled data.",
    "predict": "Run a model on your own data.",
    "export": "Write a model as a program that needs only JAX.",
    "convert": "Convert published PyTorch weights to a stored model.",
    "simulate": "Simulate an event camera's recording from a video.",
}


def main() -> None:
    """Runs the command that `sys.argv` names, with the flags after it."""
    if len(sys.argv) < 2:
        sys.exit(_help())
    command = sys.argv.pop(1)
    if command in ("-h", "-help", "--help"):
        print(_help())
    elif command == "--version":
        print(f"hpejax {hpejax.__version__}")
    elif command in COMMANDS:
        runpy.run_module(f"hpejax.{command}", run_name="__main__", alter_sys=True)
    else:
        sys.exit(f"error: {command} is not a command. {suggestion(command, COMMANDS)}")


def _help() -> str:
    commands = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    return f"""Human pose estimation and motion capture in JAX.

  hpejax COMMAND [FLAGS ...]
  hpejax COMMAND --help
  hpejax --version

commands:
{commands}"""


if __name__ == "__main__":
    main()

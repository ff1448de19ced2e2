"""Runs a model on your own data.

python -m hpejax.predict --model=MODEL --input=PATH [--input=PATH ...] --output=FILE
"""

import itertools
from pathlib import Path

from absl import flags

from hpejax import cli, methods
from hpejax.errors import require


def main(method_flags: cli.MethodFlags) -> None:
    inputs, output = cli.FLAGS.input, cli.FLAGS.output
    for flag, path in itertools.product(("output", "overlay"), map(Path, inputs)):
        target = cli.FLAGS[flag].value
        require(
            not (target and Path(target).resolve().is_relative_to(path.resolve())),
            f"--{flag}={target} would write over or into the input {path}. Choose another place.",
        )

    from hpejax import store  # Late, so that --help and mistyped flags answer at once.

    model = store.load(cli.FLAGS.model)
    methods.make_predictor(model).predict(inputs, output, **method_flags.given(model.method))


if __name__ == "__main__":
    flags.DEFINE_string("model", None, cli.MODEL_HELP)
    flags.DEFINE_multi_string("input", None, "A file or folder. For a lifter, one for each camera of a take.")
    flags.DEFINE_string("output", None, "The file to write. Its extension chooses the format.")
    declared = cli.MethodFlags("predict")
    cli.run(lambda: main(declared), __doc__, required=["model", "input", "output"])

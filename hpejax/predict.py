"""Runs a model on your own data.

hpejax predict --model=MODEL --input=PATH [--input=PATH ...] --output=FILE
"""

from absl import flags

from hpejax import cli, methods


def main(method_flags: cli.MethodFlags) -> None:
    from hpejax import store  # Late, so that --help and mistyped flags answer at once.

    model = store.load(cli.FLAGS.model)
    methods.make_predictor(model).predict(cli.FLAGS.input, cli.FLAGS.output, **method_flags.given(model.method))


if __name__ == "__main__":
    flags.DEFINE_string("model", None, cli.MODEL_HELP)
    flags.DEFINE_multi_string("input", None, "The file or folder to read. For a lifter, give one for each camera.")
    flags.DEFINE_string("output", None, "The file to write. Its extension chooses the format.")
    declared = cli.MethodFlags("predict")
    cli.run(lambda: main(declared), __doc__, required=["model", "input", "output"])

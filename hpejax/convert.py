"""Converts published PyTorch weights to a stored model.

  hpejax convert --config=configs/posec3d.py:paper --weights=FILE.pth --output=DIR [--config.KEY=VALUE ...]

The config says what the file does not, such as the size of the input and the names of the classes.
"""

from absl import flags
from etils import epath

from hpejax import cli, methods
from hpejax.errors import require


def main(config_flags: cli.ConfigFlags) -> None:
    config = config_flags.load()
    output = epath.Path(cli.FLAGS.output)

    from hpejax import store  # Late, so that --help and mistyped flags answer at once.
    from hpejax.runtime import files

    require(files.is_vacant(output), f"--output={output} exists already. Name a new folder.")
    store.save(methods.import_weights(config, cli.FLAGS.weights), output)
    print(f"The model is in {output}")


if __name__ == "__main__":
    declared = cli.ConfigFlags()
    flags.DEFINE_multi_string(
        "weights", None, "A .pth file of weights. Give one for each network of the config, in order."
    )
    flags.DEFINE_string("output", None, "The folder to store the model in.")
    cli.run(lambda: main(declared), __doc__, required=["config", "weights", "output"], config=declared)

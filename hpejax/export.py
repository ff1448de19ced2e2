"""Writes a model's array function, with its weights and normalisation, as a `jax.export` artefact.

  hpejax export --model=MODEL --output=FILE

It takes any batch size, and runs on CPU, CUDA and TPU with JAX alone:

  jax.export.deserialize(bytearray(pathlib.Path(FILE).read_bytes())).call(*inputs)
"""

from absl import flags
from etils import epath

from hpejax import cli, inputs, methods
from hpejax.errors import import_extra, require


def main(method_flags: cli.MethodFlags) -> None:
    output = epath.Path(cli.FLAGS.output)
    require(
        not output.is_dir() and output.suffix.lower() not in (".json", ".jsonl", ".npz", ".py"),
        f"--output={output} is a folder, or named like a model's or a config's file. Name one such as model.jaxexport.",
    )
    import_extra("flatbuffers", "export")

    from hpejax import exporting, store  # Late, so that --help and mistyped flags answer at once.
    from hpejax.runtime.files import write_bytes

    with inputs.protected():
        model = store.load(cli.FLAGS.model)
        signature = methods.make_predictor(model).signature(**method_flags.given(model.method))
        exported = exporting.exported(signature)
        write_bytes(output, bytes(exported.serialize()))
    print(f"Wrote {output}.\n{exporting.description(exported, list(signature.inputs))}")


if __name__ == "__main__":
    flags.DEFINE_string("model", None, cli.MODEL_HELP)
    flags.DEFINE_string("output", None, "The file to write the exported model to, such as model.jaxexport.")
    declared = cli.MethodFlags("export")
    cli.run(lambda: main(declared), __doc__, required=["model", "output"])

"""Scores a model on labelled data and prints one JSON object.

hpejax evaluate --model=MODEL --data=PATH
"""

import json

from absl import flags

from hpejax import cli, methods


def main(method_flags: cli.MethodFlags) -> None:
    # Late, so that --help and mistyped flags answer at once.
    from hpejax import datasets, store
    from hpejax.runtime import hosts

    model = store.load(cli.FLAGS.model)
    with hosts.together():
        hosts.require_same(datasets.fingerprint(model.variables), "models")
        report = methods.make_predictor(model).evaluate(cli.FLAGS.data, **method_flags.given(model.method))
    if hosts.is_leader():
        print(json.dumps(report.scores, indent=2))


if __name__ == "__main__":
    flags.DEFINE_string("model", None, cli.MODEL_HELP)
    flags.DEFINE_string("data", None, "The data to score on, such as a poses file with `joints_3d`.")
    declared = cli.MethodFlags("evaluate")
    cli.run(lambda: main(declared), __doc__, required=["model", "data"], cluster=True)

"""Turns a video into the events that an event camera would have seen.

python -m hpejax.simulate --input=VIDEO --output=FILE.npz

Brightness is taken to change evenly between frames, so fast motion needs a high frame rate.
"""

from absl import flags

from hpejax import cli, inputs
from hpejax.errors import require


def main() -> None:
    options = cli.FLAGS
    require(options.threshold >= 0.01, "--threshold must be 0.01 or more.")
    require(0 <= options.noise <= 100, "--noise must be from 0 to 100.")

    from hpejax import datasets, formats, synthetic  # Late, so that --help and mistyped flags answer at once.
    from hpejax.runtime import files

    save = files.choose_writer(options.output, {".npz": formats.write_events})
    sensor = synthetic.EventSensor(options.threshold, noise=options.noise)
    with inputs.protected():
        recording = datasets.simulate_recording(options.input, sensor, seed=options.seed)
        save(options.output, recording)
    print(f"Wrote {recording.counts.sum():,} simulated events to {options.output}")


if __name__ == "__main__":
    flags.DEFINE_string("input", None, "The video.")
    flags.DEFINE_string("output", None, "The .npz file to write, with the events and the grey frames.")
    flags.DEFINE_float("threshold", 0.2, "The change in log intensity that fires an event.")
    flags.DEFINE_float("noise", 0.1, "The events a second that each pixel fires for no reason.")
    flags.DEFINE_integer("seed", 0, "Of the noise and of the pixels' thresholds.", lower_bound=0)
    cli.run(main, __doc__, required=["input", "output"])

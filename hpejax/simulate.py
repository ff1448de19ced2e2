"""Turns a video into the events that an event camera would have seen.

  hpejax simulate --input=VIDEO --output=FILE.npz

Brightness is interpolated between frames, so fast motion needs a high frame rate.
"""

from absl import flags

from hpejax import cli, inputs
from hpejax.errors import require

# Past these limits the events would fill the memory. No real sensor comes near them.
_MIN_THRESHOLD = 0.01
_MAX_NOISE = 100


def main() -> None:
    options = cli.FLAGS
    require(options.threshold >= _MIN_THRESHOLD, f"--threshold must be {_MIN_THRESHOLD} or more.")
    require(0 <= options.noise <= _MAX_NOISE, f"--noise must be from 0 to {_MAX_NOISE}.")

    from hpejax import datasets, formats, synthetic  # Late, so that --help and mistyped flags answer at once.
    from hpejax.runtime import files

    save = files.choose_writer(options.output, {".npz": formats.write_events})
    sensor = synthetic.EventSensor(options.threshold, noise=options.noise)
    with inputs.protected():
        recording = datasets.simulate_recording(options.input, sensor, seed=options.seed)
        save(options.output, recording)
    print(f"Wrote {recording.counts.sum():,} simulated events to {options.output}")


if __name__ == "__main__":
    flags.DEFINE_string("input", None, "The video to simulate events from.")
    flags.DEFINE_string("output", None, "The .npz file to write, with the events and the grey frames.")
    flags.DEFINE_float("threshold", 0.2, "The change in log intensity that fires an event.")
    flags.DEFINE_float("noise", 0.1, "The sensor's background noise, in events per pixel per second.")
    flags.DEFINE_integer("seed", 0, "The random seed for the sensor's noise and thresholds.", lower_bound=0)
    cli.run(main, __doc__, required=["input", "output"])

"""Turns the videos or keypoints of uncalibrated cameras into 3D motion.

  python -m hpejax.mocap --input=CAMERA [--input=CAMERA ...] --output=DIR

A CAMERA is a video or any keypoint file or folder, and a folder of those is a whole take. DIR gets motion.npz,
cameras.toml, each person's .trc and .csv, and the videos' keypoints/, which the same command uses again.
"""

import logging

from absl import flags

from hpejax import cli, inputs
from hpejax.mocap import capture
from hpejax.options import DETECTOR

_log = logging.getLogger("hpejax.mocap")


def main() -> None:
    given = cli.FLAGS

    # Late, so that --help and mistyped flags answer at once.
    from etils import epath

    from hpejax.motion.captured import KEYPOINTS, check_folder

    check_folder(given.output, tuple(given.input))
    with inputs.protected():
        motion = capture(
            given.input,
            height=given.height,
            calibration=given.calibration,
            people=given.people,
            fps=given.fps or (),
            skeleton=given.skeleton,
            image_size=given.image_size,
            focal=given.focal,
            sync=given.sync,
            model=given.model,
            detector=given.detector,
            keypoints=epath.Path(given.output) / KEYPOINTS,
        )
        motion.save_folder(given.output, angles=given.angles)
    _log.info("Wrote %s: %s", given.output, motion.summary())


if __name__ == "__main__":
    flags.DEFINE_multi_string("input", None, "A camera's video or keypoints, once for each; or a folder of those.")
    flags.DEFINE_string("output", None, "The folder to write the results into.")
    flags.DEFINE_float("height", None, "The most prominent person's height in metres, for the scale. 1.7 by default.")
    flags.DEFINE_string("calibration", None, "A TOML file of Pose2Sim or Anipose, whole or with intrinsics only.")
    flags.DEFINE_integer("people", None, "Keep only so many people, the most prominent. By default everybody.")
    flags.DEFINE_list("fps", None, "Frames a second, or 30,60 for two cameras. By default the files' own, or else 30.")
    flags.DEFINE_string("skeleton", None, "A skeleton's name or JSON file, for files that do not name their joints.")
    flags.DEFINE_string("image_size", None, "WIDTHxHEIGHT of the images, or 1920x1080,1080x1920 for two cameras.")
    flags.DEFINE_float("focal", None, "The focal length of a single camera, in pixels. By default a phone's.")
    flags.DEFINE_bool("sync", None, "Estimate each camera's time offset, the default. --nosync trusts frame numbers.")
    flags.DEFINE_bool("angles", False, "Fit a body, and add its joint angles to each .csv.")
    flags.DEFINE_string("model", "lifter", "The CanonPose model to lift with, such as a run's folder.")
    flags.DEFINE_string(DETECTOR.name, None, DETECTOR.help)
    cli.run(main, __doc__, required=["input", "output"])

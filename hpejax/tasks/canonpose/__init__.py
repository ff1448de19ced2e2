"""CanonPose: 3D pose from the 2D keypoints of uncalibrated cameras, with no 3D labels."""

from hpejax import skeletons
from hpejax.options import Option

EVALUATE_OPTIONS = (
    Option("skeleton", str, f"For files that do not name their joints: {', '.join(skeletons.NAMES)} or FILE.json."),
    Option("fuse", bool, "Fuse the views into one pose, which is the default. --nofuse lifts each alone."),
)
PREDICT_OPTIONS = (
    *EVALUATE_OPTIONS,
    Option(
        "fps", list, "Frames a second: one number, or one for each camera, as in 30,60. 30 if the files do not say."
    ),
    Option("height", float, "The person's height in metres, which sets the scale. 1.7 by default."),
    Option("sync", bool, "Estimate and remove each camera's lag, which is the default. --nosync trusts frame numbers."),
    Option("angles", bool, "Fit a body, and add its joint angles to a .csv or .npz output."),
    Option("image_size", str, "WIDTHxHEIGHT, for files whose coordinates are fractions of the image."),
)

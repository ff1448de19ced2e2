"""CanonPose: 3D pose from the 2D keypoints of uncalibrated cameras, with no 3D labels."""

from hpejax.options import FPS, IMAGE_SIZE, SKELETON, Option

EVALUATE_OPTIONS = (
    SKELETON,
    Option("fuse", bool, "Fuse the views into one pose, which is the default. --nofuse lifts each alone."),
)
PREDICT_OPTIONS = (
    *EVALUATE_OPTIONS,
    FPS,
    IMAGE_SIZE,
    Option("height", float, "The person's height in metres, which sets the scale. 1.7 by default."),
    Option("sync", bool, "Estimate and remove each camera's lag, which is the default. --nosync trusts frame numbers."),
    Option("angles", bool, "Fit a body, and add its joint angles to a .csv or .npz output."),
)

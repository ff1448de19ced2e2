"""CanonPose: 3D pose from the 2D keypoints of uncalibrated cameras, with no 3D labels."""

from hpejax.options import DETECTOR, FPS, IMAGE_SIZE, SKELETON, SUBJECTS, Option

_LIFTING = (
    SKELETON,
    Option("fuse", bool, "Fuse the views into one pose, which is the default. `fuse=False` lifts each alone."),
)
EVALUATE_OPTIONS = (
    *_LIFTING,
    SUBJECTS,
    Option("detections", str, "For Human3.6M, 3DHP and SkiPose: the folder of your detections in their videos."),
    Option("true_2d", bool, "On Human3.6M, 3DHP or SkiPose: lift their own 2D labels instead."),
    Option("stride", int, "On Human3.6M, 3DHP or SkiPose: score every so many frames. By default 64, 1 and 1."),
)
PREDICT_OPTIONS = (
    *_LIFTING,
    FPS,
    IMAGE_SIZE,
    DETECTOR,
    Option("height", float, "The person's height in metres, which sets the scale. 1.7 by default."),
    Option(
        "sync", bool, "Estimate and remove each camera's lag, which is the default. `sync=False` trusts frame numbers."
    ),
    Option("angles", bool, "Fit a body, and add its joint angles to a .csv or .npz output."),
)

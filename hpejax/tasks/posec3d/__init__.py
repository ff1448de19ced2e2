"""PoseConv3D and RGBPose-Conv3D: actions from volumes of keypoint heatmaps, and from video."""

from hpejax.options import DETECTOR, FPS, IMAGE_SIZE, SKELETON, SPLIT, Option

_READING = (
    SKELETON,
    IMAGE_SIZE,
    DETECTOR,
    Option(
        "videos", str, "The video, or the folder of videos, for a model that needs them. By default beside the input."
    ),
    SPLIT,
)
EVALUATE_OPTIONS = (
    *_READING,
    Option("drop", float, "Test robustness: remove one arm or leg keypoint from each frame with this probability."),
    Option("keep_empty", bool, "Score clips with nobody in them too, which are otherwise refused."),
    Option("scores", list, "Other models' score files, to fuse with this one's: .pkl, .npy or .npz."),
    Option(
        "weights",
        list,
        "The weight of each stream, then of each file of scores, in their fusion. By default equal.",
    ),
)
PREDICT_OPTIONS = (
    *_READING,
    FPS,
    Option("per_person", bool, "Label each person alone, not the scene."),
    Option("window", int, "The frames that one label of a timeline spans. By default those of a training clip."),
)
EXPORT_OPTIONS = (
    Option("frames", int, "The frames of a clip. By default those of a training clip."),
    Option("people", int, "The number of people in a frame. 2 by default."),
)

"""DeepPose: 2D keypoints from photographs, by a cascade of regressors."""

from hpejax.options import FPS, OVERLAY, SPLIT, Option

EVALUATE_OPTIONS = (SPLIT,)
PREDICT_OPTIONS = (
    FPS,
    Option(
        "boxes",
        str,
        "The people's bounding boxes: LEFT,TOP,WIDTH,HEIGHT in pixels, a JSON file of COCO detections, "
        "or the word detector, which finds everybody.",
    ),
    OVERLAY,
)

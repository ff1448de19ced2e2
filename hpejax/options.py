"""How a method declares options of its own for `evaluate`, `predict` and `export`; and the shared ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpejax import skeletons
from hpejax.errors import UserError, require

# Far past any camera's, so that they refuse only a wrong unit or a typing error.
_MAX_FOCAL_PIXELS = 1e6
_MAX_FPS = 1e5


class Option(NamedTuple):
    """A flag that reaches the predictor as a keyword argument, if given.

    Attributes:
        name: of the flag, and of the parameter of the predictor's method.
        kind: a `list` is comma-separated text on the command line, and arrives as a list of strings.
        help: it must make sense without the help of any other option.
    """

    name: str
    kind: type[str | int | float | bool | list[str]]
    help: str


SKELETON = Option(
    "skeleton",
    str,
    "The skeleton of keypoint files that do not name their joints, or whose joints are to be renamed: "
    f"{', '.join(skeletons.NAMES)} or FILE.json.",
)
IMAGE_SIZE = Option("image_size", str, "WIDTHxHEIGHT of the image or sensor. For two cameras: 1920x1080,1080x1920.")
BODY = Option("body", str, "A body model's file or name, in place of the one that the model was trained with.")
SPLIT = Option("split", str, "The data set's split, such as test, or an annotation pickle's xsub_val.")
OVERLAY = Option("overlay", str, "Also draw the result: into this image or video, or this folder for photos.")
DETECTOR = Option(
    "detector",
    str,
    "The network that finds keypoints in videos: BlazePose's .task or .tflite files, or a ViTPose model's folder or "
    "name on the Hugging Face hub. By default BlazePose's full model.",
)
FOCAL = Option("focal", float, "The focal length in the input's pixels. By default, as in the training data.")
SUBJECTS = Option("subjects", list, "The data set's subjects to score on. By default its standard test subjects.")
FPS = Option(
    "fps", list, "The frame rate, if the files do not give it. For a lifter, 30 by default; 30,60 for two cameras."
)


def check_focal(given: float | None) -> None:
    """Refuses a focal length that cannot be in pixels."""
    require(given is None or 1 < given < _MAX_FOCAL_PIXELS, f"`focal=` is in pixels, and cannot be {given}.")


def frame_rates(fps: float | Sequence[float | str] | np.ndarray | None) -> list[float]:
    """The rates in `fps=`, which is None, a number, a sequence of them, or text with commas.

    Example:
        >>> frame_rates("30,59.94")
        [30.0, 59.94]
    """
    if fps is None:
        return []
    values = fps.split(",") if isinstance(fps, str) else np.ravel(fps)
    try:
        return [float(value) for value in values]
    except (TypeError, ValueError):
        raise UserError(f"`fps=` takes numbers, such as 30 or 30,60, not {fps}.") from None


def frame_rate(fps: float | Sequence[float | str] | np.ndarray | None) -> float | None:
    """The one rate in `fps=`, or None if it gives none."""
    rates = frame_rates(fps)
    require(len(rates) < 2 and all(0 < rate < _MAX_FPS for rate in rates), "`fps=` takes one positive frame rate.")
    return rates[0] if rates else None

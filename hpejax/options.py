"""How a method declares flags of its own for `evaluate` and `predict`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpejax import skeletons
from hpejax.errors import UserError, require


class Option(NamedTuple):
    """A flag that reaches the predictor as a keyword argument, if given. A `list` holds comma-separated text."""

    name: str
    kind: type[str | int | float | bool | list[str]]
    help: str


SKELETON = Option(
    "skeleton",
    str,
    f"For files that do not name their joints, or to rename them: {', '.join(skeletons.NAMES)} or FILE.json.",
)
IMAGE_SIZE = Option("image_size", str, "WIDTHxHEIGHT of the image or sensor. For two cameras: 1920x1080,1080x1920.")
BODY = Option("body", str, "A body model's file or name, in place of the one that the model was trained with.")
SPLIT = Option("split", str, "The data set's split, such as test, or an annotation pickle's xsub_val.")
OVERLAY = Option("overlay", str, "Also draw the result: into this image or video, or this folder for photos.")
FOCAL = Option("focal", float, "The focal length in the input's pixels. By default that of the training data's view.")
SUBJECTS = Option("subjects", list, "Those to score on. By default the usual test subjects.")
FPS = Option(
    "fps", list, "Frames a second, if the files do not say. For a lifter, 30 by default; 30,60 for two cameras."
)


def check_focal(given: float | None) -> None:
    require(given is None or 1 < given < 1e6, f"`focal=` is in pixels, and cannot be {given}.")


def frame_rates(fps: float | Sequence[float | str]) -> list[float]:
    try:
        return [
            float(rate) for rate in np.ravel(fps.split(",") if isinstance(fps, str) else () if fps is None else fps)
        ]
    except ValueError:
        raise UserError(f"`fps=` takes numbers, such as 30 or 30,60, not {fps}.") from None


def frame_rate(fps: float | Sequence[float | str]) -> float | None:
    rates = frame_rates(fps)
    require(len(rates) < 2 and all(0 < rate < 1e5 for rate in rates), "`fps=` takes one positive frame rate.")
    return rates[0] if rates else None

"""The detector, ready to call."""

from collections.abc import Sequence
from typing import Any, NoReturn

from flax import linen as nn
from jaxtyping import PyTree

from hpejax.detection import Detector, KeypointResult, results
from hpejax.detection.detector import NOBODY
from hpejax.errors import UserError
from hpejax.formats.media.footage import Footage, open_footage
from hpejax.options import frame_rate
from hpejax.predictors import Predictor
from hpejax.runtime.files import PathLike
from hpejax.skeletons import Skeleton
from hpejax.store import Model


class DetectorPredictor(Predictor):
    """Finds everybody in photos and videos. The stored model holds no weights: they are fetched on first use.

    Attributes:
        module, variables: BlazePose's landmark network, for `module.apply(variables, crops)` on crops of 256 x 256
            pixels from 0 to 1. They are read-only.
        skeleton: the joints that it gives.
    """

    def __init__(self, model: Model[Any]) -> None:
        super().__init__(model, nn.Module(), "landmarks", lambda _: {})

    @property
    def module(self) -> nn.Module:
        return Detector().estimator.module

    @property
    def variables(self) -> PyTree:
        return Detector().estimator.variables

    @variables.setter
    def variables(self, _: PyTree) -> None:
        raise AttributeError("The detector's variables are read-only. Give other weights with `detector=`.")

    @property
    def skeleton(self) -> Skeleton:
        return Detector().estimator.skeleton

    def find(
        self,
        inputs: PathLike | Sequence[PathLike] | Footage,
        *,
        detector: PathLike | None = None,
        fps: float | None = None,
    ) -> KeypointResult:
        """Finds everybody's keypoints in files.

        Args:
            inputs: photos, folders of them, or one video.
            detector: other weights: BlazePose's `.task` or `.tflite` files, or a ViTPose model's name or folder.
            fps: makes photos the frames of a video, and replaces a video's own timestamps.

        Returns:
            The detections, whose `poses()` gives them as arrays. Person 0 is the most prominent.
        """
        return Detector(detector).find(inputs if isinstance(inputs, Footage) else open_footage(inputs, frame_rate(fps)))

    def _predict(
        self,
        inputs: Sequence[str],
        output: str,
        *,
        overlay: PathLike | None = None,
        detector: PathLike | None = None,
        fps: float | None = None,
    ) -> None:
        results.write(open_footage(inputs, frame_rate(fps)), Detector(detector).find, output, overlay, NOBODY)

    def signature(self) -> NoReturn:
        raise UserError("The detector is several networks and a tracker, so it cannot be exported as one function.")

    def evaluate(self, path: str, /) -> NoReturn:
        raise UserError("The detector has no `evaluate`. Write its keypoints with `predict`, and score those.")


make_predictor = DetectorPredictor

"""The line from files to a `Motion`. It loads the models and calls each step once."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpejax.errors import reading, require
from hpejax.options import check_focal, frame_rates

if TYPE_CHECKING:
    from hpejax.formats.sizes import Sizes
    from hpejax.motion import CapturedMotion
    from hpejax.runtime.files import PathLike
    from hpejax.structures import Poses

_log = logging.getLogger(__name__)


def capture(
    inputs: "PathLike | Sequence[PathLike] | Poses",
    *,
    height: float | None = None,
    calibration: "PathLike | None" = None,
    people: int | None = None,
    fps: float | Sequence[float] = (),
    skeleton: str | None = None,
    image_size: "Sizes | None" = None,
    focal: float | None = None,
    sync: bool | None = None,
    model: "PathLike" = "lifter",
    detector: "PathLike | None" = None,
    keypoints: "PathLike | None" = None,
) -> "CapturedMotion":
    """The 3D motion in one take. The cameras need no calibration and no common clock.

    Args:
        inputs: a video, keypoint file or folder for each camera; a folder of those; or a poses file with all views.
        height: of the most prominent person, in metres. It sets the scale, and is 1.7 by default.
        calibration: a TOML file of Pose2Sim or Anipose. With extrinsics it gives the scale, and any skeleton works.
        people: keep only so many, the most prominent.
        fps: one frame rate, or one for each camera. By default the files' own, or else 30.
        skeleton: a skeleton's name or JSON file, for files that do not name their joints.
        image_size: (width, height), or one such for each camera. Keypoints in fractions of the image need it.
        focal: the focal length of a single camera, in pixels. By default a phone's.
        sync: False takes equal frame numbers as simultaneous. Otherwise each camera's time offset is estimated.
        model: a CanonPose model, such as one that was fine-tuned on your own takes.
        detector: other weights for finding the keypoints in videos: BlazePose's `.task` or `.tflite` files, with
            commas between them; or a ViTPose model's folder, or its name on the Hugging Face hub.
        keypoints: the folder in which videos' detections are kept for the next call. By default the cache.

    Returns:
        The scene in metres with y up, with its cameras. Its `save` writes a folder of results, and its
        `summary` says what was found and assumed.
    """
    # Late, so that the command's --help answers at once.
    from hpejax import motion, multiview, store
    from hpejax.datasets.takes import CameraTake, open_take
    from hpejax.detection.detector import TakeDetector
    from hpejax.mocap import assessment, feedback
    from hpejax.motion.scenes import require_one_scene
    from hpejax.multiview.reconstruction import place_in_world, require_height
    from hpejax.runtime.files import one_or_many
    from hpejax.structures import Poses
    from hpejax.tasks.canonpose.predictor import LiftingPredictor

    require(people is None or people > 0, f"`people=` must be 1 or more, not {people}.")
    check_focal(focal)
    if height is not None:
        require_height(height)
    stored = store.load(model)
    require(stored.method == "canonpose", f"`model={model}` is a {stored.method} model. Give a CanonPose one.")
    predictor = LiftingPredictor(stored)
    with reading(stored.source, "a stored model"):
        predictor.check_weights()
    lifter = predictor.for_multiview()
    detecting = TakeDetector(detector, keypoints)
    rates = frame_rates(fps)

    def reconstructed() -> tuple[CameraTake, multiview.Reconstruction]:
        take = open_take(
            inputs,
            skeleton=skeleton,
            image_size=image_size,
            fps=rates,
            sync=sync,
            calibration=calibration,
            lifter=lifter,
            detector=detecting,
            everybody=True,
        )
        require_one_scene(take.poses, take.name)
        require(focal is None or take.poses.views == 1, "`focal=` is for one camera. For several, give `calibration=`.")
        if take.poses.views == 1:
            return take, place_in_world(take.poses, lifter, take.cameras, focal=focal, name=take.name)
        own = lifter
        if take.cameras.is_calibrated.all() and not lifter.knows(take.poses.skeleton):
            own = multiview.SingleViewLifter.blank(take.poses.skeleton)
        return take, multiview.reconstruct(take.poses, own, name=take.name, cameras=take.cameras, survey=take.survey)

    take, found = reconstructed()
    repairs = []
    for video, corrected in feedback.corrections(detecting, take, found, rates):
        detecting.found[video] = corrected.poses
        repairs.append(f"{video}: somebody whom it lost was found again in {corrected.frames} frames, by the others.")
    if repairs:
        take, found = reconstructed()
    found, scale = assessment.at_true_scale(found, height)
    scene = motion.from_reconstruction(found, take)
    # Those who are not wanted still help to calibrate.
    scene = dataclasses.replace(scene, joints=scene.joints[:, :people], uncertainty=scene.uncertainty[:, :people])

    files = [] if isinstance(inputs, Poses) else one_or_many(inputs)
    doubts = assessment.doubts(found, scene)
    for warning in (*take.warnings, *repairs, *doubts):
        _log.warning("%s", warning)
    return dataclasses.replace(
        scene,
        time=scene.time - take.start,
        assumptions=(*scale, *assessment.assumptions(found, take, focal)),
        warnings=(*take.warnings, *repairs, *doubts),
        sources=tuple(os.fspath(path) for path in [*files, calibration] if path is not None),
        detections=detecting.kept_files(),
    )

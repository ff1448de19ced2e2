"""The line from files to a `Motion`. It loads the models and calls each step once."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpejax.errors import reading, require
from hpejax.options import frame_rates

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
    fps: float | Sequence[float] = (),
    skeleton: str | None = None,
    image_size: "Sizes | None" = None,
    sync: bool | None = None,
    model: "PathLike" = "lifter",
) -> "CapturedMotion":
    """The 3D motion in one take. The cameras need no calibration and no common clock.

    Args:
        inputs: a keypoint file or folder for each camera; a folder of those; or a poses file with all the views.
        height: of the most prominent person, in metres. It sets the scale, and is 1.7 by default.
        fps: one frame rate, or one for each camera. By default the files' own, or else 30.
        skeleton: a skeleton's name or JSON file, for files that do not name their joints.
        image_size: (width, height), or one such for each camera. Keypoints in fractions of the image need it.
        sync: False takes equal frame numbers as simultaneous. Otherwise each camera's time offset is estimated.
        model: a CanonPose model, such as one that was fine-tuned on your own takes.

    Returns:
        The scene in metres with y up, with its cameras. Its `save` writes a folder of results.
    """
    # Late, so that the command's --help answers at once.
    from hpejax import motion, multiview, store
    from hpejax.datasets.takes import open_take
    from hpejax.motion.scenes import require_one_scene
    from hpejax.runtime.files import one_or_many
    from hpejax.structures import Poses
    from hpejax.tasks.canonpose.predictor import LiftingPredictor

    stored = store.load(model)
    require(stored.method == "canonpose", f"`model={model}` is a {stored.method} model. Give a CanonPose one.")
    lifter = LiftingPredictor(stored)
    with reading(stored.source, "a stored model"):
        lifter.check_weights()
    take = open_take(inputs, skeleton=skeleton, image_size=image_size, fps=frame_rates(fps), sync=sync)
    require_one_scene(take.poses, take.name)
    stature = multiview.DEFAULT_HEIGHT if height is None else height
    found = multiview.reconstruct(take.poses, lifter.for_multiview(), height=stature, name=take.name)
    scene = motion.from_reconstruction(found, take)

    if not take.poses.fps:
        _log.info("Assuming %g frames a second. If that is wrong, give `fps=`.", scene.fps)
    if height is None:
        _log.info("Assuming that the first person is %g m tall. For true lengths, give `height=`.", stature)
    if not scene.has_floor:
        cause = "One camera gives" if take.poses.views == 1 else "The cameras seem to move, so there is"
        _log.warning("%s no floor and no path: each person is root-centred, and %g m tall.", cause, stature)
    sources = () if isinstance(inputs, Poses) else tuple(os.fspath(path) for path in one_or_many(inputs))
    return dataclasses.replace(scene, time=scene.time - scene.time[0], sources=sources)

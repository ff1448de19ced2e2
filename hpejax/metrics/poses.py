"""3D pose metrics. `joint_errors` aligns and measures; the others summarise its result, skipping NaN."""

from typing import Literal

import jax.numpy as jnp
from jaxtyping import Array, Float

from hpejax.arrays import Scalar, array_function, safe_norm
from hpejax.geometry import align_scale, align_similarity
from hpejax.ops import center_points


@array_function
def joint_errors(
    predicted: Float[Array, "*batch J 3"],
    target: Float[Array, "*batch J 3"],
    *,
    align: Literal["root", "scale", "similarity"],
    root: tuple[int, ...] = (0,),
) -> Float[Array, "*batch J"]:
    """Each joint's distance from the ground truth, after an alignment that never reflects.

    Args:
        predicted: the estimate.
        target: the ground truth; NaN for a joint that is not labelled.
        align: "root" centres both poses on the mean of the `root` joints (for MPJPE); "scale" also fits one
            scale a pose (N-MPJPE); "similarity" also fits a rotation and a translation (PA-MPJPE).

    Returns:
        Distances in the unit of `target`. NaN where that is NaN, and infinite for an estimate that is.

    Example:
        >>> target = jnp.array([[0.0, 0.0, 0.0], [0.0, 400.0, 0.0]])
        >>> errors = joint_errors(1.25 * target + 7, target, align="root")
        >>> errors.tolist()
        [0.0, 100.0]
        >>> float(mpjpe(errors))
        50.0
    """
    labelled = jnp.all(jnp.isfinite(target), axis=-1).astype(target.dtype)
    predicted, target = (jnp.where(labelled[..., None] > 0, pose, 0) for pose in (predicted, target))
    predicted, target = (center_points(pose, labelled, root=root) for pose in (predicted, target))
    if align == "scale":
        predicted = align_scale(predicted, target, weights=labelled)
    elif align == "similarity":
        predicted = align_similarity(predicted, target, weights=labelled)
    elif align != "root":
        raise ValueError(f"joint_errors: `align` must be 'root', 'scale' or 'similarity', not {align!r}")
    errors = safe_norm(predicted - target)
    # A NaN prediction must spoil the score, not drop out of it.
    return jnp.where(labelled > 0, jnp.where(jnp.isnan(errors), jnp.inf, errors), jnp.nan)


@array_function
def mpjpe(errors: Float[Array, "*batch J"]) -> Float[Array, "*batch"]:
    """The mean per-joint position error.

    Args:
        errors: from `joint_errors`, whose alignment makes this MPJPE, N-MPJPE or PA-MPJPE.

    Returns:
        The mean over the labelled joints, in the errors' unit.
    """
    return jnp.nanmean(errors, axis=-1)


@array_function
def pck(errors: Float[Array, "*batch J"], *, threshold: Scalar) -> Float[Array, "*batch"]:
    """The percentage of correct keypoints.

    Args:
        errors: from `joint_errors`.
        threshold: in the errors' unit. In 3D, 150 mm is the custom.

    Returns:
        The share of the labelled joints with an error under the threshold, from 0 to 100.

    Example:
        >>> float(pck(jnp.array([20.0, 200.0, jnp.nan]), threshold=150.0))
        50.0
    """
    return 100 * jnp.mean(errors < threshold, axis=-1, where=~jnp.isnan(errors))


@array_function
def correct_pose_curve(errors: Float[Array, "*batch J"], thresholds: Float[Array, " T"]) -> Float[Array, "*batch T"]:
    """Whether a whole pose is correct, at each of some thresholds.

    Args:
        errors: from `joint_errors`.

    Returns:
        1 at each threshold that every joint stays under, else 0; NaN if no joint is labelled.
    """
    margin = thresholds - jnp.nanmax(errors, axis=-1, keepdims=True)
    return jnp.where(jnp.isnan(margin), jnp.nan, margin > 0)


@array_function
def cps(errors: Float[Array, "*batch J"], *, limit: Scalar) -> Float[Array, "*batch"]:
    """The correct poses score.

    Args:
        errors: from `joint_errors`.
        limit: the largest threshold, 300 mm in the paper.

    Returns:
        The area under `correct_pose_curve` from 0 to `limit`, in the errors' unit.

    References:
        Wandt et al., CanonPose: Self-Supervised Monocular 3D Human Pose Estimation in the Wild, CVPR 2021.
    """
    return jnp.maximum(limit - jnp.nanmax(errors, axis=-1), 0)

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
    """Each joint's distance from its target; NaN where the target is NaN, which marks an unlabelled joint.

    Args:
        align: "root" centres both poses on the mean of the `root` joints (for MPJPE); "scale" also fits one
            scale a pose (N-MPJPE); "similarity" also fits a rotation and a shift (PA-MPJPE). None reflects.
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
    """The mean per-joint position error."""
    return jnp.nanmean(errors, axis=-1)


@array_function
def pck(errors: Float[Array, "*batch J"], *, threshold: Scalar) -> Float[Array, "*batch"]:
    """The percentage of joints with an error under the threshold."""
    return 100 * jnp.mean(errors < threshold, axis=-1, where=~jnp.isnan(errors))


@array_function
def correct_pose_curve(errors: Float[Array, "*batch J"], thresholds: Float[Array, " T"]) -> Float[Array, "*batch T"]:
    """1 at each threshold that every joint of the pose stays under, else 0; NaN if no joint is labelled."""
    margin = thresholds - jnp.nanmax(errors, axis=-1, keepdims=True)
    return jnp.where(jnp.isnan(margin), jnp.nan, margin > 0)


@array_function
def cps(errors: Float[Array, "*batch J"], *, limit: Scalar) -> Float[Array, "*batch"]:
    """The correct poses score: the area under `correct_pose_curve` from 0 to `limit` (300 mm in the paper)."""
    return jnp.maximum(limit - jnp.nanmax(errors, axis=-1), 0)

"""The scale-free reprojection losses of CanonPose (Wandt et al., CVPR 2021).

Two options go beyond the paper and are off unless given:

- `recenter` marks views in which both sides are first centred on the mean of the joints present. Such a view
  needs no root, and one joint's error does not shift all the others.
- `inverse_distance` adds perspective; see `geometry.project_weak_perspective`.
"""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from hpejax.arrays import array_function
from hpejax.geometry import project_weak_perspective, rotate
from hpejax.ops.keypoints import center_points, scale_to_unit_rms


@array_function
def reprojection(
    poses: Float[Array, "*#batch J 3"],
    keypoints: Float[Array, "*#batch J 2"],
    confidence: Float[Array, "*#batch J"],
    *,
    recenter: Bool[Array, "*#batch"] | None = None,
    inverse_distance: Float[Array, ""] | None = None,
) -> Float[Array, "..."]:
    """The reprojection error of 3D poses, whatever their scale.

    Depth is dropped, and each side is scaled to unit RMS over the joints present.

    Args:
        poses: in the camera's axes, centred on the root.
        keypoints: centred on the root, in any unit.
        confidence: each keypoint's weight; 0 if it is missing.
        recenter, inverse_distance: see the module's docstring.

    Returns:
        The confidence-weighted L1 distance divided by 2J; 0 for an empty view.

    References:
        Wandt et al., CanonPose: Self-Supervised Monocular 3D Human Pose Estimation in the Wild, CVPR 2021.

    Example:
        >>> pose = jnp.array([[1.0, 1.0, 5.0], [-1.0, -1.0, 3.0]])
        >>> float(reprojection(pose, 64 * pose[:, :2], jnp.ones(2)))
        0.0
    """

    def normalized(points: Array) -> Array:
        if recenter is not None:
            points = jnp.where(recenter[..., None, None], center_points(points, confidence), points)
        return scale_to_unit_rms(points, confidence)

    projected = project_weak_perspective(poses, inverse_distance=inverse_distance)
    difference = normalized(projected) - normalized(keypoints)
    return jnp.mean(confidence[..., None] * jnp.abs(difference), axis=(-2, -1))


@array_function
def view_mixed_reprojection(
    poses: Float[Array, "*batch V J 3"],
    rotations: Float[Array, "*batch V 3 3"],
    keypoints: Float[Array, "*batch V J 2"],
    confidence: Float[Array, "*batch V J"],
    *,
    recenter: Bool[Array, "*#batch #V"] | None = None,
    inverse_distance: Float[Array, ""] | None = None,
) -> Float[Array, "*batch V V"]:
    """CanonPose's view consistency: each view's pose must explain every view's keypoints.

    Args:
        poses: each view's estimate, in the canonical frame.
        rotations: each view's `camera_from_canonical`.
        keypoints, confidence, recenter, inverse_distance: as for `reprojection`.

    Returns:
        At [s, t], the `reprojection` error of view s's pose under view t's rotation, against view t.
    """
    return reprojection(
        rotate(rotations[..., None, :, :, :], poses[..., :, None, :, :]),
        keypoints[..., None, :, :, :],
        confidence[..., None, :, :],
        recenter=None if recenter is None else recenter[..., None, :],
        inverse_distance=inverse_distance,
    )


@array_function
def camera_mixed_reprojection(
    poses: Float[Array, "*batch V J 3"],
    rotations: Float[Array, "*batch V 3 3"],
    other_rotations: Float[Array, "*batch V 3 3"],
    keypoints: Float[Array, "*batch V J 2"],
    confidence: Float[Array, "*batch V J"],
    *,
    recenter: Bool[Array, "*#batch #V"] | None = None,
    inverse_distance: Float[Array, ""] | None = None,
) -> Float[Array, "*batch V V"]:
    """CanonPose's camera consistency: static cameras keep their relative rotations.

    Args:
        poses, rotations: X and R, as for `view_mixed_reprojection`.
        other_rotations: R', predicted at another instant for the same cameras.

    Returns:
        At [s, t], the `reprojection` error of R'_t R'_s^T R_s X_s against view t.
    """
    return view_mixed_reprojection(
        rotate(other_rotations.mT @ rotations, poses),
        other_rotations,
        keypoints,
        confidence,
        recenter=recenter,
        inverse_distance=inverse_distance,
    )

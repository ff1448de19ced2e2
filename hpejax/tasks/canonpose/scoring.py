"""Scores and pictures of lifted poses."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from matplotlib.figure import Figure

from hpejax import geometry, losses, metrics, ops, viz
from hpejax.errors import require
from hpejax.protocols import Report
from hpejax.runtime import devices
from hpejax.tasks.canonpose.consistency import seen_pairs
from hpejax.tasks.canonpose.result import LiftedPoses

_PCK_MM = 150.0
_CPS_MM = 300.0
_THRESHOLDS = np.linspace(0, _CPS_MM, 61)
_EXAMPLES_SHOWN = 8
_INSTANTS_SHOWN = 3
_POSES_SHOWN = 10
_BATCH_ROWS = 2048
_MIN_LABELLED_JOINTS = 3  # Fewer do not determine the alignment's rotation.


def score(single: LiftedPoses, fused: Float[np.ndarray, "N V J 3"] | None) -> Report:
    """Scores each view that has both a prediction and ground truth. The baseline gives every joint zero depth.

    Args:
        single: each view's own estimate. Without ground truth in its `source`, only their agreement is scored.
        fused: the joints from all the views, in each camera's axes, to be scored as well.
    """
    poses = single.source
    root = single.skeleton.root
    scored = np.isfinite(single.joints_3d).all(axis=(-2, -1))
    if poses.joints_3d is None:
        return Report(_agreement(single, scored) | _hip_spread(single, scored), _pictures(single, scored))
    scored &= np.isfinite(poses.joints_3d).all(axis=-1).sum(axis=-1) >= _MIN_LABELLED_JOINTS
    require(scored.any(), "No view has both keypoints and a finite `joints_3d`, so there is nothing to score.")

    keypoints = jnp.asarray(poses.keypoints[scored])
    flat = np.pad(ops.normalize_keypoints(keypoints[..., :2], keypoints[..., 2], root=root), ((0, 0), (0, 0), (0, 1)))
    estimates = {("", "one view"): single.joints_3d[scored], ("baseline_", "zero depth"): flat}
    if fused is not None:
        estimates["fused_", "all views fused"] = fused[scored]
    scores: dict[str, float] = {}
    curves = {}
    for (prefix, label), estimate in estimates.items():
        measure = functools.partial(_measure, root=root)
        each = devices.map_rows(measure, estimate, poses.joints_3d[scored], per_device=_BATCH_ROWS)
        means = {key: each[key].mean(axis=0, dtype=float) for key in ("n_mpjpe", "pa_mpjpe", "pck150", "cps")}
        scores |= {prefix + key: float(mean) for key, mean in means.items()}
        curves[f"{label}: CPS {means['cps']:.0f}"] = 100 * each["correct"].mean(axis=0)
    scores |= _hip_spread(single, scored) | {"views_scored": int(scored.sum()), "views_skipped": int(np.sum(~scored))}
    scores["joints_scored"] = len(single.skeleton)

    labels = {"xlabel": "error of the worst joint after alignment, mm", "ylabel": "poses under it, %"}
    curve = functools.partial(viz.score_curves, _THRESHOLDS, curves, **labels)
    return Report(scores, _pictures(single, scored) | {"cps": curve})


@functools.partial(jax.jit, static_argnames="root")
def _measure(
    predicted: Float[Array, "B J 3"], ground_truth: Float[Array, "B J 3"], root: tuple[int, ...]
) -> dict[str, Array]:
    scaled = metrics.joint_errors(predicted, ground_truth, align="scale", root=root)
    aligned = metrics.joint_errors(predicted, ground_truth, align="similarity", root=root)
    return {
        "n_mpjpe": metrics.mpjpe(scaled),
        "pa_mpjpe": metrics.mpjpe(aligned),
        "pck150": metrics.pck(scaled, threshold=_PCK_MM),
        "cps": metrics.cps(aligned, limit=_CPS_MM),
        "correct": metrics.correct_pose_curve(aligned, jnp.asarray(_THRESHOLDS)),
    }


def _agreement(single: LiftedPoses, seen: Bool[np.ndarray, "N V"]) -> dict[str, float]:
    """How well each view's pose explains the other views. It needs no labels, and cannot see a mirrored pose."""

    @jax.jit
    def errors(poses: Array, rotations: Array, keypoints: Array) -> Array:
        recenter = jnp.ones(1, bool)
        return losses.view_mixed_reprojection(
            poses, rotations, keypoints[..., :2], keypoints[..., 2], recenter=recenter
        )

    pairs = np.asarray(seen_pairs(jnp.asarray(seen)))
    each = devices.map_rows(errors, single.canonical, single.rotations, single.source.keypoints, per_device=_BATCH_ROWS)
    return {"cross_view_error": float(each[pairs].mean())} if pairs.any() else {}


def _hip_spread(single: LiftedPoses, seen: Bool[np.ndarray, "N V"]) -> dict[str, float]:
    """How still the hips stand in the canonical pose, as an RMS in mm. The baseline is in the cameras' axes."""
    names = [name for name in ("left_hip", "right_hip") if name in single.skeleton.joints]
    if not names:
        return {}
    several = seen.sum(axis=1) > 1
    scores: dict[str, float] = {}
    for prefix, poses in (("", single.canonical), ("baseline_", single.joints_3d)):
        hips = np.where(seen[..., None, None], poses[:, :, list(map(single.skeleton.joints.index, names))], np.nan)
        overall = np.sqrt(hips[seen].var(axis=0, dtype=float).sum(axis=-1))
        scores |= {f"{prefix}{name}_std": float(std) for name, std in zip(names, overall, strict=True)}
        if several.any():
            variance = np.nanvar(hips[several], axis=1, dtype=float).sum(axis=-1)
            scores[f"{prefix}hip_spread"] = float(np.sqrt(variance.mean()))
    return scores


def _pictures(single: LiftedPoses, seen: Bool[np.ndarray, "N V"]) -> dict[str, Callable[[], Figure]]:
    return {name: functools.partial(draw, single, seen) for name, draw in (("poses", _sheet), ("canonical", _basis))}


def _basis(single: LiftedPoses, seen: Bool[np.ndarray, "N V"]) -> Figure:
    """All the views of some instants, and unrelated poses, each on top of one another."""
    random = np.random.default_rng(0)
    counts = seen.sum(axis=1)
    shown = _INSTANTS_SHOWN if counts.max() > 1 else 0
    rows = random.permutation(np.flatnonzero(counts == counts.max()))[:shown]
    groups = {f"{counts[row]} views of instant {row}": single.canonical[row, seen[row]] for row in rows}
    unrelated = random.permutation(single.canonical[seen])[:_POSES_SHOWN]
    return viz.overlaid_poses(groups | {f"{len(unrelated)} random poses": unrelated}, single.skeleton)


def _sheet(single: LiftedPoses, scored: Bool[np.ndarray, "N V"]) -> Figure:
    """A random choice of views, not the best ones."""
    shown = tuple(np.random.default_rng(0).permutation(np.argwhere(scored))[:_EXAMPLES_SHOWN].T)
    predicted = single.joints_3d[shown]
    ground_truth = single.source.joints_3d
    if ground_truth is not None:
        labelled = jnp.isfinite(ground_truth[shown]).all(axis=-1)
        centered = ops.center_points(jnp.asarray(ground_truth[shown]), labelled, root=single.skeleton.root)
        predicted = np.asarray(geometry.align_scale(jnp.asarray(predicted), centered, weights=labelled))
        ground_truth = np.asarray(centered)
    return viz.lifting_sheet(single.source.keypoints[shown], predicted, ground_truth, single.skeleton)

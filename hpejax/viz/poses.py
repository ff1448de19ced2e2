"""Stick figures."""

import itertools
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from hpejax.skeletons import Skeleton
from hpejax.viz.colors import FAINT, joint_colors


def lifting_sheet(
    keypoints: Float[np.ndarray, "K J 3"],
    predicted: Float[np.ndarray, "K J 3"],
    truth: Float[np.ndarray, "K J 3"] | None,
    skeleton: Skeleton,
) -> Figure:
    """A column for each example: the 2D input, then the 3D pose from the front and the side, over ground truth."""
    figure = Figure(figsize=(1.7 * len(keypoints) + 0.5, 7), layout="constrained")
    grid = figure.subplots(3, len(keypoints), squeeze=False)
    for column, axes in enumerate(grid.T):
        _draw(axes[0], np.where(keypoints[column, :, 2:] > 0, keypoints[column, :, :2], np.nan), skeleton)
        for panel, plane in zip(axes[1:], ([0, 1], [2, 1]), strict=True):
            if truth is not None:
                _draw(panel, truth[column][:, plane], skeleton, faint=True)
            _draw(panel, predicted[column][:, plane], skeleton)
    for axes, label in zip(grid[:, 0], ("2D input", "3D, from the camera", "3D, from the side"), strict=True):
        axes.set_ylabel(label)
    figure.suptitle("Left is blue, right is orange" + ("" if truth is None else ", ground truth is grey"), fontsize=11)
    return figure


def overlaid_poses(groups: Mapping[str, Float[np.ndarray, "K J 3"]], skeleton: Skeleton) -> Figure:
    """A column for each group of canonical poses, from the front and from the side."""
    figure = Figure(figsize=(2.6 * len(groups) + 1.5, 7), layout="constrained")
    grid = figure.subplots(2, len(groups), squeeze=False)
    for (title, poses), axes in zip(groups.items(), grid.T, strict=True):
        axes[0].set_title(title, fontsize=10)
        for pose, (panel, plane) in itertools.product(poses, zip(axes, ([0, 1], [2, 1]), strict=True)):
            _draw(panel, pose[:, plane], skeleton)
    for axes, label in zip(grid[:, 0], ("from the front", "from the side"), strict=True):
        axes.set_ylabel(label)
    figure.suptitle("Canonical poses, as the lifter returns them", fontsize=11)
    return figure


def _draw(axes: Axes, points: Float[np.ndarray, "J 2"], skeleton: Skeleton, *, faint: bool = False) -> None:
    colors = [FAINT] * len(skeleton) if faint else joint_colors(skeleton)
    width, layer = (5, 1) if faint else (2, 2)
    limbs = [points[list(limb)] for limb in skeleton.limbs]
    limb_colors = [colors[end] for _, end in skeleton.limbs]
    axes.add_collection(LineCollection(limbs, colors=limb_colors, linewidths=width, zorder=layer))
    axes.scatter(points[:, 0], points[:, 1], c=colors, s=4 * width, zorder=layer)
    axes.set(xticks=[], yticks=[])
    axes.set_aspect("equal", adjustable="datalim")
    axes.yaxis.set_inverted(True)
    axes.spines[:].set_color("#e4e4e4")

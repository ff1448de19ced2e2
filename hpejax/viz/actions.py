"""Pictures of action recognition."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Int, Num
from matplotlib import colormaps
from matplotlib.figure import Figure

from hpejax.viz.images import image_sheet

_MAX_NAMED_CLASSES = 30
_MAX_FRAMES = 8


def confusion_matrix(counts: Int[np.ndarray, "K K"], classes: Sequence[str]) -> Figure:
    """Rows are the ground truth's classes. Each cell is shaded by its share of the row."""
    side = 3.5 + 0.3 * min(len(classes), _MAX_NAMED_CLASSES)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.add_subplot(xlabel="predicted", ylabel="true")
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(classes) <= _MAX_NAMED_CLASSES:
        axes.set_xticks(range(len(classes)), classes, rotation=90, parse_math=False)
        axes.set_yticks(range(len(classes)), classes, parse_math=False)
        for row, column in np.argwhere(counts):
            color = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(counts[row, column]), color=color, ha="center", va="center", fontsize=8)
    return figure


def volume_sheet(volumes: Mapping[str, Num[np.ndarray, "T H W C"]], title: str) -> Figure:
    """A row of frames for each volume: bytes as RGB, and heatmaps with a colour for each channel."""
    columns = min(_MAX_FRAMES, *map(len, volumes.values()))
    rows = {}
    for name, volume in volumes.items():
        rows[name] = volume[np.linspace(0, len(volume) - 1, columns).round().astype(int)]
        if volume.dtype != np.uint8:
            colors = colormaps["rainbow"](np.linspace(0.1, 1, volume.shape[-1]))[:, :3]
            rows[name] = np.clip(rows[name][..., None] * colors, 0, 1).max(axis=-2)
    return image_sheet(rows, title, inches=1.6)

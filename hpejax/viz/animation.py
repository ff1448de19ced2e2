"""An animated preview of a 3D motion."""

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw

from hpejax.formats.media.video import write_video
from hpejax.runtime.files import PathLike
from hpejax.skeletons import Skeleton
from hpejax.viz.colors import FAINT, MIDDLE, joint_colors

_PANEL = 320  # Pixels.
_OVERSAMPLING = 2
_MAX_FRAMES = 400
_MAX_FPS = 20
_TILT = np.radians(12)
_GRID_MM = 500


def save_animation(
    path: PathLike, joints: Float[np.ndarray, "T J 3"], skeleton: Skeleton, fps: float, *, floor: bool
) -> None:
    """Writes a GIF of joints in mm with y up, from two sides. A long motion is sped up to fit 400 frames.

    Args:
        floor: draw a grid at y = 0.
    """
    stride = max(int(np.ceil(fps / _MAX_FPS)), -(-len(joints) // _MAX_FRAMES))
    shown = joints[::stride]
    # The view follows the person over the floor, but not upwards: a jump must show.
    known = np.isfinite(shown)
    follow = np.where(known, shown, 0).sum(axis=1) / np.maximum(known.sum(axis=1), 1) * (1, 0, 1)
    everything = (shown - follow[:, None])[known.all(axis=-1)] if known.any() else np.eye(3)
    low, high = np.percentile(everything[:, 1], [0, 99.9])
    low = min(low, 0) if floor else low
    size = 1.3 * max(high - low, 2 * np.percentile(np.abs(everything[:, ::2]), 99.9))

    frames = []
    for index, (pose, center) in enumerate(zip(shown, follow + np.array([0, (low + high) / 2, 0]), strict=True)):
        image = Image.new("RGB", (2 * _PANEL, _PANEL))
        for side, azimuth in enumerate(np.radians([15, 105])):
            image.paste(_panel(pose, center, azimuth, size, skeleton, floor), (side * _PANEL, 0))
        caption = f"{index * stride / fps:.2f} s" + ("" if known[index].any() else "  nobody in view")
        ImageDraw.Draw(image).text((8, 6), caption, fill=MIDDLE, font_size=13)
        frames.append(np.asarray(image))
    write_video(path, frames, len(frames), fps / min(stride, max(fps / 10, 1)))


def _panel(
    pose: np.ndarray, center: np.ndarray, azimuth: float, size: float, skeleton: Skeleton, floor: bool
) -> Image.Image:
    side = _PANEL * _OVERSAMPLING
    right = np.array([np.cos(azimuth), 0, -np.sin(azimuth)])
    down = np.array([np.sin(azimuth) * np.sin(_TILT), -np.cos(_TILT), np.cos(azimuth) * np.sin(_TILT)])

    def pixels(points: np.ndarray) -> list[float]:
        return (((points - center) @ np.stack([right, down], axis=1) / size + 0.5) * side).ravel().tolist()

    image = Image.new("RGB", (side, side), "white")
    draw = ImageDraw.Draw(image)
    known = np.isfinite(pose).all(axis=-1)
    colors = joint_colors(skeleton)
    if floor and known.any():
        corner = np.round(center / _GRID_MM) * (1, 0, 1)
        for offset in range(-3, 4):
            for line in ([[offset, 0, -3], [offset, 0, 3]], [[-3, 0, offset], [3, 0, offset]]):
                draw.line(pixels(_GRID_MM * (corner + line)), fill=FAINT, width=_OVERSAMPLING)
    for limb in map(list, skeleton.limbs):
        if known[limb].all():
            draw.line(pixels(pose[limb]), fill=colors[limb[1]], width=3 * _OVERSAMPLING)
    for joint in np.flatnonzero(known):
        draw.circle(pixels(pose[joint]), 2.5 * _OVERSAMPLING, fill=colors[joint])
    return image.reduce(_OVERSAMPLING)

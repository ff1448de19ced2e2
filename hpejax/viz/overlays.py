"""Skeletons drawn over an image."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image, ImageColor, ImageDraw

from hpejax.skeletons import Skeleton
from hpejax.viz.colors import LEFT, MIDDLE_ON_PHOTOS, RIGHT, joint_colors

_MIN_OPACITY = 0.35


def with_skeletons(
    image: UInt8[np.ndarray, "H W 3"],
    people: Float[np.ndarray, "P J 3"],
    skeleton: Skeleton,
    labels: Sequence[str] = (),
) -> UInt8[np.ndarray, "H W 3"]:
    """Left in blue and right in orange. The less confident a joint, the fainter it is. Labels go above heads."""
    canvas = Image.fromarray(image)
    draw = ImageDraw.Draw(canvas, "RGBA")
    colors = joint_colors(skeleton, MIDDLE_ON_PHOTOS)

    def ink(color: str, confidence: float) -> tuple[int, ...]:
        return (*ImageColor.getrgb(color), round(255 * min(_MIN_OPACITY + 1.2 * confidence, 1)))

    for keypoints in people:
        present = keypoints[:, 2] > 0
        width = max(round(np.ptp(keypoints[present, :2], axis=0).max() / 70), 1) if present.any() else 1
        for start, end in (limb for limb in skeleton.limbs if present[list(limb)].all()):
            ends = keypoints[[start, end]]
            across = {colors[start], colors[end]} == {LEFT, RIGHT}
            color = MIDDLE_ON_PHOTOS if across else colors[end]
            draw.line(ends[:, :2].ravel().tolist(), ink(color, ends[:, 2].min()), width)
        for (x, y, confidence), color in zip(keypoints.tolist(), colors, strict=True):
            if confidence > 0:
                draw.circle((x, y), width, ink(color, confidence))
    size = max(max(canvas.size) // 50, 10)
    for keypoints, label in zip(people, labels, strict=False):
        x, y, _ = keypoints[np.where(keypoints[:, 2] > 0, keypoints[:, 1], np.inf).argmin()].tolist()
        draw.text((x, max(y - size, size)), label, anchor="mm", font_size=size, stroke_width=2, stroke_fill="black")
    return np.asarray(canvas)

"""The colours of stick figures. Left and right are bright enough for a photograph, and dark enough for paper."""

from hpejax.skeletons import Skeleton

LEFT = "#28aaff"
RIGHT = "#ff8c14"
MIDDLE = "#333333"
MIDDLE_ON_PHOTOS = "#f5f5f5"
FAINT = "#c4c4c4"


def joint_colors(skeleton: Skeleton, middle: str = MIDDLE) -> list[str]:
    """Each joint's colour, by its side of the body."""
    colors = [middle] * len(skeleton)
    for left, right in skeleton.mirror_pairs:
        colors[left] = LEFT
        colors[right] = RIGHT
    return colors

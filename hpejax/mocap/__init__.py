"""Motion capture: from any cameras' keypoints to everybody's motion in one world."""

from hpejax.mocap.pipeline import capture

__all__ = ["capture"]

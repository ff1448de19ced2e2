"""Jitted metrics over any leading axes, one value for each pose, in the unit of the target."""

from hpejax.metrics.poses import correct_pose_curve, cps, joint_errors, mpjpe, pck

__all__ = ["correct_pose_curve", "cps", "joint_errors", "mpjpe", "pck"]

"""The mean, shapes and expressions of a population, on MakeHuman's whole mesh."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from scripts.bake_open_body.assets import Assets, Mesh
from scripts.bake_open_body.rig import Rig

EXPRESSIONS = (
    *("mouthSmileLeft+mouthSmileRight", "mouthFrownLeft+mouthFrownRight"),
    *("mouthPucker", "mouthFunnel", "mouthLeft", "mouthRight"),
    *("browInnerUp+browOuterUpLeft+browOuterUpRight", "browDownLeft+browDownRight"),
    *("eyeBlinkLeft+eyeBlinkRight", "cheekPuff"),
)
_SHAPES = 10


class ShapeSpace(NamedTuple):
    vertices: Mesh
    joints: Float[np.ndarray, "55 3"]
    vertex_shapes: Float[np.ndarray, "V 3 S"]
    joint_shapes: Float[np.ndarray, "55 3 S"]
    expressions: Float[np.ndarray, "V 3 E"]
    weights: Float[np.ndarray, "V 55"]

    @classmethod
    def of(cls, assets: Assets, rig: Rig, people: Float[np.ndarray, "N V 3"]) -> Self:
        """The shapes are principal components in the T-pose, of unit deviation, signed so that more is larger."""
        vertices, joints = map(np.stack, zip(*map(rig.t_pose, people), strict=True))
        mean = vertices.mean(axis=0)
        mean_joints = joints.mean(axis=0)
        skin = assets.group("body")
        offsets = (vertices - mean)[:, skin].reshape(len(people), -1)
        mix = np.linalg.eigh(offsets @ offsets.T).eigenvectors[:, ::-1][:, :_SHAPES] / np.sqrt(len(people) - 1)
        mix *= np.sign(offsets @ mean[skin].ravel() @ mix)
        shapes = (np.tensordot(points, mix, (0, 0)) for points in (vertices - mean, joints - mean_joints))
        faces = [np.sum([assets.face_unit(unit) for unit in name.split("+")], axis=0) / 2 for name in EXPRESSIONS]
        return cls(mean, mean_joints, next(shapes), next(shapes), np.stack(faces, axis=-1), rig.weights)

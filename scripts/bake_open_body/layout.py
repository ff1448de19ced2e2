"""One decimated mesh as the arrays of a SMPL or SMPL-X file."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import nnls

from hpejax.skeletons.body_trees import LANDMARKS, SMPL, SMPLX, BodyTree
from scripts.bake_open_body.landmarks import face_points
from scripts.bake_open_body.rig import JOINT
from scripts.bake_open_body.shape_space import EXPRESSIONS, ShapeSpace

_PELVIS_HEIGHT = {SMPL: -0.23, SMPLX: -0.35}  # About where the licensed models have it.
_DEEP_JOINTS = ("pelvis", "left_hip", "right_hip", "spine1", "spine2", "spine3")
_CURL = 0.3


def body_arrays(
    space: ShapeSpace, tree: BodyTree, faces: Int[np.ndarray, "F 3"], landmarks: dict[str, int], eye: np.ndarray
) -> dict[str, Any]:
    marked = np.array([landmarks[name] for name in LANDMARKS])
    kept = np.unique(faces)
    full_size = len(kept) == tree.vertex_count
    if full_size:
        others = np.setdiff1d(kept, marked)
        slots = list(tree.landmark_vertices)
        kept[np.setdiff1d(np.arange(len(kept)), slots)] = others
        kept[slots] = marked
    number = np.zeros(len(space.vertices), int)
    number[kept] = np.arange(len(kept))

    joints = [JOINT[name.replace("hand", "middle1")] for name in tree.joints]
    owners = np.eye(len(joints))[[_owner(name, tree) for name in JOINT]]
    part = ShapeSpace(
        space.vertices[kept], space.joints[joints], space.vertex_shapes[kept], space.joint_shapes[joints],
        space.expressions[kept], space.weights[kept] @ owners,
    )  # fmt: skip
    arrays = {
        "v_template": part.vertices + np.array([0, _PELVIS_HEIGHT[tree], 0]),
        "f": number[faces].astype(np.uint32),
        "shapedirs": part.vertex_shapes,
        "posedirs": np.zeros((len(kept), 3, 9 * (len(joints) - 1))),
        "J_regressor": np.stack([_regressor_row(part, tree, joint, full_size) for joint in range(len(joints))]),
        "weights": part.weights,
        "kintree_table": np.array([[2**32 - 1, *tree.parents[1:]], range(len(joints))]),
        "joint_names": np.array(tree.joints),
        "extra_joint_names": np.array(LANDMARKS),
        "extra_joint_vertex_ids": number[marked],
        "makehuman_vertex_ids": kept.astype(np.int32),
    }
    if tree is SMPLX:
        arrays["shapedirs"] = np.concatenate([part.vertex_shapes, part.expressions], axis=-1)
        arrays["expression_names"] = np.array(EXPRESSIONS)
        drawn = face_points(space.vertices[faces], eye, space.vertices[landmarks["nose"]])
        arrays["lmk_faces_idx"], arrays["lmk_bary_coords"] = drawn
        for side, curl in (("l", -_CURL), ("r", _CURL)):
            arrays[f"hands_mean{side}"] = np.array([0, 0, curl] * 12 + [0, 0, 0] * 3)
            # One angle each: the curls first, then the spreads and the twists.
            arrays[f"hands_components{side}"] = np.eye(45)[np.r_[2:45:3, 1:45:3, 0:45:3]]
    return {key: array.astype(np.float32) if array.dtype.kind == "f" else array for key, array in arrays.items()}


def _owner(name: str, tree: BodyTree) -> int:
    """The joint of the tree that takes this SMPL-X joint's skin."""
    if name not in tree.joints:
        side = name.partition("_")[0]
        name = f"{side}_wrist" if "thumb" in name else f"{side}_hand" if name[-1].isdigit() else "head"
    return tree.joints.index(name)


def _regressor_row(space: ShapeSpace, tree: BodyTree, joint: int, full_size: bool) -> Float[np.ndarray, " V"]:
    """Non-negative shares of nearby vertices that give the joint in every shape, and sum to 1."""
    offsets = space.vertices - space.joints[joint]
    foreign = space.weights[:, joint] + space.weights[:, max(tree.parents[joint], 0)] < 0.3
    distance = np.linalg.norm(offsets, axis=1) + 0.1 * foreign
    near = np.argsort(distance)[: (900 if tree.joints[joint] in _DEEP_JOINTS else 250) // (1 if full_size else 4)]
    shape_offsets = (space.vertex_shapes[near] - space.joint_shapes[joint]).reshape(len(near), -1)
    vanishing = np.vstack([3 * offsets[near].T, shape_offsets.T, np.diag(0.02 * distance[near])])
    wanted = np.append(np.zeros(len(vanishing)), 10)
    shares = nnls(np.vstack([vanishing, np.full(len(near), 10)]), wanted, maxiter=20000)[0]
    row = np.zeros(len(distance))
    row[near] = np.where(shares < 1e-4, 0, shares)
    return row / row.sum()

"""From a file's arrays to a `Body`."""

import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from etils import epath
from jaxtyping import Float, Int

from hpejax.body.model import Body, Points, Skin
from hpejax.errors import UserError, reading, require, suggestion
from hpejax.formats.weights.bodies import read_body
from hpejax.runtime.files import PathLike
from hpejax.skeletons.body_trees import LANDMARKS, SMPLX, BodyTree

NAMES = ("open_smpl", "open_smplx", "open_smpl_lowpoly", "open_smplx_lowpoly")

_SHIPPED = Path(__file__).parent.parent / "shipped" / "bodies"


def load(path_or_name: PathLike = "open_smpl") -> Body:
    """Opens a SMPL or SMPL-X `.pkl` or `.npz` file, or one of the open bodies in `NAMES`.

    Example:
        >>> load("open_smpl_lowpoly")
        Body(24 joints, is_open=True)
    """
    name = os.fspath(path_or_name)
    require(
        name in NAMES or Path(name).suffix,
        f"No body is named {name}; a model of your own is given as its .pkl or .npz file. {suggestion(name, NAMES)}",
    )
    tree, arrays = read_body(_SHIPPED / f"{name}.npz" if name in NAMES else name)
    with jax.ensure_compile_time_eval():
        return jax.device_put(jax.tree.map(_narrowed, _build(name, tree, arrays)))


def load_as(tree: BodyTree, name: PathLike) -> Body:
    """`load`, for a method that is made for one of the two layouts. A body of the other is refused."""
    body = load(name)
    layout = "SMPL-X" if tree is SMPLX else "SMPL"
    require(
        body.parents == tree.parents, f"{name}: this method takes a body with {layout}'s {len(tree.joints)} joints."
    )
    return body


def stored_name(path_or_name: str) -> str:
    """What a stored model says of its body: an open body's name, or a file's name without its folders."""
    return epath.Path(path_or_name).name


def body_reader(tree: BodyTree, name: str, path: str | None) -> Callable[[PathLike | None], Body]:
    """A function from a call's `body=` to the body, which reads each once, when first needed.

    Args:
        name: the `stored_name` of the model's own body, which is the default.
        path: where the model's run found that file, if that is known.
    """
    read = functools.cache(functools.partial(load_as, tree))

    @functools.cache
    def default() -> Body:
        if name in NAMES:
            return read(name)
        if not (path and epath.Path(path).exists()):
            gone = f", which is no longer at {path}" if path else ""
            raise UserError(f"This model was trained with the body file {name}{gone}. Give its path as `body=`.")
        return read(path)

    return lambda given: read(os.fspath(given)) if given else default()


def _build(name: str, tree: BodyTree, arrays: Mapping[str, Any]) -> Body:
    """The body, still on the host and in the file's precision."""
    directions = arrays["shapedirs"].T
    # SMPL-X has 300 shape and 100 expression directions, or 10 of each in its first release.
    shapes = len(directions) if tree is not SMPLX else 300 if len(directions) > 300 else 10
    points = Points(arrays["v_template"].T, directions[:shapes], directions[shapes:])
    mesh = Skin(points, arrays["weights"].T, arrays["posedirs"].T if arrays["posedirs"].any() else None)
    regressor = arrays["J_regressor"].astype(np.float64)
    with reading(name, "a SMPL or SMPL-X body"):  # `read_body` leaves these optional arrays' shapes unchecked.
        names, vertices, mix = _extra_joints(tree, arrays)
        landmarks = mesh.select(vertices)
        anchors = np.argmax(mix @ arrays["weights"][vertices], axis=1)
        hand_components = _both_hands(arrays, "components", (1, -1, 15, 3)) if tree is SMPLX else None
        hand_mean = _both_hands(arrays, "mean", (15, 3)) if tree is SMPLX else None
    return Body(
        joints=jax.tree.map(lambda array: array @ regressor.T, points),
        mesh=mesh,
        faces=arrays["f"],
        landmarks=landmarks,
        landmark_mix=jnp.asarray(mix),
        hand_components=hand_components,
        hand_mean=hand_mean,
        joint_names=tree.joints,
        parents=tree.parents,
        extra_joint_names=names,
        extra_joint_anchors=tuple(anchors.tolist()),
        is_open="makehuman_vertex_ids" in arrays,
    )


def _both_hands(arrays: Mapping[str, np.ndarray], part: str, shape: tuple[int, ...]) -> jax.Array | None:
    keys = [f"hands_{part}{side}" for side in "lr"]
    return jnp.concatenate([arrays[key].reshape(shape) for key in keys]) if keys[0] in arrays else None


def _extra_joints(
    tree: BodyTree, arrays: Mapping[str, np.ndarray]
) -> tuple[tuple[str, ...], Int[np.ndarray, " N"], Float[np.ndarray, "L N"]]:
    """Their names, the vertices that they need, and each one's share of those."""
    # The official vertex numbers mean nothing on another mesh.
    official = tree.landmark_vertices if len(arrays["v_template"]) == tree.vertex_count else ()
    single = np.asarray(arrays.get("extra_joint_vertex_ids", official), int)
    corners = arrays["f"][arrays.get("lmk_faces_idx", [])].astype(int)
    names = LANDMARKS[: len(single)] + tuple(f"face_{index}" for index in range(len(corners)))
    mix = scipy.linalg.block_diag(np.eye(len(single)), *arrays.get("lmk_bary_coords", ()))
    return names, np.concatenate([single, corners.ravel()]), mix


def _narrowed(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else np.int32)

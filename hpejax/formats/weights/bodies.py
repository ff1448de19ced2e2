"""Body models in the official SMPL and SMPL-X file layouts: `.pkl` and `.npz`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse
from etils import epath

from hpejax.errors import reading, require
from hpejax.formats.archives import open_binary, open_npz
from hpejax.formats.pickles import Inert, load_pickle
from hpejax.runtime.files import PathLike
from hpejax.skeletons.body_trees import LANDMARKS, SMPL, SMPLX, BodyTree

_TREES = {len(tree.joints): tree for tree in (SMPL, SMPLX)}
_REQUIRED = ("v_template", "f", "shapedirs", "posedirs", "J_regressor", "weights", "kintree_table")
_HANDS = ("hands_componentsl", "hands_componentsr", "hands_meanl", "hands_meanr")
_FACE = ("lmk_faces_idx", "lmk_bary_coords")
_OPEN_BODY = ("extra_joint_vertex_ids", "makehuman_vertex_ids")


class _Chumpy(Inert):
    def array(self) -> np.ndarray:
        return _plain(self.state["x"])


class _ChumpySelection(Inert):
    def array(self) -> np.ndarray:
        return _plain(self.state["a"]).ravel()[self.state["idxs"]].reshape(self.state.get("preferred_shape", -1))


class _SparseColumns(Inert):
    kind: Any = scipy.sparse.csc_array

    def array(self) -> np.ndarray:
        parts = tuple(self.state[name] for name in ("data", "indices", "indptr"))
        matrix = self.kind(parts, shape=self.state["_shape"])
        matrix.check_format(full_check=True)  # SciPy would otherwise trust the file's indices.
        return matrix.toarray()


class _SparseRows(_SparseColumns):
    kind = scipy.sparse.csr_array


_STAND_INS = {
    ("scipy.sparse.csr", "csr_matrix"): _SparseRows,
    ("scipy.sparse._csr", "csr_matrix"): _SparseRows,
    ("chumpy.ch", "Ch"): _Chumpy,
    ("chumpy.reordering", "Select"): _ChumpySelection,
    ("scipy.sparse.csc", "csc_matrix"): _SparseColumns,
    ("scipy.sparse._csc", "csc_matrix"): _SparseColumns,
    ("scipy.sparse._csc", "csc_array"): _SparseColumns,
}


def read_body(path: PathLike) -> tuple[BodyTree, dict[str, np.ndarray]]:
    """The file's layout and its checked arrays, under the official keys. A pickle may be gzipped."""
    source = epath.Path(path)
    name = source.name.lower()
    with reading(source, "a SMPL or SMPL-X body"):
        require(name.endswith((".npz", ".pkl", ".pkl.gz")), "give a body model's .pkl or .npz file.")
        with open_binary(source) as file:
            if name.endswith(".npz"):
                content: Mapping[str, Any] = open_npz(file)
            else:
                content = load_pickle(file, _STAND_INS)
            missing = [key for key in _REQUIRED if key not in content]
            require(not missing, f"it is not a SMPL or SMPL-X body, as it lacks {', '.join(missing)}.")
            # The official .npz also holds pickled dicts, which stay unread.
            keys = (*_REQUIRED, *_HANDS, *_FACE, *_OPEN_BODY)
            arrays = {key: _plain(content[key]) for key in keys if key in content}
        return _checked(arrays), arrays


def read_matrix(path: PathLike) -> np.ndarray:
    """A map from a body's vertices: an `.npy`, or a pickle with `matrix` or `mtx`."""
    with reading(path, "a matrix"), epath.Path(path).open("rb") as file:
        if epath.Path(path).suffix.lower() == ".npy":
            matrix = np.lib.format.read_array(file)
        else:
            content = load_pickle(file, _STAND_INS)
            matrix = _plain(content["mtx" if "mtx" in content else "matrix"])
        require(matrix.ndim == 2 and np.isfinite(matrix).all(), "it holds no finite matrix.")
        return matrix.astype(np.float32)


def _plain(value: Any) -> np.ndarray:
    return value.array() if isinstance(value, _Chumpy | _ChumpySelection | _SparseColumns) else np.asarray(value)


def _checked(arrays: Mapping[str, np.ndarray]) -> BodyTree:
    parents = arrays["kintree_table"][0].tolist()
    vertices = len(arrays["v_template"])
    joints = len(parents)
    require(joints in _TREES, f"it has {joints} joints, but SMPL has 24 and SMPL-X 55.")
    require(tuple(parents[1:]) == _TREES[joints].parents[1:], "its `kintree_table` is not that of SMPL or SMPL-X.")
    shapes = {
        "v_template": (vertices, 3),
        "f": (len(arrays["f"]), 3),
        "shapedirs": (vertices, 3, arrays["shapedirs"].shape[-1]),
        "posedirs": (vertices, 3, 9 * (joints - 1)),
        "J_regressor": (joints, vertices),
        "weights": (vertices, joints),
        "extra_joint_vertex_ids": (len(LANDMARKS),),
    }
    for key, array in arrays.items():
        require(array.shape == shapes.get(key, array.shape), f"`{key}` has shape {array.shape}, not {shapes.get(key)}.")
        require(np.isfinite(array).all(), f"`{key}` holds values that are not finite.")
    require(0 <= arrays["f"].min() <= arrays["f"].max() < vertices, "`f` names vertices that do not exist.")
    return _TREES[joints]

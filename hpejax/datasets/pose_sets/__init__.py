"""The labels of Human3.6M, MPI-INF-3DHP and SkiPose, each in its publisher's layout."""

from etils import epath

from hpejax.datasets.pose_sets import h36m, mpi_inf_3dhp, skipose
from hpejax.datasets.pose_sets.labels import SKELETON, LabelledView, MultiViewTake, PoseSet
from hpejax.runtime.files import PathLike

__all__ = ["EXPECTED", "SKELETON", "LabelledView", "MultiViewTake", "PoseSet", "pose_set_in"]

_SETS = (h36m.POSE_SET, mpi_inf_3dhp.POSE_SET, skipose.POSE_SET)
EXPECTED = " ".join(f"{kind.name} has {kind.layout}." for kind in _SETS)


def pose_set_in(path: PathLike) -> PoseSet | None:
    """The data set whose layout this folder has, if any."""
    root = epath.Path(path)
    if not root.is_dir():
        return None
    return next((kind for kind in _SETS if any(any(root.glob(pattern)) for pattern in kind.patterns)), None)

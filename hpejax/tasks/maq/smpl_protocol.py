"""3DPW as papers score it: on SMPL's mesh, and on 14 joints that Human3.6M's regressor takes from that."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse
from jaxtyping import Float

from hpejax import metrics
from hpejax.body import Body
from hpejax.errors import require
from hpejax.formats.weights.bodies import read_matrix
from hpejax.tasks.maq.clips import LabelledVideo

_H36M_JOINTS = 17
SCORED_JOINTS = [6, 5, 4, 1, 2, 3, 16, 15, 14, 11, 12, 13, 8, 10]


class SmplProtocol(NamedTuple):
    """The map from SMPL-X's vertices to SMPL's, and the regressor from those to joints."""

    to_smpl: scipy.sparse.csr_array
    regressor: Float[np.ndarray, "17 V"]

    @classmethod
    def read(
        cls, to_smpl: str | None, regressor: str | None, body: Body, takes: Sequence[LabelledVideo]
    ) -> Self | None:
        """Reads the two files, to score these takes with this body. None if neither is given."""
        if not (to_smpl or regressor):
            return None
        require(all(take.mesh for take in takes), "smplx_to_smpl and joint_regressor are for scoring on 3DPW.")
        vertices = body.mesh.weights.shape[1]
        require(to_smpl and regressor, "3DPW's protocol needs both files: smplx_to_smpl and joint_regressor.")
        matrix = read_matrix(str(to_smpl))
        joints = read_matrix(str(regressor))
        # The deformation transfer of SMPL-X's authors has a second half, for normals.
        require(
            matrix.shape[1] in (vertices, 2 * vertices),
            f"{to_smpl}: its shape is {matrix.shape}, but the body has {vertices} vertices.",
        )
        expected = _H36M_JOINTS, len(matrix)
        require(joints.shape == expected, f"{regressor}: its shape is {joints.shape}, not {expected}.")
        return cls(scipy.sparse.csr_array(matrix[:, :vertices]), joints)

    def errors(self, predicted: Float[np.ndarray, "N X 3"], truth: Float[np.ndarray, "N V 3"]) -> dict[str, np.ndarray]:
        """In metres, between SMPL-X's vertices and the ground truth's of SMPL, each about its regressed pelvis."""
        count = self.regressor.shape[1]
        require(truth.shape[1] == count, f"The SMPL files have {truth.shape[1]} vertices, but the regressor {count}.")
        meshes = [mesh - self.regressor[:1] @ mesh for mesh in (np.stack([self.to_smpl @ x for x in predicted]), truth)]
        predicted_joints, true_joints = (self.regressor[SCORED_JOINTS] @ mesh for mesh in meshes)
        return {
            "mpjpe": np.linalg.norm(predicted_joints - true_joints, axis=-1).mean(axis=-1),
            "pa_mpjpe": np.asarray(
                metrics.mpjpe(metrics.joint_errors(predicted_joints, true_joints, align="similarity"))
            ),
            "pve": np.linalg.norm(meshes[0] - meshes[1], axis=-1).mean(axis=-1),
        }

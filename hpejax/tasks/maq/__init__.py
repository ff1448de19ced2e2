"""Motions as Queries: the SMPL-X motion of everybody in a video, tracked, from one network."""

from hpejax.options import BODY, FOCAL, FPS, OVERLAY, SPLIT, SUBJECTS, Option

_THRESHOLD = Option("threshold", float, "The confidence from which a query counts as a person, from 0 to 1.")
EVALUATE_OPTIONS = (
    BODY,
    SPLIT,
    SUBJECTS,
    _THRESHOLD,
    Option("smpl", str, "For 3DPW: the folder with SMPL_MALE and SMPL_FEMALE, as .pkl or .npz."),
    Option("smplx_to_smpl", str, "To score 3DPW as papers do: the map between the meshes, such as smplx2smpl.pkl."),
    Option("joint_regressor", str, "To score 3DPW as papers do: Human3.6M's regressor, J_regressor_h36m.npy."),
    Option("iou", float, "The IoU from which a bounding box may match the ground truth's. 0.5 by default."),
)
PREDICT_OPTIONS = (BODY, FOCAL, FPS, OVERLAY, _THRESHOLD)
EXPORT_OPTIONS = (BODY,)

"""EventHPE: optical flow and body motion from an event camera."""

from hpejax.options import BODY, FOCAL, IMAGE_SIZE, SKELETON, SUBJECTS, Option

_READING = (
    BODY,
    IMAGE_SIZE,
    Option("time_unit", str, "What the times in an HDF5, npz or text file of events count: s, ms, us or ns."),
)
EVALUATE_OPTIONS = (
    *_READING,
    SUBJECTS,
    Option("start", str, "On MMHPSD: start from its estimates by hmr or vibe, not from the ground truth."),
    Option("start_body", str, "On MMHPSD: the body that the estimated starts are for: the neutral SMPL."),
)
PREDICT_OPTIONS = (
    *_READING,
    SKELETON,
    Option("start", str, "The first frame's pose: an .npz of `poses` and `trans`, or any file of 2D keypoints."),
    FOCAL,
)
EXPORT_OPTIONS = (BODY, IMAGE_SIZE)

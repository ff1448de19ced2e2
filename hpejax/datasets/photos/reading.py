"""Finds the label files under a path, and gives each to the reader of its data set."""

import scipy.io
from etils import epath

from hpejax.datasets.people import People
from hpejax.datasets.photos import coco, flic, lsp, mpii
from hpejax.datasets.photos.conventions import is_trainval, split_in_name
from hpejax.errors import reading, require
from hpejax.formats.archives import read_json
from hpejax.runtime.files import PathLike, existing

EXPECTED = (
    "Give LSP or LSP-extended (joints.mat, images/), FLIC (examples.mat, images/), MPII "
    "(mpii_human_pose_v1_u12_1.mat or its JSON, images/) or a JSON file of COCO keypoints beside its images."
)

_LABEL_FILES = ("*.mat", "*.json", "annotations/*.json", "annot/*.json")
# By the variable that tells a data set's MATLAB file.
_MATLAB_PARSERS = {"joints": lsp.parse, "examples": flic.parse, "RELEASE": mpii.parse_release}


def read_people(path: PathLike) -> list[People]:
    """Reads labelled people.

    Args:
        path: a label file, a data set's folder, or a folder of such folders.

    Returns:
        The people of each label file that was found.
    """
    source = existing(path)
    sets = _read_folder(source) if source.is_dir() else _read_files([source])
    if not sets and source.is_dir():
        sets = [people for child in sorted(source.iterdir()) if child.is_dir() for people in _read_folder(child)]
    require(sets, f"{source}: it holds no labelled people. {EXPECTED}")
    return sets


def _read_folder(folder: epath.Path) -> list[People]:
    files = [file for pattern in _LABEL_FILES for file in sorted(folder.glob(pattern))]
    # COCO's folder also holds gigabytes of masks and captions.
    files = [file for file in files if not file.name.startswith((".", "instances_", "captions_"))]
    # MPII's JSON comes as train, val, their union, and a test split with no labels. The release holds them all again.
    has_train = any("train" in file.name and not is_trainval(file) for file in files)
    has_test = any(split_in_name(file) == "test" and file.suffix == ".json" for file in files)
    if has_train and has_test:
        files = [file for file in files if not is_trainval(file) and not file.name.startswith("mpii_human_pose")]
    return _read_files(files)


def _read_files(files: list[epath.Path]) -> list[People]:
    """Files of other kinds are passed over."""
    sets = []
    for path in files:
        with reading(path, "labelled people"):
            people = _parse_matlab(path) if path.suffix.lower() == ".mat" else _parse_json(path)
        if people is not None:
            require(len(people), f"{path}: nobody in it has labelled joints and a bounding box.")
            sets.append(people)
    return sets


def _parse_matlab(path: epath.Path) -> People | None:
    with path.open("rb") as file:
        content = scipy.io.loadmat(file, simplify_cells=True)
    for variable, parse in _MATLAB_PARSERS.items():
        if variable in content:
            return parse(content, path)
    return None


def _parse_json(path: epath.Path) -> People | None:
    require(path.name.lower().endswith((".json", ".json.gz")), f"not a label file. {EXPECTED}")
    document = read_json(path)
    if coco.has_keypoints(document):
        return coco.parse(document, path)
    if mpii.has_records(document):
        return mpii.parse_records(document, path)
    return None

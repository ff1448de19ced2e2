"""LSP, LSP-extended, FLIC, MPII and COCO keypoints, each in its publisher's layout."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.io
from etils import epath

from hpejax import skeletons
from hpejax.datasets.coco import is_coco_keypoints, parse_coco
from hpejax.datasets.people import People, bounding_box, whole_image
from hpejax.errors import UserError, reading, require
from hpejax.formats.archives import read_json
from hpejax.formats.media.photos import list_photos, photo_size
from hpejax.runtime.files import PathLike, existing, folder_above
from hpejax.skeletons import Skeleton

EXPECTED = (
    "Give LSP or LSP-extended (joints.mat, images/), FLIC (examples.mat, images/), MPII "
    "(mpii_human_pose_v1_u12_1.mat or its JSON, images/) or a JSON file of COCO keypoints beside its images."
)

_LEGS = "right_ankle right_knee right_hip left_hip left_knee left_ankle"
_ARMS = "right_wrist right_elbow right_shoulder left_shoulder left_elbow left_wrist"
LSP = Skeleton.from_names(f"{_LEGS} {_ARMS} neck head_top".split())
MPII = skeletons.load("mpii16")
_FLIC_COLUMNS = {"left_shoulder": 0, "left_elbow": 1, "left_wrist": 2, "right_shoulder": 3, "right_elbow": 4}
_FLIC_COLUMNS |= {"right_wrist": 5, "left_hip": 6, "right_hip": 9, "left_eye": 12, "right_eye": 13, "nose": 16}

_LSP_TRAINING_IMAGES = 1000
_LSP_MARGIN = 1.32  # LSP's own crops are so much longer than the pose, at the median.
_FLIC_TORSOS = 2.4  # The side of the box of an upper body with its arms out, in heights of the torso box.


def read_people(path: PathLike) -> list[People]:
    """The data set in a labels file or its folder; or those in the folders of a folder."""
    source = existing(path)
    sets = _read_in(source) if source.is_dir() else [_read_file(source)]
    if not sets and source.is_dir():
        sets = [people for child in sorted(source.iterdir()) if child.is_dir() for people in _read_in(child)]
    require(any(people is not None for people in sets), f"{source}: it holds no labelled people. {EXPECTED}")
    return [people for people in sets if people is not None]


def _read_in(folder: epath.Path) -> list[Any]:
    files = [
        file
        for pattern in ("*.mat", "*.json", "annotations/*.json", "annot/*.json")
        for file in sorted(folder.glob(pattern))
    ]
    # COCO's folder also holds gigabytes of masks and captions.
    files = [file for file in files if not file.name.startswith((".", "instances_", "captions_"))]
    # MPII's JSON comes as train, val, their union, and a test split with no labels. The release holds them all again.
    splits = [file for file in files if _split_in_name(file) == "test" and file.suffix == ".json"]
    if any("train" in file.name and not _is_union(file) for file in files) and splits:
        files = [file for file in files if not _is_union(file) and not file.name.startswith("mpii_human_pose")]
    return [people for people in map(_read_file, files) if people is not None]


def _is_union(path: epath.Path) -> bool:
    return bool(re.search(r"train[_+-]?val", path.name.lower()))


def _read_file(path: epath.Path) -> People | None:
    """None for a file of some other kind."""
    with reading(path, "labelled people"):
        if path.suffix.lower() == ".mat":
            with path.open("rb") as file:
                content = scipy.io.loadmat(file, simplify_cells=True)
            parse = next((parse for key, parse in _MATLAB.items() if key in content), None)
            people = parse(content, path) if parse else None
        else:
            require(path.name.lower().endswith((".json", ".json.gz")), f"it is no file of labels. {EXPECTED}")
            document = read_json(path)
            if is_coco_keypoints(document):
                first = document["images"][0]["file_name"]
                people = parse_coco(document, _folder_of(first, path), _split_in_name(path))
            elif isinstance(document, list) and any(isinstance(row, dict) and "joints_vis" in row for row in document):
                people = _mpii_json(document, path)
            else:
                return None
        require(people is None or len(people), "nobody in it has labelled joints and a box.")
        return people


def _folder_of(image: str, labels: epath.Path) -> epath.Path:
    """Where these labels keep their images."""
    name = labels.name.partition(".")[0].removeprefix("person_keypoints_")
    roots = labels.parent, folder_above(labels.parent)
    places = [root / part for root in roots for part in ("images", name, "")]
    places += [root / "images" / name for root in roots]
    found = next((place for place in places if (place / image).exists()), None)
    if found is None:
        raise UserError(f"its image {image} is neither beside it, nor in images/ or {name}/ here or one folder up.")
    return found


def _split_in_name(path: epath.Path) -> str:
    return (
        "test"
        if not _is_union(path) and re.search(r"(?<![a-z])(val|valid|validation|test)(?![a-z])", path.name.lower())
        else "train"
    )


def _lsp(content: Mapping[str, Any], path: epath.Path) -> People:
    """The two sets differ in the order of their axes, and in what the third number means."""
    joints = np.atleast_3d(content["joints"])
    extended = joints.shape[:2] == (len(LSP), 3)
    require(extended or joints.shape[:2] == (3, len(LSP)), f"its `joints` have shape {joints.shape}, unlike LSP's.")
    joints = joints.transpose((2, 0, 1) if extended else (2, 1, 0))
    folder = path.parent / "images"
    numbered = [(re.fullmatch(r"im(\d+)", photo.stem), photo) for photo in list_photos(folder)]
    photos = {int(match[1]) - 1: photo for match, photo in numbered if match}
    require(photos, f"{folder} holds no images named like im0001.jpg.")
    require(min(photos) >= 0 and max(photos) < len(joints), f"it labels images 1 to {len(joints)}, unlike {folder}.")

    rows, sizes = np.array(list(photos)), np.array([photo_size(photo) for photo in photos.values()])
    keypoints = np.where((joints[rows, :, 2:] > 0) | (not extended), joints[rows, :, :2], np.nan)
    require(
        np.mean((keypoints > sizes[:, None]).any(axis=(1, 2))) < 0.2,
        "its joints lie outside the images. The release at original size has a joints.mat of its own.",
    )
    split = np.where(extended | (rows < _LSP_TRAINING_IMAGES), "train", "test")
    boxes = bounding_box(keypoints, _LSP_MARGIN) if extended else list(map(whole_image, sizes))
    return People.of(list(photos.values()), keypoints, LSP, boxes, split=split)


def _flic(content: Mapping[str, Any], path: epath.Path) -> People:
    examples = _listed(content["examples"])
    folder = _folder_of(examples[0]["filepath"], path)
    keypoints = np.array([example["coords"].T[list(_FLIC_COLUMNS.values())] for example in examples]) - 1.0
    corners = np.array([example["torsobox"] for example in examples]).reshape(-1, 2, 2) - 1.0
    side = _FLIC_TORSOS * np.ptp(corners[..., 1], axis=1)
    boxes = np.column_stack([corners.mean(axis=1), side, side])
    split = ["test" if example["istest"] else "train" for example in examples]
    photos = [folder / example["filepath"] for example in examples]
    return People.of(photos, keypoints, Skeleton.from_names(_FLIC_COLUMNS), boxes, split=split)


def _mpii_release(content: Mapping[str, Any], path: epath.Path) -> People:
    """Its test images have no labels, so all that is read is for training."""
    records = []
    for image in _listed(content["RELEASE"]["annolist"]):
        for person in _listed(image.get("annorect")):
            points = [point for group in _listed(person.get("annopoints")) for point in _listed(group.get("point"))]
            if not (points and _listed(person.get("objpos")) and np.size(person.get("scale", []))):
                continue
            joints, labelled = np.zeros((len(MPII), 2)), np.zeros(len(MPII))
            for point in points:
                joints[int(point["id"])], labelled[int(point["id"])] = (point["x"], point["y"]), 1
            record = {"image": image["image"]["name"], "joints": joints, "joints_vis": labelled}
            record |= {"center": [person["objpos"][axis] for axis in "xy"], "scale": person["scale"]}
            records.append(record | {"head_box": [float(person[key]) for key in ("x1", "y1", "x2", "y2")]})
    return _mpii_json(records, path)


def _mpii_json(records: Sequence[Mapping[str, Any]], path: epath.Path) -> People:
    require(records, "nobody in it has labelled joints.")
    folder = _folder_of(records[0]["image"], path)
    joints, labelled, center, scale = (
        np.array([record[key] for record in records], float) for key in ("joints", "joints_vis", "center", "scale")
    )
    heads = np.array([record.get("head_box", [np.nan] * 4) for record in records], float)
    # A person is 200 x scale tall, and the centre given lies a little above their middle.
    side = 1.25 * 200 * scale
    boxes = np.column_stack([center - 1 + scale[:, None] * (0, 15), side, side])
    keypoints = np.where(labelled[..., None] > 0, joints - 1, np.nan)
    photos = [folder / record["image"] for record in records]
    head_size = 0.6 * np.linalg.norm(heads[:, 2:] - heads[:, :2], axis=-1)
    return People.of(photos, keypoints, MPII, boxes, split=_split_in_name(path), head_size=head_size)


def _listed(structs: Any) -> list[dict[str, Any]]:
    """MATLAB stores none, one and several structs in three different ways."""
    return [structs] if isinstance(structs, dict) else list(structs) if isinstance(structs, list) else []


_MATLAB = {"joints": _lsp, "examples": _flic, "RELEASE": _mpii_release}

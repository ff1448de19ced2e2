"""Two layouts of plain text with no titles for their columns: Ultralytics' labels, and TRC files in pixels."""

from collections.abc import Iterable

import numpy as np
from etils import epath
from jaxtyping import Float

from hpejax.errors import UserError, reading, require
from hpejax.formats.keypoints.columns import Coordinate
from hpejax.formats.keypoints.naming import SkeletonHint
from hpejax.formats.keypoints.parsed import Parsed, stack_people
from hpejax.formats.keypoints.tables import parse_columns
from hpejax.formats.text_tables import TextTable
from hpejax.formats.timing import Clock, checked_fps

_BOX_NUMBERS = 5  # The class and the bounding box.
_MAX_TRAILING_NUMBERS = 2  # The box's score and the track's id.
_MAX_GAIN_AS_PAIRS = 0.2  # Of the share of points in their box. The right reading of a line gains nothing.
_COCO_JOINTS = 17
_MIN_JOINTS = 4


def is_ultralytics_labels(path: epath.Path) -> bool:
    """Whether the first line is a class and then only numbers, enough for a bounding box and some joints."""
    with path.open("rb") as file:
        words = file.readline(2**14).split()
    if len(words) < _BOX_NUMBERS + 2 * _MIN_JOINTS:
        return False
    return words[0].isdigit() and not b"".join(words).strip(b"0123456789.e+-")


def parse_ultralytics_labels(files: Iterable[tuple[int, epath.Path]], hint: SkeletonHint) -> Parsed:
    """From (frame number, file) pairs. A line is a class, a bounding box and joints, as fractions."""
    joints = len(hint.asked) if hint.asked else _COCO_JOINTS
    found = []
    frames = []
    gains_as_pairs = []
    for frame, file in files:
        frames.append(frame)
        with reading(file, "Ultralytics' labels"):
            for words in filter(None, map(str.split, file.read_text("utf-8-sig").splitlines())):
                numbers = np.array(words[_BOX_NUMBERS:], np.float32)
                sizes = [size for size in (3, 2) if _fits(numbers, size * joints)]
                require(sizes, f"a line of {len(words)} numbers does not hold {joints} joints. Give its `skeleton=`.")
                person = numbers[: sizes[0] * joints].reshape(joints, -1)
                found.append((int(words[0]), frame, person))
                if not hint.asked and len(numbers) % 2 == 0:
                    box = np.array(words[1:_BOX_NUMBERS], np.float32)
                    gains_as_pairs.append(_share_inside(numbers.reshape(-1, 2), box) - _share_inside(person, box))
    # 26 joints without scores are as many numbers as 17 with scores and a track's id. Only the boxes tell them apart.
    require(
        not gains_as_pairs or np.mean(gains_as_pairs) < _MAX_GAIN_AS_PAIRS,
        f"its labels are not {joints} joints with scores, but more without. Give its `skeleton=`.",
    )
    person_class = min((kind for kind, _, _ in found), default=0)
    found = [row for row in found if row[0] == person_class]
    points = stack_people([person for _, _, person in found])
    return Parsed(points, [frame for _, frame, _ in found], empty_frames=frames, skeletons=["coco17"])


def _share_inside(points: Float[np.ndarray, "J C"], box: Float[np.ndarray, " 4"]) -> float:
    """How many of the points are in a bounding box that is given by its centre and size. Zeroed points count as in."""
    inside = (np.abs(points[:, :2] - box[:2]) <= box[2:] / 2).all(axis=-1)
    return float(np.mean(inside | ~points[:, :2].any(axis=-1)))


def _fits(numbers: Float[np.ndarray, " N"], count: int) -> bool:
    """Whether only the box's score, the track's id or both follow the first so many numbers."""
    trailing = numbers[count:]
    if len(numbers) < count or len(trailing) > _MAX_TRAILING_NUMBERS:
        return False
    return len(trailing) < _MAX_TRAILING_NUMBERS or bool(not trailing[-1] % 1)


def parse_trc(path: epath.Path, hint: SkeletonHint) -> Parsed:
    """As Sports2D writes them: x and y in pixels, and a z of 0."""
    table = TextTable.find(path, ["\t"], lambda rows: len(rows) > 3 and rows[-2][:1] == ["Frame#"])
    if table is None:
        raise UserError("it has no TRC header, with a line that starts with `Frame#`.")
    markers = list(filter(None, table.head[-2][2:]))
    columns = [Coordinate("", marker, axis) for marker in markers for axis in "xyz"]
    numbers = list(range(2 + len(columns)))
    rows = np.concatenate([block.to_numpy(float) for block in table.blocks(numbers, width=len(numbers))])
    require(
        not np.nan_to_num(rows[:, 4::3]).any(), "its markers are 3D. Give a TRC file in pixels, as Sports2D's `_px`."
    )
    fps = checked_fps(dict(zip(table.head[1], table.head[2], strict=False))["DataRate"])
    # Tools number the rows from 0 or from 1, so the times tell the frames.
    frame = np.round(rows[0, 1] * fps) + rows[:, 0] - rows[0, 0]
    return parse_columns(rows[:, 2:], columns, frame.astype(int), hint)._replace(clock=Clock(fps))

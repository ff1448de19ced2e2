"""The JSON that OpenPose, Pose2Sim, AlphaPose, MMPose, Ultralytics and MediaPipe write, and COCO keypoint results."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from hpejax.errors import UserError, require
from hpejax.formats.keypoints.arrays import parse_array
from hpejax.formats.keypoints.naming import SkeletonHint
from hpejax.formats.keypoints.parsed import Parsed, frame_numbers, score_unscored, stack_people
from hpejax.formats.keypoints.presence import THREE_D
from hpejax.formats.timing import Clock, checked_fps, clock_of_column

# Those that a format is written with, where another skeleton has as many joints. OpenPose has two of 25.
_TYPICAL = ("coco17", "mpii16")
_MMPOSE_DATASETS = {"coco": "coco17", "halpe26": "halpe26", "halpe": "halpe136", "h36m": "h36m17", "mpii": "mpii16"}
_MEDIAPIPE_KEYS = ("pose_landmarks", "poseLandmarks", "landmarks", "landmark")
_PEOPLE_KEYS = ("people", "bodies", "instances")
_FLAT_KEYS = ("pose_keypoints_2d", "pose_keypoints", "joints")
_FRAME_KEYS = ("frame_id", "frame", "frame_index", "frame_idx", "frame_number")
_TIME_KEYS = ("timestamp_ms", "time_ms", "time", "timestamp")
_COCO_PERSON = 1


class _JsonPerson(NamedTuple):
    points: Float[np.ndarray, "J 3"]
    whole_image: bool = False
    is_openpose: bool = False
    is_human: bool = True


def is_one_frame(document: Any) -> bool:
    """Whether this is one file of a camera's folder, rather than a whole recording."""
    if isinstance(document, dict):
        return any(key in document for key in (*_PEOPLE_KEYS, *_MEDIAPIPE_KEYS))
    return _is_list_of_detections(document) and not _has_several_frames(document)


def _has_several_frames(people: Sequence[Any]) -> bool:
    keys = [key for key in _FRAME_KEYS if people and key in people[0]]
    return bool(keys) and len({str(person.get(keys[0])) for person in people if person}) > 1


def _is_list_of_detections(document: Any) -> bool:
    return isinstance(document, list) and all(
        isinstance(person, dict)
        and any(key in person for key in ("keypoint_scores", "x", "box"))
        and "image_id" not in person
        for person in document[:1]
    )


def parse_frames(documents: Iterable[tuple[int, Any]]) -> Parsed:
    """From (frame number, document) pairs, each of which `is_one_frame`."""
    found: list[tuple[int, _JsonPerson]] = []
    frames = []
    times: dict[str, dict[int, float]] = collections.defaultdict(dict)
    for frame, document in documents:
        frames.append(frame)
        try:
            found += [(frame, person) for person in _people_in(document) if person.points.size]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = error if isinstance(error, UserError) else f"its keypoints cannot be read ({error!r})."
            raise UserError(f"frame {frame}: {cause}") from error
        if isinstance(document, dict):
            for key in document.keys() & _TIME_KEYS:
                times[key][frame] = _number(document[key])
    if any(person.is_human for _, person in found):
        found = [(frame, person) for frame, person in found if person.is_human]
    clock = Clock()
    title = next((key for key in _TIME_KEYS if len(times[key]) == len(frames) > 1), None)
    if title:
        timed, time = map(np.array, zip(*sorted(times[title].items()), strict=True))
        clock = clock_of_column(timed, time, title)
    return Parsed(
        score_unscored(stack_people([person.points for _, person in found])),
        [frame for frame, _ in found],
        empty_frames=frames,
        skeletons=_TYPICAL,
        clock=clock,
        whole_image=np.array([person.whole_image for _, person in found]),
        may_be_signed=any(person.is_openpose for _, person in found),
    )


def parse_document(document: Any, hint: SkeletonHint) -> Parsed:
    """From a file that stands alone."""
    if is_one_frame(document):
        return parse_frames([(0, document)])
    if _is_list_of_detections(document):  # Each names its frame.
        by_frame = collections.defaultdict(list)
        for person in filter(None, document):
            by_frame[_frame_number(person, 0)].append(person)
        return parse_frames(by_frame.items())
    if isinstance(document, dict):
        if "instance_info" in document:
            return _mmpose_demo(document, hint)
        if isinstance(document.get("frames"), list):
            return _with_fps(parse_document(document["frames"], hint), document.get("fps"))
        if document and all(map(is_one_frame, document.values())):  # By image, as AlphaPose's `--format open` is.
            numbers, layout = _image_numbers(list(document))
            return parse_frames(zip(numbers, document.values(), strict=True))._replace(layout=layout)
    first = next(filter(None, document), None) if isinstance(document, list) else None
    if isinstance(first, dict) and "image_id" in first:
        return _results(document)
    if first and (is_one_frame(first) or _is_landmarks_of_people(first)):
        return parse_frames((_frame_number(frame, row), frame) for row, frame in enumerate(document))
    if isinstance(first, list):
        return _nested_lists(document, first, hint)
    raise UserError(
        "this JSON is not what OpenPose, AlphaPose, MMPose, Ultralytics, MediaPipe or COCO keypoint results look like."
    )


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan


def _frame_number(frame: Any, row: int) -> int:
    return next((int(frame[key]) for key in _FRAME_KEYS if isinstance(frame, dict) and key in frame), row)


def _people_in(frame: Any) -> list[_JsonPerson]:
    if not frame:
        return []
    if isinstance(frame, dict):
        people = next(filter(None, map(frame.get, _PEOPLE_KEYS)), ())
        landmarks = next(filter(None, map(frame.get, _MEDIAPIPE_KEYS)), ())
        return [_person(person) for person in people if person] or _people_in(landmarks)
    if _is_landmarks_of_people(frame):
        return [_landmarks(person) for person in frame]
    return [_landmarks(frame)] if "x" in frame[0] else [_person(person) for person in frame if person]


def _is_landmarks_of_people(frame: Any) -> bool:
    """As MediaPipe Tasks gives them: a list of points for each person."""
    return isinstance(frame, list) and all(isinstance(x, list) and x and isinstance(x[0], dict) for x in frame)


def _person(person: Mapping[str, Any]) -> _JsonPerson:
    keypoints = person.get("keypoints")
    if isinstance(keypoints, dict):  # Ultralytics.
        scores = keypoints.get("visible") or [1] * len(keypoints["x"])
        points = np.array([keypoints["x"], keypoints["y"], scores], np.float32).T
        return _JsonPerson(points, is_human=person.get("name", "person") == "person")
    if keypoints and "keypoint_scores" in person:  # MMPose.
        points = np.array(keypoints, np.float32)
        require(points.shape[-1] == 2, THREE_D)
        corner = np.ravel(person.get("bbox", ()))[:2].tolist()
        whole_image = corner == [0, 0] and person.get("bbox_score", 1) == 1
        return _JsonPerson(np.column_stack([points, np.array(person["keypoint_scores"], np.float32)]), whole_image)
    return _JsonPerson(_flat(next(filter(None, map(person.get, _FLAT_KEYS)), keypoints or ())), is_openpose=True)


def _landmarks(landmarks: Sequence[Mapping[str, float | None]]) -> _JsonPerson:
    return _JsonPerson(np.array([(point["x"], point["y"], point.get("visibility")) for point in landmarks], np.float32))


def _flat(numbers: Sequence[float]) -> Float[np.ndarray, "J 3"]:
    return np.array(numbers, np.float32).reshape(-1, 3)


def _mmpose_demo(document: Mapping[str, Any], hint: SkeletonHint) -> Parsed:
    """Also what DeepPose's `predict` writes."""
    parsed = parse_document(document["instance_info"], hint)
    meta = document.get("meta_info", {})
    if min(parsed.empty_frames, default=0) == 1:  # The demos list every frame, and count them from 1.
        parsed = parsed.counted_from_zero()
    parsed = _with_fps(parsed, meta.get("fps"))._replace(layout="stills" if meta.get("stills") else parsed.layout)
    names = meta.get("keypoint_id2name")
    known = _MMPOSE_DATASETS.get(meta.get("dataset_name"))
    # Descriptions that add joints keep the name of the one that they extend.
    if known and (not names or known.endswith(str(len(names)))):
        return parsed._replace(skeletons=[known])
    return parsed._replace(joints=[names[key] for key in sorted(names, key=int)] if names else None)


def _with_fps(parsed: Parsed, fps: object) -> Parsed:
    return parsed._replace(clock=parsed.clock._replace(fps=parsed.clock.fps or checked_fps(fps)))


def _results(records: Sequence[Mapping[str, Any]]) -> Parsed:
    """COCO's layout, which AlphaPose shares."""
    images = list(dict.fromkeys(record["image_id"] for record in records))
    numbers, layout = _image_numbers(images)
    number = dict(zip(images, numbers, strict=True))
    records = [record for record in records if record.get("keypoints")]
    records = [record for record in records if record.get("category_id", _COCO_PERSON) == _COCO_PERSON] or records
    points = stack_people([_flat(record["keypoints"]) for record in records])
    return Parsed(points, [number[record["image_id"]] for record in records], layout, numbers, skeletons=_TYPICAL)


def _image_numbers(images: Sequence[Any]) -> tuple[Sequence[int], str]:
    """Each image's frame, and the layout. COCO numbers its images far apart, where AlphaPose names a video's."""
    if all(isinstance(image, int) for image in images):
        return images, "video" if 2 * len(images) > max(images) - min(images) else "stills"
    numbers = frame_numbers([str(image) for image in images])
    return (numbers, "video") if numbers else (range(len(images)), "stills")


def _nested_lists(frames: Sequence[Any], first: Sequence[Any], hint: SkeletonHint) -> Parsed:
    """An array, but for frames that are empty or have other numbers of people."""
    if np.ndim(first) == 1:
        return parse_array(np.array(frames, np.float32), hint)
    has_people = np.ndim(first) == 3
    people = [(frame or []) if has_people else [frame] for frame in frames]
    found = [(row, person) for row, frame in enumerate(people) for person in frame if person]
    parsed = parse_array(stack_people([np.array(person, np.float32) for _, person in found]), hint)
    layout = "video" if has_people else "track"
    return parsed._replace(frame=[row for row, _ in found], empty_frames=range(len(frames)), layout=layout)

"""Clips from users' files: annotation pickles, videos, any keypoint file, and folders of those."""

import dataclasses
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from etils import epath

from hpejax import formats, skeletons
from hpejax.datasets.spilling import Spill
from hpejax.detection import Detector
from hpejax.errors import UserError, reading, require, suggestion
from hpejax.formats import Annotations, Clip
from hpejax.formats.clips import MAX_PEOPLE, gather_people
from hpejax.formats.keypoints.naming import SkeletonHint
from hpejax.formats.media import video
from hpejax.formats.sizes import Sizes, parse_size
from hpejax.formats.timing import frame_range
from hpejax.runtime.files import PathLike, in_natural_order
from hpejax.skeletons import Skeleton
from hpejax.structures import Detections, Poses
from hpejax.tracking.people import find_people, in_view


def is_annotations(path: PathLike) -> bool:
    """Whether this path is named as an annotation pickle."""
    return os.fspath(path).lower().endswith((".pkl", ".pickle"))


@dataclasses.dataclass(frozen=True)
class ClipReader:
    """Reads clips.

    Attributes:
        skeleton, image_size, expected: as for `formats.read_keypoints`.
        videos: where the clips' videos are: one file, a folder, or "" for beside the keypoints. None reads none.
        per_person: a clip for each person, not for the scene.
        people: the most in a frame, if not 10.
        keep: moves keypoints to the disk once there are many.
        detector: for clips that are videos.
    """

    skeleton: str | None = None
    image_size: Sizes | None = None
    expected: Skeleton | None = None
    videos: PathLike | None = None
    per_person: bool = False
    people: int = 0
    keep: Spill = dataclasses.field(default_factory=Spill)
    detector: Detector = dataclasses.field(default_factory=Detector)

    def annotated(self, annotations: Annotations, split: str | None, folder: epath.Path) -> list[Clip]:
        """The clips of a pickle that lies in `folder`."""
        hint = SkeletonHint.of(self.skeleton, self.expected)
        clips = annotations.clips(split, hint, self.people or MAX_PEOPLE, self.keep)
        if size := parse_size(self.image_size):
            clips = [clip.in_pixels(size, self.keep) for clip in clips]
        clips = [self._with_video(clip, folder, clip.name) for clip in clips]
        return [part for clip in clips for part in (_by_slot(clip) if self.per_person else [clip])]

    def read(self, source: PathLike, root: PathLike | None = None) -> list[Clip]:
        """The clips in a file, or in every file under a folder. `root` is the folder that `videos` mirrors."""
        path = epath.Path(source)
        if not formats.is_one_camera(path) and (entries := formats.entries(path)):
            return [clip for entry in entries for clip in self.read(entry, root or path)]
        if is_annotations(path):
            return self.annotated(Annotations(path), None, path.parent)
        if video.is_video(path):
            return self._of_video(path)
        file = formats.read_keypoints(path, skeleton=self.skeleton, image_size=self.image_size, expected=self.expected)
        try:
            clips = list(self._of_poses(str(path), file) if isinstance(file, Poses) else self._of_view(str(path), file))
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
        clips = [dataclasses.replace(clip, keypoints=self.keep(clip.keypoints)) for clip in clips]
        folder = epath.Path(root or path.parent)
        name = os.fspath(path.relative_to(folder)).removesuffix(".gz")
        return [self._with_video(clip, folder, name if path.is_dir() else name.rpartition(".")[0]) for clip in clips]

    def classes(self, folder: PathLike, names: Sequence[str] | None) -> tuple[list[Clip], list[str]]:
        """The labelled clips of a folder that holds a folder for each class, and the names of the labels."""
        with_videos = (path.parent for path in epath.Path(folder).glob("[!.]*/[!.]*") if video.is_video(path))
        folders = in_natural_order({*(entry for entry in formats.entries(folder) if entry.is_dir()), *with_videos})
        require(
            folders,
            f"{folder}: it must hold a folder for each class, with that class's videos or keypoint files inside.",
        )
        names = list(names or [entry.name for entry in folders])
        clips = []
        for entry in folders:
            require(entry.name in names, f"{entry}: no class has this name. {suggestion(entry.name, names)}")
            require(not formats.is_one_camera(entry), f"{entry}: give each clip's frames a folder inside its class's.")
            clips += [dataclasses.replace(clip, label=names.index(entry.name)) for clip in self.read(entry, folder)]
        return clips, names

    def _of_video(self, path: epath.Path) -> list[Clip]:
        """By default with COCO's joints. The detector's others are mostly in the face, and each costs a heatmap."""
        poses = self.detector.poses(str(path)).with_skeleton(self.expected or skeletons.load("coco17"))
        frames = video.Video(path)
        changes: dict[str, Any] = {"image_size": frames.size, "video": None if self.videos is None else frames}
        clips = self._of_poses(str(path), poses)
        return [dataclasses.replace(clip, keypoints=self.keep(clip.keypoints), **changes) for clip in clips]

    def _of_view(self, name: str, view: Detections) -> Iterator[Clip]:
        require(view.layout != "stills", "it holds unrelated images, but an action needs the frames of a video.")
        first = int(view.frames[0])
        metadata: dict[str, Any] = {
            "image_size": view.image_size,
            "first_frame": first,
            "fps": view.fps,
            "time": view.time,
        }
        if not self.per_person:
            people = gather_people(view.keypoints, view.frame - first, len(view.frames), self.people or MAX_PEOPLE)
            yield Clip(name, people, view.skeleton, **metadata)
            return
        for number, person in enumerate(find_people(view)):
            yield _present(Clip(name, person.keypoints[:, None], view.skeleton, person=number, **metadata))

    def _of_poses(self, name: str, poses: Poses) -> Iterator[Clip]:
        tracked = self.per_person and poses.person is not None
        for rows in poses.groups("clip", "person") if tracked else poses.groups("clip"):
            frame = _frames(poses.select(rows))
            frames = frame_range(frame)
            time = None if poses.time is None else np.interp(frames, frame, poses.time[rows])
            for view in range(poses.views):
                full_name = name
                if poses.clip is not None:
                    full_name += f", clip {poses.clip[rows[0]]}"
                if poses.views > 1:
                    full_name += f", view {view}"
                layout = "track" if tracked else "video"
                keypoints = poses.keypoints[rows, view]
                detections = Detections(keypoints, poses.skeleton, frames, frame, layout, poses.fps, time)
                for clip in self._of_view(full_name, detections):
                    yield clip if not tracked or poses.person is None else _of_person(clip, poses.person[rows[0]])

    def _with_video(self, clip: Clip, folder: epath.Path, name: str) -> Clip:
        if self.videos is None:
            return clip
        source = epath.Path(self.videos) if self.videos else folder
        endings = ["", *video.SUFFIXES, *map(str.upper, video.SUFFIXES)]
        paths = [source / f"{name}{ending}" for ending in endings] if source.is_dir() else [source]
        found = [path for path in paths if path.suffix.lower() in video.SUFFIXES and path.exists()]
        require(
            found,
            f"{clip.name}: this model needs its video, such as {paths[min(1, len(paths) - 1)]}. "
            "Put it there, or say where with `videos=` (in training, `config.data.videos`).",
        )
        frames = video.Video(found[0])
        needed = clip.first_frame + len(clip)
        require(len(frames) >= needed, f"{found[0]}: it has {len(frames)} frames, but its keypoints have {needed}.")
        if not clip.fps:
            time = None if frames.time is None else frames.time[clip.first_frame : needed]
            clip = dataclasses.replace(clip, fps=frames.fps, time=time)
        return dataclasses.replace(clip, video=frames)


def read_class_names(path: str) -> list[str] | None:
    """The lines of a text file, or the `classes` of a JSON file if it has them."""
    with reading(path, "class names"):
        text = epath.Path(path).read_text("utf-8-sig")
        content = json.loads(text) if path.lower().endswith(".json") else text.splitlines()
        if isinstance(content, dict) and "classes" not in content:
            return None
        names = [str(name).strip() for name in (content["classes"] if isinstance(content, dict) else content)]
        names = list(filter(None, names))
        require(names, "it names no classes.")
        require(len(set(names)) == len(names), f"it names {max(names, key=names.count)} twice.")
        return names


def _frames(poses: Poses) -> np.ndarray:
    """Each row's frame. Without numbers, each person's rows follow one another."""
    if poses.frame is not None:
        return poses.frame.astype(int)
    frame = np.zeros(len(poses), int)
    for rows in poses.groups("person"):
        frame[rows] = np.arange(len(rows))
    return frame


def _of_person(clip: Clip, person: np.generic) -> Clip:
    return dataclasses.replace(clip, person=person.item())


def _by_slot(clip: Clip) -> list[Clip]:
    """A pickle's people keep their slots."""
    slots = [slot for slot in range(clip.keypoints.shape[1]) if clip.keypoints[:, slot].any()]
    return [_present(dataclasses.replace(clip, keypoints=clip.keypoints[:, [slot]], person=slot)) for slot in slots]


def _present(clip: Clip) -> Clip:
    """From where its one person is first seen to where they are last seen."""
    seen = np.flatnonzero(in_view(clip.keypoints[:, 0]))
    return clip.cut(int(seen[0]), int(seen[-1]) + 1) if len(seen) else clip

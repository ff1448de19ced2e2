"""A stored PoseConv3D model, ready to call."""

import dataclasses
import functools
import logging
import os
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jaxtyping import Array, Float, Num

from hpejax import datasets
from hpejax.datasets import stacked
from hpejax.detection import Detector
from hpejax.errors import require
from hpejax.formats import Annotations, Clip
from hpejax.formats.clips import MIN_EXTENT
from hpejax.formats.keypoints.naming import require_skeleton_used
from hpejax.formats.scores import read_scores
from hpejax.formats.sizes import Sizes
from hpejax.options import frame_rate
from hpejax.predictors import Predictor
from hpejax.protocols import Report, Signature
from hpejax.runtime import devices
from hpejax.runtime.files import PathLike, one_or_many
from hpejax.store import Model
from hpejax.tasks.posec3d import data, outputs, scoring, timeline
from hpejax.tasks.posec3d.networks import Stream
from hpejax.tasks.posec3d.sampling import Samples, most_people
from hpejax.tasks.posec3d.spec import PoseConv3DSpec, needs_video

_log = logging.getLogger(__name__)

_VALUES_AT_ONCE = 2**21  # In the volumes of one batch, on one device.
_MAX_EXPORTED_FRAMES = 100_000
_MAX_EXPORTED_PEOPLE = 100
_LONG_CLIP = 1.5  # In median training clips. A shorter clip would hardly hold two half-overlapping windows.


class ActionPredictor(Predictor):
    """Labels arrays, files and recordings. The scores of its streams are averaged.

    Attributes:
        module, variables: the first stream's network, for `module.apply(variables, volume)`.
        classes: the name of each score.
        skeleton: the joints that it takes.
    """

    def __init__(self, model: Model[Any]) -> None:
        model = model.typed(PoseConv3DSpec)
        streams = {name: Stream.from_spec(model.spec, name) for name in model.spec.streams}
        first = next(iter(streams))
        super().__init__(
            model, streams[first].module, first, lambda key: {name: streams[name].init(key) for name in streams}
        )
        self.classes = list(model.spec.classes)
        self.skeleton = model.spec.skeleton
        self._spec: PoseConv3DSpec = model.spec
        self._streams = streams
        self._jitted = {name: jax.jit(stream.scores) for name, stream in streams.items()}

    def _score(self, stream: str, samples: Samples) -> Float[Array, "B K"]:
        return self._jitted[stream](self._on_devices()[stream], samples)

    def __call__(
        self,
        keypoints: Float[Array, "*batch T P J 3"],
        image_size: tuple[float, float] | Float[Array, "*#batch 2"] | None = None,
        video: Num[Array, "*batch T H W 3"] | None = None,
    ) -> Float[Array, "*batch K"]:
        """Class probabilities for clips of T frames and P people, as a pure function of (x, y, confidence).

        Args:
            keypoints: in pixels, with the joints of `skeleton`. Somebody who is absent is all zeros.
            image_size: the width and height, which only a model that does not crop needs.
            video: for a model that sees it: RGB from 0 to 255, in the keypoints' pixels.

        Returns:
            A probability for each of `classes`.
        """
        require(image_size is not None or not self._spec.volume.whole_image, "This model needs `image_size`.")
        require(video is not None or not needs_video(self._streams), "This model needs `video` too.")
        shape = jnp.shape(keypoints)
        require(
            len(shape) >= 4 and shape[-2:] == (len(self.skeleton), 3),
            f"`keypoints` must have shape (..., frames, people, {len(self.skeleton)}, 3), not {shape}.",
        )
        clips = jnp.nan_to_num(jnp.asarray(keypoints, jnp.float32)).reshape(-1, *shape[-4:])
        if video is not None:
            require(video.shape[:-3] == shape[:-3], "`video` must have a frame for each frame of `keypoints`.")
            video = video.reshape(len(clips), *video.shape[-4:])
            image_size = jnp.array(video.shape[3:1:-1])
        sizes = None if image_size is None else jnp.broadcast_to(jnp.asarray(image_size, float), (*shape[:-4], 2))
        scores = [
            self._score(name, stream.sampler(shape[-3]).on_device(clips, sizes, video, stream.test_samples))
            for name, stream in self._streams.items()
        ]
        return jnp.stack(scores).mean(axis=0).reshape(*shape[:-4], -1)

    def signature(self, *, frames: int | None = None, people: int = 2) -> Signature:
        """What `export` writes: this model's call, for clips of so many frames and people."""
        frames = self._spec.clip_frames if frames is None else frames
        require(
            0 < frames <= _MAX_EXPORTED_FRAMES and 0 < people <= _MAX_EXPORTED_PEOPLE,
            f"`frames=` is from 1 to {_MAX_EXPORTED_FRAMES:,}, and `people=` from 1 to {_MAX_EXPORTED_PEOPLE}.",
        )
        inputs: dict[str, tuple[int | str, ...]] = {"keypoints": (frames, people, len(self.skeleton), 3)}
        if self._spec.volume.whole_image:
            inputs["image_size"] = (2,)
        if needs_video(self._streams):
            inputs["video"] = (frames, "height", "width", 3)
        return Signature(self, inputs)

    def recognize(
        self,
        inputs: PathLike | Sequence[PathLike],
        *,
        split: str | None = None,
        fps: float | None = None,
        window: int | None = None,
        per_person: bool = False,
        skeleton: str | None = None,
        image_size: Sizes | None = None,
        videos: PathLike | None = None,
        detector: PathLike | None = None,
    ) -> list[timeline.Recognition]:
        """Names the actions in videos and keypoint files.

        Args:
            inputs: videos, keypoint files, annotation pickles, or folders of those.
            split: take only this split of an annotation pickle.
            fps: replaces the files' own frame rates and timestamps.
            window: the frames that one label of a timeline spans. By default those of a training clip.
            per_person: label each person alone, not the scene.
            skeleton, image_size: as for `formats.read_keypoints`.
            videos: the video or the folder of videos, for a model that sees them. By default beside the inputs.
            detector: other weights for finding the keypoints in videos, as for `mocap.capture`.

        Returns:
            Each clip, with its label and its timeline.
        """
        rate = frame_rate(fps)
        require(window is None or window > 1, f"`window=` is a number of frames, and must be 2 or more, not {window}.")
        reader = self._reader(skeleton, image_size, videos, detector, per_person=per_person)
        clips = []
        own_skeletons = []
        for path in map(epath.Path, one_or_many(inputs)):
            require(not split or datasets.is_annotations(path), f"{path}: `split=` is for annotation pickles.")
            found = reader.annotated(Annotations(path), split, path.parent) if split else reader.read(path)
            own_skeletons += [clip.skeleton for clip in found]
            found = data.for_model(found, self.skeleton)
            faults = [clip.fault() for clip in found] or ["nobody is in it"]
            require(not all(faults), f"{path}: {faults[0]}. Keypoints must be in pixels.")
            clips += [dataclasses.replace(clip, fps=rate, time=None) if rate else clip for clip in found]

        reader.detector.require_used(one_or_many(inputs)[0])
        require_skeleton_used(reader.skeleton, own_skeletons, one_or_many(inputs)[0])
        windows = [timeline.windows(clip, window or self._default_window(clip)) for clip in clips]
        flat = [part for parts in windows for part in parts]
        shown = np.array([not part.fault() for part in flat])
        require(shown.any(), f"No window shows a person over {MIN_EXTENT} pixels in size. Give a longer `window=`.")
        scores = np.full((len(flat), len(self.classes)), np.nan, np.float32)
        scores[shown] = np.mean(list(self.stream_scores([flat[row] for row in np.flatnonzero(shown)]).values()), axis=0)
        parts = np.split(scores, np.cumsum([len(parts) for parts in windows])[:-1])
        return [timeline.recognition(*triple, self.classes) for triple in zip(clips, windows, parts, strict=True)]

    def _predict(self, inputs: Sequence[str], output: str, **options: Any) -> None:
        save = outputs.writer(output)
        results = self.recognize(inputs, **options)
        save(results, self.classes, output)
        _log.info("%s\nWrote %s.", outputs.summary(results), output)

    def evaluate(
        self,
        path: PathLike,
        /,
        *,
        split: str | None = None,
        drop: float = 0.0,
        keep_empty: bool = False,
        scores: Sequence[PathLike] = (),
        weights: Sequence[float | str] = (),
        skeleton: str | None = None,
        image_size: Sizes | None = None,
        videos: PathLike | None = None,
        detector: PathLike | None = None,
    ) -> Report:
        """Scores the model on labelled clips.

        Args:
            path: an annotation pickle, or a folder with a folder for each class.
            split: of a pickle. By default the one that the model's run was scored on, or val, or test.
            drop: the probability with which each person in each frame loses one arm or leg keypoint.
            keep_empty: score clips with nobody in them too, which are otherwise refused.
            scores: other models' score files, to fuse with the streams.
            weights: one for each stream, then one for each of those files. By default equal.
            skeleton, image_size, videos, detector: as for `recognize`.

        Returns:
            Accuracies in percent, and pictures.
        """
        path = os.fspath(path)
        shares = scoring.fusion_weights(weights, [*self._streams, *map(str, scores)])
        require(0 <= drop <= 1, f"`drop=` is a probability from 0 to 1, not {drop:g}.")
        choice = data.SplitChoice(split, "`split=`", [self._spec.test_split, "val", "test"])
        reader = self._reader(skeleton, image_size, videos, detector)
        clips = data.read_labelled(path, reader, choice, self.classes).clips
        reader.detector.require_used(path)
        require_skeleton_used(reader.skeleton, (clip.skeleton for clip in clips), path)
        clips = data.for_model(clips, self.skeleton)
        if not keep_empty:
            data.refuse_empty(clips, path, "`keep_empty=True`")
        names = [clip.name for clip in clips]
        others = {f"file{n}": read_scores(file, names, self.classes) for n, file in enumerate(scores, 1)}
        own = self.stream_scores(scoring.drop_keypoints(clips, drop) if drop else clips)
        return scoring.report(own | others, clips, self.classes, self._streams, shares)

    def score(self, clips: Sequence[Clip]) -> Report:
        """The accuracies on labelled clips that have the model's joints."""
        return scoring.report(self.stream_scores(clips), clips, self.classes, self._streams)

    def stream_scores(self, clips: Sequence[Clip]) -> dict[str, Float[np.ndarray, "N K"]]:
        """Each stream's class probabilities for clips that have the model's joints."""

        def scores(name: str, stream: Stream) -> np.ndarray:
            stream.check(clips)
            sampler = stream.sampler(most_people(clips))
            return devices.map_batches(
                functools.partial(self._score, name),
                lambda rows: stacked([sampler.for_testing(clips[row], stream.test_samples) for row in rows]),
                len(clips),
                per_device=max(_VALUES_AT_ONCE // sum(x.size for x in stream.example()), 1),
            )

        return {name: scores(name, stream) for name, stream in self._streams.items()}

    def _reader(
        self,
        skeleton: str | None,
        image_size: Sizes | None,
        videos: PathLike | None,
        detector: PathLike | None,
        per_person: bool = False,
    ) -> datasets.ClipReader:
        needed = needs_video(self._streams)
        require(needed or not videos, "This model takes keypoints alone, so leave out `videos=`.")
        return datasets.ClipReader(
            skeleton=skeleton,
            image_size=image_size,
            expected=self.skeleton,
            videos=(videos or "") if needed else None,
            per_person=per_person,
            people=self._spec.people,
            detector=Detector(detector),
        )

    def _default_window(self, clip: Clip) -> int:
        """A training clip's duration for a long recording; all of a clip that could have been trained on."""
        spec = self._spec
        rate_ratio = clip.fps / spec.fps if clip.fps and spec.fps else 1
        if len(clip) <= rate_ratio * max(spec.longest_clip, _LONG_CLIP * spec.clip_frames):
            return len(clip)
        return max(round(rate_ratio * spec.clip_frames), 2)


make_predictor = ActionPredictor

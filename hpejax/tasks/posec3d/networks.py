"""The networks of a stored PoseConv3D model, one for each stream, and the pure function that runs them."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax import specs
from hpejax.errors import require, suggestion
from hpejax.formats import Clip
from hpejax.models import Recognizer, RGBPose, SlowOnly
from hpejax.models.initializing import initial_variables
from hpejax.models.recognizers import Logits
from hpejax.runtime.devices import dtype_of
from hpejax.skeletons import Skeleton
from hpejax.tasks.posec3d.sampling import RGB_PIXELS, Sampler, Samples
from hpejax.tasks.posec3d.spec import (
    BACKBONES,
    STREAMS,
    PoseConv3DSpec,
    PoseNetworkSpec,
    RgbNetworkSpec,
    VolumeSpec,
    needs_video,
)
from hpejax.tasks.posec3d.volumes import Volumes

# Where the training clips are unknown, as for a checkpoint: about NTU's median length and its longest.
_DEFAULT_CLIP_FRAMES = 80
_DEFAULT_LONGEST_CLIP = 300


def streams_of(config: ConfigDict) -> tuple[str, ...]:
    """The names in `config.streams`."""
    streams = tuple(dict.fromkeys(stream.strip() for stream in config.streams.split(",")))
    for stream in streams:
        require(stream in STREAMS, f"`config.streams` has no stream {stream!r}. {suggestion(stream, STREAMS)}")
    return streams


def networks_of(config: ConfigDict) -> tuple[PoseNetworkSpec, RgbNetworkSpec]:
    """The config's `model` and `rgb` sections."""
    kind = config.model.backbone
    require(kind in BACKBONES, f"`config.model.backbone` cannot be {kind}. {suggestion(kind, BACKBONES)}")
    pose = specs.from_config(PoseNetworkSpec, config.model.to_dict(), "model")
    rgb = specs.from_config(RgbNetworkSpec, config.rgb.to_dict(), "rgb")
    return pose, rgb


def make_spec(
    config: ConfigDict,
    skeleton: Skeleton,
    classes: Sequence[str],
    *,
    streams: tuple[str, ...] | None = None,
    networks: tuple[PoseNetworkSpec, RgbNetworkSpec] | None = None,
) -> PoseConv3DSpec:
    """The spec of a config's model for these joints and classes. `streams` and `networks` replace the config's."""
    pose, rgb = networks or networks_of(config)
    return PoseConv3DSpec(
        streams=streams or streams_of(config),
        classes=tuple(classes),
        skeleton=skeleton,
        flips=config.flips and bool(skeleton.mirror_pairs),
        people=specs.from_config(specs.CountOrZero, config.data.people, "data.people"),
        model=pose,
        rgb=rgb,
        volume=specs.from_config(VolumeSpec, config.volume.to_dict(), "volume"),
        clip_frames=_DEFAULT_CLIP_FRAMES,
        longest_clip=_DEFAULT_LONGEST_CLIP,
        fps=None,
        test_split="",
    )


@dataclasses.dataclass(frozen=True)
class Stream:
    """One network with its inputs. The attributes after `volumes` are a config's `volume` and `rgb.frames`."""

    module: nn.Module
    volumes: Volumes
    frames: int
    size: int
    test_size: int
    test_samples: int
    video_frames: int
    stride: int

    @classmethod
    def from_spec(cls, spec: PoseConv3DSpec, name: str) -> Self:
        """The stream of this name, without variables."""
        volume = spec.volume
        return cls(
            module=_module(spec, name),
            volumes=Volumes(STREAMS[name], spec.skeleton, volume.sigma, spec.flips, volume.whole_image),
            frames=volume.frames,
            size=volume.size,
            test_size=volume.test_size,
            test_samples=volume.test_samples,
            video_frames=spec.rgb.frames if needs_video([name]) else 0,
            stride=volume.stride,
        )

    def sampler(self, people: int) -> Sampler:
        """Takes this stream's frames from clips with up to so many people."""
        return Sampler(self.frames, people, self.video_frames, RGB_PIXELS * self.test_size, self.stride)

    def check(self, clips: Sequence[Clip]) -> None:
        """Refuses clips that lack what this stream needs."""
        if not self.volumes.whole_image:
            return
        for clip in clips:
            require(clip.image_size, f"{clip.name}: this model does not crop, so it needs a pickle with `img_shape`.")

    def example(self) -> list[jax.ShapeDtypeStruct]:
        """The shapes of one clip's volumes in training."""
        skeleton = self.volumes.skeleton
        side = RGB_PIXELS * self.size
        shapes = {
            "rgb": (self.video_frames, side, side, 3),
            "joints": (self.frames, self.size, self.size, len(skeleton)),
            "limbs": (self.frames, self.size, self.size, len(skeleton.limbs)),
        }
        return [jax.ShapeDtypeStruct((1, *shapes[kind]), jnp.float32) for kind in self.volumes.kinds]

    def init(self, key: PRNGKeyArray) -> PyTree:
        """Fresh variables."""
        return initial_variables(self.module, key, *(volume.shape for volume in self.example()))

    def scores(self, variables: PyTree, samples: Samples) -> Float[Array, "B K"]:
        """Class probabilities, averaged over the samples, their mirror images and the network's heads."""

        def of_one_sample(sample: tuple[Array, Array | None]) -> Float[Array, "B K"]:
            volumes = self.volumes.with_mirror_images(self.volumes.draw(*sample, self.test_size))
            logits: Logits = jnp.stack(jax.tree.leaves(self.module.apply(variables, *volumes)))
            return jax.nn.softmax(logits).reshape(-1, len(sample[0]), logits.shape[-1]).mean(axis=0)

        inputs = (self.volumes.centered(samples, self.test_size), samples.video)
        return jax.lax.map(of_one_sample, jax.tree.map(lambda array: array.swapaxes(0, 1), inputs)).mean(axis=0)


def _module(spec: PoseConv3DSpec, stream: str) -> nn.Module:
    pose = spec.model
    classes = len(spec.classes)
    dtype = dtype_of(pose.dtype)
    rgb_path = SlowOnly(spec.rgb.blocks, spec.rgb.width, rgb=True, dtype=dtype)
    if stream == "rgb":
        return Recognizer(rgb_path, classes, pose.dropout)
    if stream == "rgbpose":
        pose_path = SlowOnly(pose.layers, pose.width, dtype=dtype)
        return RGBPose(rgb_path, pose_path, classes, pose.dropout, spec.rgb.from_pose, spec.rgb.to_pose)
    backbone = BACKBONES[pose.backbone](pose.layers, pose.width, dtype=dtype)
    if pose.backbone == "slowonly":
        backbone = backbone.clone(halve_time=pose.halve_time)
    return Recognizer(backbone, classes, pose.dropout)

"""The networks of a stored PoseConv3D model, one for each stream, and the pure function that runs them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax.errors import require, suggestion
from hpejax.formats import Clip
from hpejax.models import C3D, X3D, Recognizer, RGBPose, SlowOnly
from hpejax.models.initializing import initial_variables
from hpejax.models.recognizers import Logits
from hpejax.runtime.devices import dtype_of
from hpejax.skeletons import Skeleton
from hpejax.tasks.posec3d.sampling import RGB_PIXELS, Sampler, Samples
from hpejax.tasks.posec3d.volumes import Volumes

# What each stream's network sees.
STREAMS = {"joints": ("joints",), "limbs": ("limbs",), "rgb": ("rgb",), "rgbpose": ("rgb", "joints")}
BACKBONES: dict[str, Any] = {"slowonly": SlowOnly, "c3d": C3D, "x3d": X3D}


def streams_of(config: ConfigDict) -> list[str]:
    streams = list(dict.fromkeys(stream.strip() for stream in config.streams.split(",")))
    for stream in streams:
        require(stream in STREAMS, f"`config.streams` has no stream {stream!r}. {suggestion(stream, STREAMS)}")
    return streams


def needs_video(streams: Sequence[str]) -> bool:
    return any("rgb" in STREAMS[stream] for stream in streams)


def make_spec(config: ConfigDict, skeleton: Skeleton, classes: Sequence[str]) -> dict[str, Any]:
    """What a stored model says of its networks and their inputs."""
    return {
        "streams": streams_of(config),
        "classes": list(classes),
        "skeleton": skeleton.to_json(),
        "flips": config.flips and bool(skeleton.mirror_pairs),
        "people": config.data.people,
        **{section: config[section].to_dict() for section in ("model", "rgb", "volume")},
    }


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
    def from_spec(cls, spec: Mapping[str, Any], name: str) -> Self:
        skeleton, volume, kinds = Skeleton.from_json(spec["skeleton"]), dict(spec["volume"]), STREAMS[name]
        stride, whole_image = volume.pop("stride", 0), volume.pop("whole_image", False)
        require(stride >= 0, f"`config.volume.stride` must be positive, not {stride}.")
        require(not (stride or whole_image) or "rgb" not in kinds, "volume.stride and whole_image are not for video.")
        for key, value in volume.items():
            require(value > 0, f"`config.volume`.{key} must be positive, not {value}.")
        require(
            name != "limbs" or skeleton.limbs, "The skeleton has no `limbs`. Add them, or use `config.streams=joints`."
        )
        require(
            name != "rgbpose" or volume["frames"] % max(spec["rgb"]["frames"], 1) == 0,
            "`config.volume.frames` must be a multiple of `config.rgb.frames`.",
        )
        require(spec["rgb"]["frames"] > 0, "`config.rgb.frames` must be positive.")
        volumes = Volumes(kinds, skeleton, volume.pop("sigma"), spec["flips"], whole_image)
        video_frames = spec["rgb"]["frames"] * ("rgb" in kinds)
        return cls(_module(spec, name), volumes, video_frames=video_frames, stride=stride, **volume)

    def sampler(self, people: int) -> Sampler:
        return Sampler(self.frames, people, self.video_frames, RGB_PIXELS * self.test_size, self.stride)

    def check(self, clips: Sequence[Clip]) -> None:
        for clip in clips if self.volumes.whole_image else ():
            require(clip.image_size, f"{clip.name}: this model does not crop, so it needs a pickle with `img_shape`.")

    def example(self) -> list[jax.ShapeDtypeStruct]:
        """The shapes of one clip's volumes in training."""
        skeleton, side = self.volumes.skeleton, RGB_PIXELS * self.size
        shapes = {
            "rgb": (self.video_frames, side, side, 3),
            "joints": (self.frames, self.size, self.size, len(skeleton)),
            "limbs": (self.frames, self.size, self.size, len(skeleton.limbs)),
        }
        return [jax.ShapeDtypeStruct((1, *shapes[kind]), jnp.float32) for kind in self.volumes.kinds]

    def init(self, key: PRNGKeyArray) -> PyTree:
        return initial_variables(self.module, key, *(volume.shape for volume in self.example()))

    def scores(self, variables: PyTree, samples: Samples) -> Float[Array, "B K"]:
        """Class probabilities, averaged over the samples, their mirror images and the network's heads."""

        def of_one_sample(sample: tuple[Array, Array | None]) -> Float[Array, "B K"]:
            volumes = self.volumes.with_mirror_images(self.volumes.draw(*sample, self.test_size))
            logits: Logits = jnp.stack(jax.tree.leaves(self.module.apply(variables, *volumes)))
            return jax.nn.softmax(logits).reshape(-1, len(sample[0]), logits.shape[-1]).mean(axis=0)

        inputs = (self.volumes.centered(samples, self.test_size), samples.video)
        return jax.lax.map(of_one_sample, jax.tree.map(lambda array: array.swapaxes(0, 1), inputs)).mean(axis=0)


def _module(spec: Mapping[str, Any], stream: str) -> nn.Module:
    model, rgb, classes = spec["model"], spec["rgb"], len(spec["classes"])
    kind, dropout, dtype = model["backbone"], model["dropout"], dtype_of(model)
    require(kind in BACKBONES, f"`config.model.backbone` cannot be {kind}. {suggestion(kind, BACKBONES)}")
    require(0 <= dropout < 1, "`config.model.dropout` must be at least 0 and under 1.")
    for name in ("model", "rgb"):
        sizes = [spec[name]["width"], *spec[name]["blocks"]]
        require(min(sizes) > 0, f"`config.{name}.width` and `config.{name}.blocks` must be positive.")
    blocks = tuple(model["blocks"]) or BACKBONES[kind].blocks
    rgb_path = SlowOnly(tuple(rgb["blocks"]), rgb["width"], rgb=True, dtype=dtype)
    if stream == "rgb":
        return Recognizer(rgb_path, classes, dropout)
    if stream == "rgbpose":
        require(
            kind == "slowonly" and (len(blocks), len(rgb["blocks"])) == (3, 4),
            f"RGBPose joins a slowonly backbone of three layers to an RGB one of four, not a {kind} of {len(blocks)}. "
            "Train the pose network with the same variant and `config.streams=joints`.",
        )
        pose_path = SlowOnly(blocks, model["width"], dtype=dtype)
        return RGBPose(rgb_path, pose_path, classes, dropout, rgb["from_pose"], rgb["to_pose"])
    least = 2 ** (len(blocks) - 1) if kind == "c3d" else 1
    require(min(spec["volume"]["size"], spec["volume"]["test_size"]) >= least, f"C3D needs volumes of {least} pixels.")
    options = {"halve_time": model["halve_time"]} if kind == "slowonly" else {}
    return Recognizer(BACKBONES[kind](blocks, model["width"], dtype=dtype, **options), classes, dropout)

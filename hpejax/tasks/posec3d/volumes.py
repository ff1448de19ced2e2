"""From sampled keypoints and video to the networks' inputs, on the device."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from hpejax import ops
from hpejax.models.backbones import standardized
from hpejax.models.backbones_3d import Volume
from hpejax.ops.randomness import uniforms
from hpejax.skeletons import Skeleton
from hpejax.tasks.posec3d.sampling import RGB_PIXELS, Samples

_CROP_TRIES = 10


@dataclasses.dataclass(frozen=True)
class Volumes:
    """Draws the inputs of one network. Each of its `kinds` is "rgb", "joints" or "limbs"."""

    kinds: tuple[str, ...]
    skeleton: Skeleton
    sigma: float
    flips: bool
    whole_image: bool = False  # In place of the bounding box of the people.

    def for_training(self, key: PRNGKeyArray, samples: Samples, size: int, least_area: float) -> list[Volume]:
        """The first sample of each clip, flipped at random and cropped to at least this share of the people's box."""
        keypoints = jnp.asarray(samples.keypoints[:, 0])
        batch = len(keypoints)
        area, aspect, corner, flip = uniforms(key, (batch,), (_CROP_TRIES,), (_CROP_TRIES,), (2,), (1,))
        points = keypoints.reshape(batch, -1, 3)
        crop = _random_crop(least_area + (1 - least_area) * area, aspect, corner)
        flipped = (flip < 0.5) & self.flips
        crop = jnp.where(flipped, crop[:, [2, 1, 0, 3]], crop)

        subject = self._box(points, samples)
        box = jnp.tile(subject[:, :2], 2) + crop * jnp.tile(subject[:, 2:] - subject[:, :2], 2)
        keypoints = ops.crop_keypoints(points, box, size=(size, size)).reshape(keypoints.shape)
        keypoints = jnp.where(flipped[..., None, None, None], keypoints[..., self.skeleton.mirror, :], keypoints)
        video = None
        if samples.video is not None:
            frames = samples.video[:, 0].astype(jnp.float32)
            boxes = jnp.broadcast_to(crop[:, None] * frames.shape[-2], (*frames.shape[:2], 4))
            video = ops.crop_image(frames, boxes, size=(RGB_PIXELS * size,) * 2)
        return self.draw(keypoints, video, size)

    def centered(self, samples: Samples, size: int) -> Float[Array, "B C T P J 3"]:
        """The keypoints in the bounding box of all of a clip's samples."""
        points = jnp.reshape(samples.keypoints, (len(samples.keypoints), -1, 3))
        cropped = ops.crop_keypoints(points, self._box(points, samples), size=(size, size))
        return cropped.reshape(samples.keypoints.shape)

    def draw(self, keypoints: Float[Array, "B T P J 3"], video: Volume | None, size: int) -> list[Volume]:
        """A volume of each kind, from keypoints and video that are cropped already."""
        return [
            standardized(jnp.asarray(video)) if kind == "rgb" else self.heatmaps(kind, keypoints, size)
            for kind in self.kinds
        ]

    def heatmaps(self, kind: str, keypoints: Float[Array, "B T P J 3"], size: int) -> Volume:
        """A channel for each joint or for each limb."""
        if kind == "joints":
            return ops.joint_heatmaps(keypoints, size=(size, size), sigma=self.sigma)
        return ops.limb_heatmaps(keypoints, limbs=self.skeleton.limbs, size=(size, size), sigma=self.sigma)

    def with_mirror_images(self, volumes: list[Volume]) -> list[Volume]:
        """Each batch followed by its mirror images, if the network has learnt from such."""
        twins = {"rgb": (0, 1, 2), "joints": self.skeleton.mirror, "limbs": self.skeleton.limb_mirror}
        if not (self.flips and all(twins[kind] for kind in self.kinds)):
            return volumes
        return [
            jnp.concatenate([volume, volume[..., ::-1, :][..., twins[kind]]])
            for kind, volume in zip(self.kinds, volumes, strict=True)
        ]

    def _box(self, points: Float[Array, "B N 3"], samples: Samples) -> Float[Array, "B 4"]:
        if self.whole_image:
            return jnp.pad(samples.image_size, [(0, 0), (2, 0)])
        return ops.subject_box(points, samples.image_size)


def _random_crop(
    area: Float[Array, "B tries"], aspect: Float[Array, "B tries"], corner: Float[Array, "B 2"]
) -> Float[Array, "B 4"]:
    """The first try that fits in the unit square, or else all of it. Its sides are within 3:4 of each other."""
    stretch = (4 / 3) ** (aspect - 0.5)
    sides = jnp.sqrt(area)[..., None] * jnp.stack([stretch, 1 / stretch], axis=-1)
    sides = jnp.concatenate([sides, jnp.ones_like(sides[:, :1])], axis=1)
    first = jnp.argmax(jnp.all(sides <= 1, axis=-1), axis=1)
    chosen = jnp.take_along_axis(sides, first[:, None, None], axis=1)[:, 0]
    origin = corner * (1 - chosen)
    return jnp.concatenate([origin, origin + chosen], axis=-1)

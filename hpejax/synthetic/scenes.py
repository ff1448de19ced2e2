"""A scene of moving people, as images and as exact labels."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from hpejax import body as bodies
from hpejax.structures import Camera
from hpejax.synthetic.looks import Outfit, Room
from hpejax.synthetic.raster import Fragments, normals, rasterize

_SAMPLES_AT_ONCE = 2**20
_MAX_JOINT_DEPTH = 0.18  # Metres under the skin. A joint further behind the surface is hidden by something else.

FrameNumbers = Sequence[int] | Int[np.ndarray, " N"]


class Actor(NamedTuple):
    """One person's arguments for `body.forward`, in the camera's axes."""

    pose: Float[np.ndarray, "T J 3"]
    shape: Float[np.ndarray, " S"]
    translation: Float[np.ndarray, "T 3"]
    outfit: Outfit

    def posed(self, body: bodies.Body) -> bodies.Posed:
        pose, shape, translation = jax.device_put(self[:3])
        return bodies.forward(body, pose, shape, translation=translation)


class Labels(NamedTuple):
    """The ground truth of N frames of P people. The K joints are the body's own, then its extra ones."""

    joints: Float[np.ndarray, "N P K 3"]  # Metres, in the camera's axes.
    keypoints: Float[np.ndarray, "N P K 2"]
    visible: Bool[np.ndarray, "N P K"]
    boxes: Float[np.ndarray, "N P 4"]  # Bounding boxes of whole bodies, cut to the image: left, top, right, bottom.
    person: Int[np.ndarray, "N H W"]  # -1 on the background.


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    """T frames. Each method takes the numbers of those that are wanted."""

    body: bodies.Body
    actors: Sequence[Actor]
    room: Room
    camera: Camera
    camera_from_world: Float[np.ndarray, "T 3 3"]
    eye: Float[np.ndarray, "T 3"]

    def images(self, frames: FrameNumbers, *, samples: int = 2) -> UInt8[np.ndarray, "N H W 3"]:
        """RGB, with `samples` x `samples` points in each pixel of the people."""
        return np.concatenate([self._images(part, samples) for part in self._parts(frames, samples)])

    def labels(self, frames: FrameNumbers) -> Labels:
        """The ground truth of these frames."""
        frames = np.asarray(frames)
        width, height = self.camera.size
        vertices, joints = (array[frames] for array in self._posed)
        seen, mesh = self._look(frames, self.camera)
        person = np.full((len(frames), height, width), -1)
        depth = np.full((len(frames), height, width), np.inf)
        person[seen[:3]] = self._actor_indices(seen)
        depth[seen[:3]] = seen.blend(mesh[2:])[0]

        keypoints = self.camera.project(joints)
        outline = self.camera.project(vertices)
        pixel = np.clip(np.round(keypoints), 0, (width - 1, height - 1)).astype(int)
        there = np.arange(len(frames))[:, None, None], pixel[..., 1], pixel[..., 0]
        in_image = np.all(np.abs(keypoints - pixel) <= 0.5, axis=-1) & (joints[..., 2] > 0)
        own = person[there] == np.arange(len(self.actors))[:, None]
        visible = in_image & (joints[..., 2] < depth[there] + _MAX_JOINT_DEPTH * own)
        corners = [np.clip(end(outline, axis=-2), -0.5, (width - 0.5, height - 0.5)) for end in (np.min, np.max)]
        return Labels(joints, keypoints, visible, np.concatenate(corners, axis=-1), person)

    def flow(self, earlier: FrameNumbers, later: FrameNumbers) -> Float[np.ndarray, "N H W 2"]:
        """How far each pixel's surface has moved by the later frame, whether it still shows there or not."""
        moved = np.stack(
            [(self._walls(a) - self.eye[b]) @ self.camera_from_world[b].T for a, b in zip(earlier, later, strict=True)]
        )
        seen, _ = self._look(np.asarray(earlier), self.camera)
        moved[seen[:3]] = seen.blend(self._mesh(np.asarray(later))).T
        return self.camera.project(moved) - self._pixels

    def _images(self, frames: np.ndarray, samples: int) -> UInt8[np.ndarray, "N H W 3"]:
        width, height = self.camera.size
        seen, mesh = self._look(frames, self.camera.scaled(samples))
        light = self.camera_from_world[frames] @ self.room.light
        shade = self.room.ambient + np.maximum(np.einsum("cvt,tc->vt", normals(mesh, self._faces), light), 0)
        at_rest = np.tile(self.body.mesh.points.template, len(self.actors))[..., None]
        colors = seen.blend(at_rest)
        actor_indices = self._actor_indices(seen)
        for number, actor in enumerate(self.actors):
            own = actor_indices == number if len(self.actors) > 1 else slice(None)
            colors[:, own] = actor.outfit.paint(colors[:, own])
        colors *= seen.blend(shade[None])

        images = self._backdrops(frames).reshape(-1, 3)
        pixel = (seen.frame * height + seen.row // samples) * width + seen.column // samples
        counts = np.bincount(pixel, minlength=len(images))
        covered = np.flatnonzero(counts)
        sums = np.stack([np.bincount(pixel, channel, len(images))[covered] for channel in colors], axis=-1)
        mixed = images[covered] + (255 * sums - counts[covered, None] * images[covered]) / samples**2
        images[covered] = np.clip(mixed + 0.5, 0, 255)
        return images.reshape(len(frames), height, width, 3)

    def _backdrops(self, frames: np.ndarray) -> UInt8[np.ndarray, "N H W 3"]:
        moves = any(np.any(path != path[0]) for path in (self.eye, self.camera_from_world))
        painted = np.stack([self.room.paint(self._walls(frame)) for frame in (frames if moves else frames[:1])])
        return np.repeat((255 * painted + 0.5).astype(np.uint8), len(frames) // len(painted), axis=0)

    def _walls(self, frame: int) -> Float[np.ndarray, "H W 3"]:
        """The point of the room behind each pixel, in the world."""
        sideways = (self._pixels - self.camera.center) / self.camera.focal
        rays = sideways @ self.camera_from_world[frame, :2] + self.camera_from_world[frame, 2]
        return self.eye[frame] + rays * self.room.reach(self.eye[frame], rays)[..., None]

    def _look(self, frames: np.ndarray, camera: Camera) -> tuple[Fragments, Float[np.ndarray, "3 V N"]]:
        mesh = self._mesh(frames)
        return rasterize(mesh, self._faces, camera), mesh

    def _mesh(self, frames: np.ndarray) -> Float[np.ndarray, "3 V N"]:
        return np.ascontiguousarray(self._posed[0][frames].reshape(len(frames), -1, 3).T)

    def _actor_indices(self, seen: Fragments) -> Int[np.ndarray, " N"]:
        return seen.corners[0] // self._posed[0].shape[2]

    def _parts(self, frames: FrameNumbers, samples: int) -> Iterator[np.ndarray]:
        count = max(_SAMPLES_AT_ONCE // (self._pixels[..., 0].size * samples**2), 1)
        return (np.asarray(frames[start : start + count]) for start in range(0, len(frames), count))

    @functools.cached_property
    def _pixels(self) -> Float[np.ndarray, "H W 2"]:
        return np.stack(np.meshgrid(*map(np.arange, self.camera.size)), axis=-1).astype(np.float32)

    @functools.cached_property
    def _faces(self) -> Int[np.ndarray, "F 3"]:
        offsets = np.arange(len(self.actors))[:, None, None] * self._posed[0].shape[2]
        return (np.asarray(self.body.faces) + offsets).reshape(-1, 3)

    @functools.cached_property
    def _posed(self) -> tuple[Float[np.ndarray, "T P V 3"], Float[np.ndarray, "T P K 3"]]:
        counts = self.body.mesh.weights.shape[1], len(self.body.joint_names + self.body.extra_joint_names)
        vertices, joints = (np.zeros((len(self.eye), len(self.actors), count, 3), np.float32) for count in counts)
        for number, actor in enumerate(self.actors):
            posed = actor.posed(self.body)
            vertices[:, number] = posed.vertices
            joints[:, number] = np.hstack([posed.joints, posed.extra_joints])
        return vertices, joints

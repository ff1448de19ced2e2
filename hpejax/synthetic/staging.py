"""Draws scenes at random: who is in them, where they stand, and how they are filmed."""

import dataclasses

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from hpejax import body as bodies
from hpejax import geometry
from hpejax.skeletons.body_trees import BODY_JOINTS
from hpejax.structures import Camera
from hpejax.synthetic.looks import Outfit, Room
from hpejax.synthetic.motion import ActorMotion, MotionSource
from hpejax.synthetic.scenes import Actor, Scene

_PLACING_TRIES = 20
_ELBOW_ROOM = 0.6  # Metres between two people's pelvises.
_BEYOND_JOINTS = 0.15  # Metres that a body reaches past its joints.


@dataclasses.dataclass(frozen=True)
class Staging:
    """The ranges that scenes are drawn from, each as (min, max).

    Attributes:
        pitch, roll: of the camera, in degrees. Positive pitch looks down.
        distance: as a multiple of that at which everybody just stays in view. Under 1, people leave the image.
        sway: how far the camera wanders, in metres, and its aim half as far. 0 holds it still.
        farthest: the camera stands no further off than this, in metres, so that a long walk crosses the view.
    """

    camera: Camera
    frames: int
    fps: float
    people: tuple[int, int] = (1, 1)
    pitch: tuple[float, float] = (-5.0, 20.0)
    roll: tuple[float, float] = (-4.0, 4.0)
    distance: tuple[float, float] = (1.0, 1.25)
    sway: float = 0.0
    farthest: float = np.inf

    def draw(self, body: bodies.Body, motions: MotionSource, random: np.random.Generator) -> Scene:
        """A random scene of people with this body, each moving as `motions` draws."""
        count = int(random.integers(self.people[0], self.people[1] + 1))
        actors = []
        joints = np.zeros((0, self.frames, len(body.parents), 3), np.float32)
        for _ in range(count):
            actor, actor_joints = _cast(body, motions(random, self.frames, self.fps), random)
            position = _free_position(actor_joints[:, 0], joints[:, :, 0], random, radius=0.9 * (count - 1) ** 0.5)
            actors.append(actor._replace(translation=actor.translation + position))
            joints = np.concatenate([joints, actor_joints[None] + position])

        points = joints.reshape(-1, 3) if count else np.array([[-1.0, 0, 0], [1, 1.8, 0]])
        camera_from_world, eye = self._camera_path(points, random)
        rotations = Rotation.from_matrix(camera_from_world)
        actors = [_moved(body, actor, rotations, -rotations.apply(eye)) for actor in actors]
        room = Room.draw(random, min_radius=float(np.linalg.norm(np.vstack([eye, points])[:, ::2], axis=-1).max()))
        return Scene(body, actors, room, self.camera, camera_from_world.astype(np.float32), eye.astype(np.float32))

    def _camera_path(self, points: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        pitch = np.radians(random.uniform(*self.pitch))
        outward = np.array([0, np.sin(pitch), np.cos(pitch)])
        middle = (points.min(axis=0) + points.max(axis=0)) / 2
        offsets = (points - middle) @ np.stack([(1, 0, 0), np.cross(outward, (1, 0, 0)), outward], axis=1)
        reach = (np.abs(offsets[:, :2]) + _BEYOND_JOINTS) * 2 * self.camera.focal / self.camera.size
        distance = min(np.max(reach + offsets[:, 2:]), self.farthest) * random.uniform(*self.distance)

        time = np.arange(self.frames)[:, None] / self.fps
        waves = self.sway * np.sin(2 * np.pi * (time * random.uniform(0.05, 0.3, 6) + random.random(6))) * 2 / 3
        target = middle + random.normal(0, 0.04, 3) + waves[:, :3] * (0.75, 0.2, 0.75)
        eye = middle + distance * outward + waves[:, 3:] * (1.5, 0.4, 1.5)
        eye[:, 1] = np.maximum(eye[:, 1], 0.2)
        roll = Rotation.from_euler("z", random.uniform(*self.roll), degrees=True).as_matrix()
        return roll @ np.asarray(geometry.look_at(eye, target)), eye


def _cast(
    body: bodies.Body, motion: ActorMotion, random: np.random.Generator
) -> tuple[Actor, Float[np.ndarray, "T J 3"]]:
    """Somebody who does the motion around the origin, on the floor and in any direction; and their joints."""
    pose = np.pad(motion.poses[:, :BODY_JOINTS], [(0, 0), (0, len(body.parents) - BODY_JOINTS), (0, 0)])
    shape = np.clip(random.normal(size=10), -2, 2).astype(np.float32)
    actor = Actor(pose, shape, motion.translation, Outfit.draw(body, random))
    actor = _moved(body, actor, Rotation.from_euler("y", random.uniform(0, 2 * np.pi)), np.zeros(3))
    posed = actor.posed(body)
    origin = np.asarray(posed.joints)[:, 0].mean(axis=0)
    origin[1] = np.asarray(posed.vertices)[..., 1].min()
    return actor._replace(translation=actor.translation - origin), np.asarray(posed.joints) - origin


def _moved(body: bodies.Body, actor: Actor, rotation: Rotation, shift: np.ndarray) -> Actor:
    # The root rotates about the pelvis, not about the origin.
    pelvis = np.asarray(body.joints.template)[:, 0] + actor.shape @ np.asarray(body.joints.shape_basis)[:10, :, 0]
    pose = actor.pose.copy()
    pose[:, 0] = (rotation * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
    translation = rotation.apply(actor.translation + pelvis) + shift - pelvis
    return actor._replace(pose=pose, translation=translation.astype(np.float32))


def _free_position(
    path: Float[np.ndarray, "T 3"], others: Float[np.ndarray, "P T 3"], random: np.random.Generator, radius: float
) -> Float[np.ndarray, "3"]:
    """The first of some tries at which the path keeps clear of the others, or else the one that comes nearest to it."""
    tries = (random.uniform(-radius, radius, (_PLACING_TRIES, 3)) * (1, 0, 1)).astype(np.float32)
    gaps = np.linalg.norm((path + tries[:, None, None] - others)[..., ::2], axis=-1)
    return tries[np.argmax(gaps.min(axis=(1, 2), initial=_ELBOW_ROOM))]

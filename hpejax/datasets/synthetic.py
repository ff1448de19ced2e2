"""Synthetic people, filmed by static rigs of simulated cameras and a simulated detector."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hpejax import synthetic
from hpejax.formats import Clip
from hpejax.structures import Poses
from hpejax.synthetic.detector import CENTER_PIXELS

_FRAMES = 24
_FPS = 8.0
_RIGS = 4
_STAGE_RADIUS = 1.2  # Metres. Every camera sees this far from the centre.
_CLIP_SIZE = (320, 180)


def synthetic_views(clips: int, *, seed: int, views: int = 4) -> Poses:
    """Clips of three seconds, with their 3D ground truth. Each seed has people and cameras of its own."""
    random = np.random.default_rng(seed)
    azimuths = 2 * np.pi * np.arange(views) / max(views, 4) + random.uniform(-0.3, 0.3, (_RIGS, views))
    rigs = random.integers(_RIGS, size=clips)
    people = synthetic_people(clips, seed=seed)
    recordings = [_record(people[clip], azimuths[rig], seed, rig, clip) for clip, rig in enumerate(rigs)]
    filmed, keypoints = (np.concatenate(part) for part in zip(*recordings, strict=True))
    clip, frame = np.divmod(np.arange(clips * _FRAMES), _FRAMES)
    return Poses(
        keypoints, synthetic.SKELETON, clip=clip, frame=frame, rig=rigs[clip], fps=_FPS, joints_3d=1000 * filmed
    )


def synthetic_clips(clips: int, *, seed: int) -> list[Clip]:
    """Clips labelled with their index in `synthetic.ACTIONS`, each from its own camera, with a stick-figure video."""
    azimuths = np.random.default_rng(seed).uniform(0, 2 * np.pi, (clips, 1))
    made = []
    for clip, person in enumerate(synthetic_people(clips, seed=seed)):
        keypoints = np.array(_record(person, azimuths[clip], seed, _RIGS + clips + clip, clip)[1])
        keypoints[..., :2] *= _CLIP_SIZE[0] / (2 * CENTER_PIXELS[0])
        video = synthetic.StickVideo(keypoints, synthetic.SKELETON, _CLIP_SIZE, seed=clip + seed * clips)
        label = clip % len(synthetic.ACTIONS)
        made.append(Clip(f"synthetic {clip}", keypoints, synthetic.SKELETON, label, _CLIP_SIZE, fps=_FPS, video=video))
    return made


def synthetic_people(clips: int, *, seed: int) -> list[Float[np.ndarray, "T J 3"]]:
    """Each clip's joints in the world, in metres. The actions alternate."""
    actions = itertools.islice(itertools.cycle(synthetic.ACTIONS), clips)
    return [_person(action, np.random.default_rng([seed, clip])) for clip, action in enumerate(actions)]


def _person(action: str, random: np.random.Generator) -> Float[np.ndarray, "T J 3"]:
    poses, path = synthetic.make_motion(action, random, frames=_FRAMES, fps=_FPS)
    # Runners would leave the stage, so long paths are shrunk to fit it.
    ground = path[:, ::2] - path[:, ::2].mean(axis=0)
    path[:, ::2] = ground * _STAGE_RADIUS / max(np.linalg.norm(ground, axis=-1).max(), _STAGE_RADIUS)
    return synthetic.figure_joints(poses, path) * random.uniform(0.9, 1.1)


@jax.jit
def _record(
    joints: Float[Array, "T J 3"], azimuths: Float[Array, " V"], seed: int, rig: int, clip: int
) -> tuple[Array, Array]:
    """The joints in each camera's axes, and their detections."""
    camera_key, detector_key = jax.vmap(jax.random.fold_in, (None, 0))(
        jax.random.key(seed), jnp.array([rig, _RIGS + clip])
    )
    filmed = synthetic.film(camera_key, joints[:, None], jnp.array([0.0, 0.9, 0.0]), azimuths, synthetic.CameraRange())
    return filmed, synthetic.detect(detector_key, filmed, synthetic.SKELETON, synthetic.DetectorNoise())

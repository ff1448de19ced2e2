"""Makes cmu_mocap/ and cmu_multiview/ of the data folder from CMU's motion in AMASS's layout.

python -m benchmarks.accuracy.prepare --motion=AMASS/CMU --data=DATA

It follows the protocol of the files that the docs' figures come from, but with other cameras, errors and limb
lengths. So its scores are near theirs, not equal to them.
"""

from pathlib import Path

import jax
import numpy as np
from absl import app, flags

from hpejax import formats, synthetic
from hpejax.runtime.files import write_npz

_MOTION = flags.DEFINE_string("motion", None, "A folder for each subject, or one motion file.", required=True)
_DATA = flags.DEFINE_string("data", None, "The data folder.", required=True)

_FPS, _STRIDE, _RIGS, _STAGE_RADIUS = 30, 3, 4, 1.2
_TRAIN = (1, 3, 5, 6, 7, 8, 10, 11, 12, 14, 16, 26, 27, 29, 32, 49, 127, 131)
_VALIDATION, _TEST = (9, 17, 86), (2, 35, 135)
# Subjects, views, and whether the cameras stand still.
_FILES = {
    "train_static4": (_TRAIN, 4, True),
    "train_static2": (_TRAIN, 2, True),
    "train_moving4": (_TRAIN, 4, False),
    "val": (_VALIDATION, 4, True),
    "test": (_TEST, 4, True),
}
_CAMERAS = synthetic.CameraRange(distance=(4.5, 5.8), pitch=(2, 10), roll=(0, 0))


def resampled(path: str) -> dict[str, np.ndarray]:
    """The 24 subjects' clips at 30 fps with y up, row after row."""
    clips, random = [], np.random.default_rng(0)
    for motion in formats.read_body_motions(path):
        frames = int((len(motion.pose) - 1) * _FPS / motion.fps) + 1
        if motion.subject.isdecimal() and int(motion.subject) in _TRAIN + _VALIDATION + _TEST:
            poses, path = synthetic.MotionLibrary([motion])(random, frames, _FPS)
            clips.append(
                (poses, path, np.full(frames, int(motion.subject)), np.full(frames, len(clips)), range(frames))
            )
    names = "poses", "trans", "subject", "clip", "frame"
    return dict(zip(names, map(np.concatenate, zip(*clips, strict=True)), strict=True))


def staged(joints: np.ndarray, clip: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each clip turned to any heading, with its path shrunk to fit the stage."""
    ground = joints[..., 0] + 1j * joints[..., 2]
    for rows in (clip == number for number in np.unique(clip)):
        path = ground[rows, :1] - ground[rows, :1].mean()
        path *= _STAGE_RADIUS / max(np.abs(path).max(), _STAGE_RADIUS)
        ground[rows] = (ground[rows] - ground[rows, :1] + path) * np.exp(2j * np.pi * random.random())
    return np.stack([ground.real, joints[..., 1], ground.imag], axis=-1)


def filmed(world: np.ndarray, clip: np.ndarray, seconds: np.ndarray, views: int, static: bool, seed: int) -> np.ndarray:
    """Moving cameras are drawn for each clip, follow the pelvis and sway round the stage."""
    rig, random = clip % _RIGS if static else clip, np.random.default_rng(seed)
    azimuths = np.pi / 2 * np.arange(views) + random.uniform(-0.3, 0.3, (rig.max() + 1, views))[rig]
    azimuths += 0 if static else 0.6 * np.sin(0.5 * seconds[:, None] + 20 * azimuths)
    targets = np.broadcast_to([0, 1, 0] if static else world[:, 0], (len(world), 3)).astype(np.float32)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(seed), rig)
    return np.asarray(jax.vmap(lambda *row: synthetic.film(*row, _CAMERAS))(keys, world, targets, azimuths))


def main(_: list[str]) -> None:
    data, motion = Path(_DATA.value), resampled(_MOTION.value)
    if (data / "cmu_mocap").exists() or (data / "cmu_multiview").exists():
        raise app.UsageError(f"{data} has cmu_mocap/ or cmu_multiview/ already.")
    joints, labels = synthetic.figure_joints(motion["poses"], motion["trans"]), {"subject": motion["subject"]}
    write_npz(data / "cmu_mocap/cmu_smpl_poses_30fps.npz", motion | {"fps": _FPS})
    labels |= {"joints_mm": 1000 * joints, "joint_names": synthetic.SKELETON.joints}
    write_npz(data / "cmu_mocap/cmu_h36m17_30fps.npz", labels)
    for seed, (name, (subjects, views, static)) in enumerate(_FILES.items()):
        rows = np.isin(motion["subject"], subjects) & (motion["frame"] % _STRIDE == 0)
        clip, frame = motion["clip"][rows], motion["frame"][rows]
        world = staged(joints[rows], clip, np.random.default_rng(seed))
        in_camera = filmed(world, clip, frame / _FPS, views, static, seed)
        keypoints = synthetic.detect(
            jax.random.key(100 + seed), jax.device_put(in_camera), synthetic.SKELETON, synthetic.DetectorNoise()
        )
        formats.Poses(
            np.asarray(keypoints),
            synthetic.SKELETON,
            clip=clip,
            frame=frame // _STRIDE,
            rig=clip % _RIGS if static else None,
            fps=_FPS / _STRIDE,
            joints_3d=None if subjects is _TRAIN else 1000 * in_camera,
        ).save(data / f"cmu_multiview/{name}.npz")


if __name__ == "__main__":
    app.run(main)

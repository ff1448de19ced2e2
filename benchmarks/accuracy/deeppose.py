"""DeepPose on rendered people and on LSP, and from Pose2Sim's four videos to one motion."""

from pathlib import Path

import numpy as np

import hpejax
from benchmarks.accuracy.pose2sim import limb_error, read_trc
from benchmarks.running import run, train


def _lsp(data: Path) -> dict[str, str]:
    return {"data.train": f"{data}/images/lsp_dataset,{data}/images/lspet_dataset"}


def default(data: Path, folder: Path) -> None:
    train(folder / "default", "deeppose")


def cascade(data: Path, folder: Path) -> None:
    train(folder / "cascade", "deeppose:cascade", **_lsp(data))


def pretrained(data: Path, folder: Path) -> None:
    train(folder / "pretrained", "deeppose:pretrained", **_lsp(data))


def videos(data: Path, folder: Path) -> None:
    """With no boxes given."""
    model = train(folder / "a quarter", "deeppose:pretrained", steps=1000, **_lsp(data))
    cameras = []
    for video in sorted(data.glob("pose2sim/balancing_videos/*.mp4")):
        cameras.append(folder / f"{video.stem}.npz")
        run("predict", f"--model={model}", f"--input={video}", f"--output={cameras[-1]}")
    lifter = hpejax.load("lifter")
    ground_truth = read_trc(data / "pose2sim/balancing_triangulated.trc")
    for name, inputs in ({path.stem: path for path in cameras} | {"fused": cameras}).items():
        motion = lifter.lift(inputs)
        seen = np.isfinite(motion.joints_3d[:, :, 0, 0])
        rows = np.flatnonzero(seen.any(axis=1))
        joints = motion.joints_3d[rows, seen[rows].argmax(axis=1)]
        error = limb_error(ground_truth[motion.source.frame[rows]], joints, motion.skeleton)
        print(f"{name}: PA-MPJPE of {error:.1f} mm in {len(rows)} frames")


PARTS = {default: "", cascade: "images/lsp_dataset", pretrained: "images/lsp_dataset", videos: "pose2sim"}

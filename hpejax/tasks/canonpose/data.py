"""The poses that a config names, checked before any training starts."""

import dataclasses
import logging

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool
from ml_collections import ConfigDict

from hpejax import datasets, ops, skeletons
from hpejax.datasets import takes
from hpejax.datasets.pose_sets import pose_set_in
from hpejax.detection import Detector
from hpejax.errors import require
from hpejax.formats.keypoints.naming import require_skeleton_used
from hpejax.skeletons import Skeleton
from hpejax.structures import Poses
from hpejax.tasks.canonpose import labelled
from hpejax.tasks.canonpose.single_view import shipped_lifter

_log = logging.getLogger(__name__)

_TRAIN_SEED = 0
_EVAL_SEED = 1


def _read(path: str, config: ConfigDict) -> takes.Takes:
    given = (config.skeleton, config.image_size, config.fps, config.sync)
    return takes.read_takes(path, takes.ReadOptions(*given, lifter=shipped_lifter, detector=Detector(config.detector)))


def _is_labelled(path: str) -> bool:
    return bool(path and pose_set_in(path))


def _inputs(config: ConfigDict) -> labelled.Inputs:
    return labelled.Inputs(config.detections, config.true_2d, config.skeleton)


def morphs(config: ConfigDict) -> bool:
    """Whether a run has a morphing stage. A data set's own labels need none."""
    return bool(config.morph or (config.morph_subjects and not config.true_2d))


def shows_somebody(poses: Poses) -> Bool[np.ndarray, "N V"]:
    """The views with enough joints to make a pose."""
    return np.asarray(ops.has_pose(jnp.asarray(poses.keypoints[..., :2]), jnp.asarray(poses.keypoints[..., 2])))


def for_model(poses: Poses, skeleton: Skeleton, source: object) -> Poses:
    """The poses with a model's joints, if they share enough of them."""
    skeletons.require_shared_joints(poses.skeleton, skeleton, source)
    mapped = poses.with_skeleton(skeleton)
    require(shows_somebody(mapped).any(), f"{source}: nobody is in it, as no view has four joints or more.")
    return mapped


def of_subjects(subject: np.ndarray | None, config: ConfigDict) -> Bool[np.ndarray, " N"] | slice:
    """The training rows that the config asks for."""
    if subject is None or not config.subjects:
        return slice(None)
    chosen = np.isin(subject, config.subjects)
    require(chosen.any(), f"{config.train}: it has none of `config.data.subjects={config.subjects}`.")
    return chosen


def training_poses(config: ConfigDict, skeleton: Skeleton | None) -> takes.Takes:
    """The instants seen by two cameras or more, without 3D ground truth; with `skeleton`'s joints if one is given."""
    source = config.train or "the synthetic data"
    digest = ""
    if _is_labelled(config.train):
        poses = labelled.read(config.train, _inputs(config), "train", config.subjects)
        skeleton = skeleton or labelled.paper_joints(poses)
    elif config.train:
        poses, digest = _read(config.train, config)
        if not (config.eval or config.morph):  # Otherwise it may be meant for those.
            require_skeleton_used(config.skeleton, [poses.skeleton], config.train)
    else:
        _log.info("No `config.data.train`: training on built-in synthetic people, with simulated cameras and detector.")
        poses = datasets.synthetic_views(config.synthetic_clips, seed=_TRAIN_SEED)
    poses = for_model(dataclasses.replace(poses, joints_3d=None), skeleton or poses.skeleton, source)
    poses = poses.select(of_subjects(poses.subject, config))
    if config.morph_subjects:
        require(_is_labelled(config.train), "`config.data.morph_subjects` is for Human3.6M, 3DHP and SkiPose.")
        poses = poses.select(~np.isin(np.asarray(poses.subject), config.morph_subjects))
    if config.views:
        require(
            2 <= config.views <= poses.views, f"`config.data.views` must be from 2 to the {poses.views} of {source}."
        )
        poses = poses.select(views=slice(config.views))
    usable = shows_somebody(poses).sum(axis=1) >= 2
    require(usable.any(), f"{source}: training needs two or more cameras that see the person at the same time.")
    cameras = "static and moving" if poses.static.any() else "moving"
    _log.info(
        "%d instants, %d views, %d joints; %s cameras.%s",
        usable.sum(),
        poses.views,
        len(poses.skeleton),
        "static" if poses.static.all() else cameras,
        "" if usable.all() else f" Left out: {np.sum(~usable)} instants with under two views.",
    )
    return takes.Takes(poses.select(usable), digest)


def evaluation_poses(config: ConfigDict, skeleton: Skeleton) -> Poses | None:
    """The held-out poses: the file named, a data set's test split, or other synthetic people."""
    path = config.eval or config.train
    if _is_labelled(path):
        poses = labelled.read(path, _inputs(config), "test", config.eval_subjects, config.eval_stride)
        return for_model(poses, skeleton, path)
    if config.eval:
        return for_model(_read(config.eval, config).poses, skeleton, config.eval)
    if config.train:
        return None
    poses = datasets.synthetic_views(max(config.synthetic_clips // 10, 6), seed=_EVAL_SEED)
    return for_model(poses, skeleton, "the synthetic data")


def morphing_poses(config: ConfigDict, skeleton: Skeleton) -> Poses:
    """Detections with their 2D ground truth: those of the file named, or of a data set's `morph_subjects`."""
    if not config.morph:
        poses = labelled.read(config.train, _inputs(config), "train", config.morph_subjects)
        return for_model(poses, skeleton, config.train)
    poses = _read(config.morph, config).poses
    require(poses.true_keypoints is not None, f"{config.morph}: morphing needs `true_keypoints` beside `keypoints`.")
    return for_model(poses, skeleton, config.morph)

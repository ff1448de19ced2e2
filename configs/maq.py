"""Motions as Queries: the SMPL-X motion of everybody in a video, tracked, from one network.

    python -m hpejax.launch --config=configs/maq.py [--config.data.train=PATH[,PATH ...]]

PATH is a motion file to render, BEDLAM, 3DPW, or the word `rendered` for built-in motion, which is the default.
It takes about six minutes on two CPU cores. docs/accuracy.md has the scores, and docs/maq.md the keys.

Variants:
    :smoke  a tiny run that checks the installation.
    :cmu    a longer run on CMU's motion, given as data.train, which holds out the benchmark's subjects.
    :paper  the published design with 100 queries. The paper's other sizes are not known, so they are ours.
    :bedlam, :3dpw, :dyna3dpw  the paper's tables. Their functions below give the commands.
"""

from ml_collections import ConfigDict

from hpejax.config import base_config, expect, with_variant

_BEDLAM = ("all_npz_*_training/*.npz", "training/*/png or training_images/*/png")
_3DPW = ("sequenceFiles/train/*.pkl", "imageFiles/*")


def get_config(variant: str = "") -> ConfigDict:
    config = base_config("maq")
    config.update(steps=2000, batch_size=4)
    config.body = "open_smplx_lowpoly"  # Or a SMPL-X file.
    config.threshold = 0.4  # The confidence from which a query counts as a person.
    config.iou = 0.5  # The IoU from which a bounding box may match the ground truth's.

    config.data.weights = ()  # How often each source is drawn from; by default all alike.
    config.data.update(train_split="train", eval_split="test", smpl="")  # For BEDLAM and 3DPW.
    config.data.update(smplx_to_smpl="", joint_regressor="")  # To score 3DPW as papers do.
    config.data.update(subjects=(), eval_subjects=())  # Those to train on, if not all the others; those to score on.
    config.data.holdout = 0.25  # A motion file's last clips, scored on if no subjects are named.
    config.data.update(clips=1500, eval_clips=100)  # To render.

    config.video = ConfigDict({"size": (96, 72), "frames": 6, "fps": 8.0})  # `fps` is that of renders.
    config.backbone = ConfigDict({"name": "hybrid", "weights": "", "width": 1 / 6, "blocks": (1,)})
    config.backbone.update(patch=8, frozen=0)
    model = config.model = ConfigDict({"queries": 8, "width": 64, "heads": 4, "layers": (2, 2), "dtype": "float32"})
    model.update(temporal=True, joint_heatmaps=True)

    config.loss = ConfigDict({"trace": 1.0, "smplx": 10.0, "joints_2d": 20.0, "joints_3d": 20.0})
    config.loss.update(visibility=1.0, confidence=4.0, box=40.0, joint_heatmaps=1.0)
    config.augment = ConfigDict({"flip": True, "color": 0.15})

    config.optimizer = ConfigDict({"name": "muon", "learning_rate": 5e-3, "weight_decay": 0.05, "clip_norm": 1.0})
    config.optimizer.update(schedule="one_cycle", drops=())
    config.backbone_optimizer = ConfigDict({"name": "", "learning_rate": 0.0})  # Where they differ from the above.
    variants = {"smoke": _smoke, "cmu": _cmu, "paper": _paper}
    return with_variant(config, variant, variants | {"bedlam": _bedlam, "3dpw": _3dpw, "dyna3dpw": _dyna3dpw})


def _smoke(config: ConfigDict) -> None:
    config.update(steps=300, batch_size=8, log_every=50, checkpoint_every=150)
    config.data.update(clips=100, eval_clips=12)
    config.video.update(size=(48, 32), frames=3)
    config.backbone.update(width=1 / 12, patch=4)
    config.model.update(queries=5, width=32, heads=2, layers=(1, 1))


def _cmu(config: ConfigDict) -> None:
    config.update(steps=12_000)
    config.video.size = (128, 96)
    config.data.update(clips=6000, eval_clips=400, eval_subjects=(2, 35, 135))
    config.data.subjects = (1, 3, 5, 6, 7, 8, 10, 11, 12, 14, 16, 26, 27, 29, 32, 49, 127, 131)


def _paper(config: ConfigDict) -> None:
    config.update(steps=200_000, batch_size=8, body="open_smplx")
    config.video.update(size=(672, 378), frames=8)
    config.backbone.update(name="vit", weights="facebook/dinov2-small", width=1.0, blocks=(12,), patch=14)
    config.model.update(queries=100, width=256, heads=8, layers=(3, 2), joint_heatmaps=False)
    config.optimizer.update(name="adamw", learning_rate=2e-4, weight_decay=1e-4)
    config.backbone_optimizer.learning_rate = 2e-5


def _bedlam(config: ConfigDict) -> None:
    """The paper's schedule is not known, so the epochs are ours.

    python -m hpejax.launch --config=maq:bedlam --config.data.train=bedlam --config.body=SMPLX_NEUTRAL.npz
    """
    _paper(config)
    config.update(steps=None, epochs=40)
    expect(config, "BEDLAM", *_BEDLAM, "all_npz_*_validation/*.npz", "validation/*/png or validation_images/*/png")


def _3dpw(config: ConfigDict) -> None:
    """Trains on 3DPW and BEDLAM, and scores on the first.

    python -m hpejax.launch --config=maq:3dpw --config.data.train=3dpw,bedlam --config.body=SMPLX_NEUTRAL.npz \
        --config.data.smpl=FOLDER --config.data.smplx_to_smpl=smplx2smpl.pkl \
        --config.data.joint_regressor=J_regressor_h36m.npy
    """
    _bedlam(config)
    config.data.weights = (1, 9)
    given = ("data.smpl", "data.smplx_to_smpl", "data.joint_regressor")
    expect(config, "3DPW and BEDLAM", *_3DPW, "sequenceFiles/test/*.pkl", *_BEDLAM, given=given)


def _dyna3dpw(config: ConfigDict) -> None:
    """Trains as :3dpw does, and scores tracking alone, at the IoU that the publisher's scorer takes.

    python -m hpejax.launch --config=maq:dyna3dpw --config.data.train=3dpw,bedlam --config.data.eval=Dyna3DPW \
        --config.body=SMPLX_NEUTRAL.npz --config.data.smpl=FOLDER
    """
    _3dpw(config)
    config.iou = 0.01
    expect(config, "3DPW, BEDLAM and Dyna3DPW", *_3DPW, *_BEDLAM, "*tracking_gts.npz", given=("data.eval", "data.smpl"))

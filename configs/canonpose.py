"""CanonPose: a 3D lifter from the 2D keypoints of uncalibrated cameras, with no 3D labels.

    python -m hpejax.launch --config=configs/canonpose.py [--config.data.train=PATH --config.data.eval=PATH]

It takes about two minutes on two CPU cores. docs/canonpose.md has the scores to expect and explains the keys.

Variants:
    :smoke     a tiny run that checks the installation; nearly all of its half minute is compilation.
    :paper     the published network and recipe.
    :finetune  adapts the shipped lifter to your own takes.
    :lifter    made the shipped lifter, from a motion-capture file.
"""

from ml_collections import ConfigDict

from hpejax.config import base_config, with_variant


def get_config(variant: str = "") -> ConfigDict:
    config = base_config("canonpose")
    config.steps = 4000
    config.batch_size = 128  # Instants, each with all its views.
    config.flips = True
    config.simulate = False  # Learn from the 3D motion in `data.train`, filmed by simulated cameras.

    config.data.skeleton = ""  # For files that do not name their joints.
    config.data.fps = ()  # For takes whose cameras differ in frame rate: one for each camera.
    config.data.sync = True  # Remove the lag between a take's cameras.
    config.data.image_size = ""  # WIDTHxHEIGHT, for files that hold fractions of the image.
    config.data.views = 0  # Train on the first so many cameras; 0 for all.
    config.data.subjects = ()  # Train on these alone, if the file names its subjects.
    config.data.morph = ""  # Detections with `true_keypoints`: adds the morphing stage.
    config.data.synthetic_clips = 600

    model = config.model = ConfigDict()  # The fields of `hpejax.models.Lifter`.
    model.update(width=256, shared_blocks=2, pose_blocks=1, rotation_blocks=1, block="gated", rotation="6d")
    model.update(center_on_root=False, use_confidence=True, limb_features=True, perspective=True)

    loss = config.loss = ConfigDict()
    loss.update(view="mixing", view_weight=1.0)
    loss.update(camera="mixing", camera_weight=0.4)  # The official 0.1 is summed over a batch's four subjects.
    loss.update(turn_weight=4.0, bone_weight=0.0)

    config.morph = ConfigDict({"share": 0.1, "width": 256})
    config.refilm = ConfigDict({"share": 0.8, "copies": 3, "real_share": 0.25, "limb_swaps": 0.4, "bone_spread": 0.05})

    optimizer = config.optimizer = ConfigDict()
    optimizer.update(name="adamw", learning_rate=2e-3, weight_decay=0.1, clip_norm=1.0)
    optimizer.update(schedule="one_cycle", drops=(0.3, 0.6, 0.9))

    return with_variant(config, variant, {"smoke": _smoke, "paper": _paper, "finetune": _finetune, "lifter": _lifter})


def _smoke(config: ConfigDict) -> None:
    config.update(steps=400, batch_size=32, log_every=20, checkpoint_every=100)
    config.data.synthetic_clips = 24
    config.model.update(width=64, shared_blocks=1)
    config.morph.width = 32
    config.refilm.share = 0.3


def _paper(config: ConfigDict) -> None:
    config.update(steps=None, epochs=100, batch_size=32, flips=False)
    config.data.subjects = (5, 6, 7, 8)
    config.model.update(width=1024, shared_blocks=1, pose_blocks=2, rotation_blocks=2, block="plain")
    config.model.update(rotation="axis_angle", center_on_root=True, limb_features=False, perspective=False)
    config.loss.turn_weight = 0.0
    config.morph.width = 1024
    config.refilm.share = 0.0
    config.optimizer.update(name="adam", learning_rate=1e-4, weight_decay=1e-5, schedule="steps", clip_norm=0.0)


def _finetune(config: ConfigDict) -> None:
    config.update(init_from="lifter", steps=1000)
    config.optimizer.learning_rate = 2e-4


def _lifter(config: ConfigDict) -> None:
    config.update(simulate=True, steps=50_000, batch_size=384, log_every=500, checkpoint_every=5000)
    # CMU's subjects, less those that the benchmark holds out: 9, 17, 86 and 2, 35, 135.
    config.data.subjects = (1, 3, 5, 6, 7, 8, 10, 11, 12, 14, 16, 26, 27, 29, 32, 49, 127, 131)
    config.model.update(width=224, shared_blocks=4)

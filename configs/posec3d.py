"""PoseConv3D: actions from 2D keypoints.

    python -m hpejax.launch --config=configs/posec3d.py [--config.data.train=PATH --config.data.eval=PATH]

It takes about three minutes on two CPU cores. docs/posec3d.md has the scores to expect and explains the keys.

Variants:
    :smoke          a tiny run that checks the installation.
    :rgbpose        a small RGBPose-Conv3D, which sees the video too.
    :paper          the published SlowOnly and its recipe. --config.model.backbone=c3d or x3d gives the other two.
    :paper_rgbpose  the published RGBPose-Conv3D, to be started from its two single paths.
"""

from ml_collections import ConfigDict

from hpejax.config import base_config, with_variant


def get_config(variant: str = "") -> ConfigDict:
    config = base_config("posec3d")
    config.update(steps=3200, batch_size=16)
    config.streams = "joints,limbs"  # A network for each; their scores are averaged. Also rgb and rgbpose.
    config.init_rgb_from = ""  # With `init_from`, the two single-path models that rgbpose starts from.
    config.flips = True  # Turn off if a class is another's mirror image.
    config.label_smoothing = 0.1

    config.data.update(train_split="", eval_split="")  # Of an annotation pickle.
    config.data.holdout = 0.0  # Score on this share of the training clips, and train on the rest.
    config.data.skeleton = ""  # For files that do not name their joints.
    config.data.classes = ""  # A text file with a name on each line, for a pickle's labels.
    config.data.image_size = ""  # WIDTHxHEIGHT, for files that hold fractions of the image.
    config.data.videos = ""  # Their folder, if they are not beside the keypoints.
    config.data.keep_empty = False  # Accept clips with nobody in them.
    config.data.synthetic_clips = 600

    config.volume = ConfigDict({"frames": 8, "size": 16, "test_size": 16, "sigma": 0.5, "test_samples": 10})
    config.augment = ConfigDict({"least_area": 0.8})  # Of a random crop, as a share of the box round the people.

    # A width is a multiple of the published one. With `blocks` empty, the depth is the published one.
    config.model = ConfigDict({"backbone": "c3d", "width": 0.5, "blocks": (1, 1, 2), "dropout": 0.2})
    config.model.halve_time = False  # In SlowOnly's last layer.
    config.rgb = ConfigDict({"width": 0.125, "blocks": (1, 1, 1, 1), "frames": 4, "from_pose": True, "to_pose": True})

    optimizer = config.optimizer = ConfigDict()
    optimizer.update(name="adamw", learning_rate=4e-3, weight_decay=0.3, clip_norm=0.0)
    optimizer.update(schedule="one_cycle", drops=(0.6, 0.8))

    variants = {"smoke": _smoke, "rgbpose": _rgbpose, "paper": _paper, "paper_rgbpose": _paper_rgbpose}
    return with_variant(config, variant, variants)


def _smoke(config: ConfigDict) -> None:
    config.update(streams="joints", steps=120, log_every=20, checkpoint_every=60)
    config.data.synthetic_clips = 96
    config.volume.update(size=12, test_size=12, test_samples=2)
    config.model.update(width=0.25, blocks=(1, 1, 1))


def _rgbpose(config: ConfigDict) -> None:
    config.update(streams="rgbpose", steps=500)
    config.volume.test_samples = 3
    config.model.update(backbone="slowonly", width=0.25, blocks=(1, 1, 1))


def _paper(config: ConfigDict) -> None:
    config.update(streams="joints", steps=None, epochs=240, batch_size=256, label_smoothing=0.0)
    config.volume.update(frames=48, size=56, test_size=64, sigma=0.6)
    config.augment.least_area = 0.56
    config.model.update(backbone="slowonly", width=1.0, blocks=(), halve_time=True, dropout=0.5)
    config.rgb.update(width=1.0, blocks=(3, 4, 6, 3), frames=8)
    config.optimizer.update(name="sgd", learning_rate=0.4, weight_decay=3e-4, clip_norm=40.0, schedule="cosine")


def _paper_rgbpose(config: ConfigDict) -> None:
    _paper(config)
    config.update(streams="rgbpose", epochs=20, batch_size=48)
    config.volume.update(frames=32, sigma=0.7)
    config.model.halve_time = False
    config.optimizer.update(learning_rate=0.0075, weight_decay=1e-4, schedule="steps")

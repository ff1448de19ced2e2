"""PoseConv3D: actions from 2D keypoints.

    python -m hpejax.launch --config=configs/posec3d.py [--config.data.train=PATH --config.data.eval=PATH]

It takes about three minutes on two CPU cores. docs/accuracy.md has the scores, and docs/posec3d.md the keys.

Variants:
    :smoke          a tiny run that checks the installation.
    :rgbpose        a small RGBPose-Conv3D, which sees the video too.
    :paper          the published SlowOnly and its recipe. --config.model.backbone=c3d or x3d gives the other two.
    :paper_rgbpose  the published RGBPose-Conv3D, to be started from its two single paths.
    :ntu60, :ntu60_xview, :ntu120, :ntu120_xset, :finegym, :kinetics400, :ucf101, :hmdb51, :volleyball
                    the paper's tables. Their functions below give the commands.
"""

from ml_collections import ConfigDict

from hpejax.config import base_config, expect, with_variant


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
    config.data.detector = ""  # For videos: BlazePose's .task or .tflite files, or a ViTPose model.
    config.data.videos = ""  # Their folder, if they are not beside the keypoints.
    config.data.keep_empty = False  # Accept clips with nobody in them.
    config.data.people = 0  # The most in a frame, if not 10.
    config.data.twice_from = 0  # Classes from this label on are trained on twice in an epoch.
    config.data.synthetic_clips = 600

    config.volume = ConfigDict({"frames": 8, "size": 16, "test_size": 16, "sigma": 0.5, "test_samples": 10})
    config.volume.update(stride=0, whole_image=False)  # Ablations: frames at a fixed stride; no crop to the people.
    config.augment = ConfigDict({"least_area": 0.8})  # Of a random crop, as a share of the people's bounding box.

    # A width is a multiple of the published one. With `blocks` empty, the depth is the published one.
    config.model = ConfigDict({"backbone": "c3d", "width": 0.5, "blocks": (1, 1, 2), "dropout": 0.2})
    config.model.halve_time = False  # In SlowOnly's last layer.
    config.model.dtype = "float32"  # Or bfloat16, or auto for whichever is faster.
    config.rgb = ConfigDict({"width": 0.125, "blocks": (1, 1, 1, 1), "frames": 4, "from_pose": True, "to_pose": True})

    optimizer = config.optimizer = ConfigDict()
    optimizer.update(name="adamw", learning_rate=4e-3, weight_decay=0.3, clip_norm=0.0)
    optimizer.update(schedule="one_cycle", drops=(0.6, 0.8))

    variants = {"smoke": _smoke, "rgbpose": _rgbpose, "paper": _paper, "paper_rgbpose": _paper_rgbpose}
    tables = (_ntu60, _ntu60_xview, _ntu120, _ntu120_xset, _finegym, _kinetics400, _ucf101, _hmdb51, _volleyball)
    return with_variant(config, variant, variants | {table.__name__[1:]: table for table in tables})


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


def _table(config: ConfigDict, name: str, train: str, test: str, *given: str) -> None:
    """Published figures are pyskl's, for joints. --config.streams=joints,limbs trains both and fuses them."""
    _paper(config)
    config.data.update(train_split=train, eval_split=test, keep_empty=True)
    expect(config, f"{name} (pyskl's annotation file, with the splits {train} and {test})", "*.pkl", given=given)


def _ntu60(config: ConfigDict) -> None:
    """Across subjects. Published: top1 93.7.

    python -m hpejax.launch --config=posec3d:ntu60 --config.data.train=ntu60_hrnet.pkl
    """
    _table(config, "NTU-60", "xsub_train", "xsub_val")


def _ntu60_xview(config: ConfigDict) -> None:
    """Across views. Published: top1 96.5.

    python -m hpejax.launch --config=posec3d:ntu60_xview --config.data.train=ntu60_hrnet.pkl
    """
    _table(config, "NTU-60", "xview_train", "xview_val")


def _ntu120(config: ConfigDict) -> None:
    """Across subjects. Published: top1 85.9.

    python -m hpejax.launch --config=posec3d:ntu120 --config.data.train=ntu120_hrnet.pkl
    """
    _table(config, "NTU-120", "xsub_train", "xsub_val")
    config.data.twice_from = 60


def _ntu120_xset(config: ConfigDict) -> None:
    """Across set-ups. Published: top1 89.7.

    python -m hpejax.launch --config=posec3d:ntu120_xset --config.data.train=ntu120_hrnet.pkl
    """
    _table(config, "NTU-120", "xset_train", "xset_val")


def _finegym(config: ConfigDict) -> None:
    """Published: mean_class_accuracy 93.8.

    python -m hpejax.launch --config=posec3d:finegym --config.data.train=gym_hrnet.pkl
    """
    _table(config, "FineGYM", "train", "val")


def _kinetics400(config: ConfigDict) -> None:
    """Its side files lie in kpfiles/ beside the index. Published: top1 47.3.

    python -m hpejax.launch --config=posec3d:kinetics400 --config.data.train=k400_hrnet.pkl
    """
    _table(config, "Kinetics-400", "train", "val")
    config.model.blocks = (3, 4, 6)
    config.optimizer.weight_decay = 1e-4


def _from_kinetics(config: ConfigDict, name: str) -> None:
    _table(config, name, "train1", "test1", "init_from")
    config.update(epochs=120, batch_size=128)
    config.volume.update(size=48, test_size=56)
    config.model.blocks = (3, 4, 6)
    config.optimizer.update(learning_rate=0.01, schedule="steps", drops=(90 / 120, 110 / 120))


def _ucf101(config: ConfigDict) -> None:
    """The first split, from a model of Kinetics-400. Published: top1 86.9.

    python -m hpejax.launch --config=posec3d:ucf101 --config.data.train=ucf101_hrnet.pkl --config.init_from=RUN
    """
    _from_kinetics(config, "UCF101")


def _hmdb51(config: ConfigDict) -> None:
    """The first split, from a model of Kinetics-400. Published: top1 69.4.

    python -m hpejax.launch --config=posec3d:hmdb51 --config.data.train=hmdb51_hrnet.pkl --config.init_from=RUN
    """
    _from_kinetics(config, "HMDB51")
    config.optimizer.weight_decay = 1e-4


def _volleyball(config: ConfigDict) -> None:
    """No annotation file or recipe is published: write your detections in pyskl's layout. The recipe is NTU's.

    python -m hpejax.launch --config=posec3d:volleyball --config.data.train=volleyball.pkl
    """
    _table(config, "Volleyball", "train", "test")
    config.flips = False  # Each class has a twin for the other side of the net.
    config.data.people = 13

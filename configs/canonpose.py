"""CanonPose: a 3D lifter from the 2D keypoints of uncalibrated cameras, with no 3D labels.

    python -m hpejax.launch --config=configs/canonpose.py [--config.data.train=PATH --config.data.eval=PATH]

It takes about two minutes on two CPU cores. docs/accuracy.md has the scores, and docs/canonpose.md the keys.

Variants:
    :smoke     a tiny run that checks the installation; nearly all of its half minute is compilation.
    :paper     the published network and recipe.
    :finetune  adapts the shipped lifter to your own takes.
    :lifter    made the shipped lifter, from a motion-capture file.
    :h36m, :3dhp, :skipose  the paper's tables. Their functions below give the commands.
"""

from ml_collections import ConfigDict

from hpejax.config import base_config, expect, with_variant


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
    config.data.detector = ""  # For videos: BlazePose's .task or .tflite files, or a ViTPose model.
    config.data.views = 0  # Train on the first so many cameras; 0 for all.
    config.data.subjects = ()  # Train on these alone, if the file names its subjects.
    config.data.morph = ""  # Detections with `true_keypoints`: adds the morphing stage.
    config.data.synthetic_clips = 600

    # For Human3.6M, 3DHP and SkiPose. Subjects for morphing are kept from the lifter.
    protocol = {"detections": "", "true_2d": False, "morph_subjects": (), "eval_subjects": (), "eval_stride": 0}
    config.data.update(protocol)

    model = config.model = ConfigDict()  # The fields of `hpejax.models.Lifter`.
    model.update(width=256, shared_blocks=2, pose_blocks=1, rotation_blocks=1, block="gated", rotation="6d")
    model.update(center_on_root=False, use_confidence=True, limb_features=True, perspective=True)
    model.dtype = "float32"  # Or bfloat16, or auto for whichever is faster.

    loss = config.loss = ConfigDict()
    loss.update(view="mixing", view_weight=1.0)
    loss.update(camera="mixing", camera_weight=0.4)  # The official 0.1 is summed over a batch's four subjects.
    loss.update(turn_weight=4.0, bone_weight=0.0)

    config.morph = ConfigDict({"share": 0.1, "width": 256})
    config.refilm = ConfigDict({"share": 0.8, "copies": 3, "real_share": 0.25, "limb_swaps": 0.4, "bone_spread": 0.05})

    optimizer = config.optimizer = ConfigDict()
    optimizer.update(name="adamw", learning_rate=2e-3, weight_decay=0.1, clip_norm=1.0)
    optimizer.update(schedule="one_cycle", drops=(0.3, 0.6, 0.9))

    variants = {"smoke": _smoke, "paper": _paper, "finetune": _finetune, "lifter": _lifter}
    return with_variant(config, variant, variants | {"h36m": _h36m, "3dhp": _3dhp, "skipose": _skipose})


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


def _h36m(config: ConfigDict) -> None:
    """Published: n_mpjpe 74.3, pa_mpjpe 53.0, cps 167.3.

    python -m hpejax.launch --config=canonpose:h36m --config.data.train=h36m --config.data.detections=FOLDER
    """
    _paper(config)
    config.data.morph_subjects = (1,)
    expect(config, "Human3.6M", *(f"S*/MyPoseFeatures/{kind}/*.cdf" for kind in ("D2_Positions", "D3_Positions_mono")))


def _3dhp(config: ConfigDict) -> None:
    """Published: n_mpjpe 104.0, pa_mpjpe 70.3, pck150 77.0.

    python -m hpejax.launch --config=canonpose:3dhp --config.data.train=mpi_inf_3dhp --config.data.detections=FOLDER
    """
    _paper(config)
    config.data.update(subjects=(2, 3, 4, 5, 6, 7, 8), morph_subjects=(1,))
    expect(config, "MPI-INF-3DHP", "S*/Seq*/annot.mat", "mpi_inf_3dhp_test_set or TS*/annot_data.mat")


def _skipose(config: ConfigDict) -> None:
    """Published: n_mpjpe 128.1, pa_mpjpe 89.6, pck150 67.1, cps 108.7.

    python -m hpejax.launch --config=canonpose:skipose --config.data.train=skipose --config.data.detections=FOLDER
    """
    _paper(config)
    config.data.update(subjects=(), morph_subjects=(1,))
    config.loss.camera_weight = 0.0  # Its cameras pan.
    expect(config, "SkiPose", "train/labels.h5", "test/labels.h5")


def _finetune(config: ConfigDict) -> None:
    config.update(init_from="lifter", steps=1000)
    config.optimizer.learning_rate = 2e-4


def _lifter(config: ConfigDict) -> None:
    config.update(simulate=True, steps=50_000, batch_size=384, log_every=500, checkpoint_every=5000)
    # CMU's subjects, less those that the benchmark holds out: 9, 17, 86 and 2, 35, 135.
    config.data.subjects = (1, 3, 5, 6, 7, 8, 10, 11, 12, 14, 16, 26, 27, 29, 32, 49, 127, 131)
    config.model.update(width=224, shared_blocks=4)

"""EventHPE: optical flow and body motion from an event camera.

    python -m hpejax.launch --config=configs/eventhpe.py [--config.data.train=PATH]

PATH is a motion file to render, an MMHPSD folder, or a recording with grey frames, which trains FlowNet alone.
It takes about four minutes on two CPU cores. docs/accuracy.md has the scores, and docs/eventhpe.md the keys.

Variants:
    :smoke      a tiny run that checks the installation.
    :recording  FlowNet for a short recording, with more augmentation.
    :cmu        a longer run on CMU's motion, given as data.train, which holds out the benchmark's subjects.
    :paper      the published networks and recipe.
    :mmhpsd, :mmhpsd_hmr, :mmhpsd_vibe  the paper's table. Their functions below give the commands.
"""

from ml_collections import ConfigDict

from hpejax.config import base_config, expect, with_variant


def get_config(variant: str = "") -> ConfigDict:
    config = base_config("eventhpe")
    config.update(steps=4000, batch_size=8)
    config.body = "open_smpl_lowpoly"  # Or a SMPL file.
    config.flow_share = 0.7  # Of the steps. With 0, the FlowNet of `init_from` stays as it is.

    config.data.update(subjects=(), eval_subjects=())  # Those to train on, if not all the others; those to score on.
    config.data.holdout = 0.25  # The last clips or frames, scored on if nothing else is named.
    config.data.update(clips=600, eval_clips=100)  # To render.
    config.data.update(image_size="", time_unit="")  # For recordings that do not say.
    config.data.update(start="", start_body="")  # Score MMHPSD from its hmr or vibe estimates, which are for this body.

    config.events = ConfigDict({"size": 96, "bins": 8, "polarity": True, "steps": 8, "step_seconds": 2 / 15})
    config.augment = ConfigDict({"crop": 48, "rotation": 0.0, "zoom": 0.0, "shift": 0.0, "flips": True})

    # A width is a multiple of the published one.
    config.flow = ConfigDict({"width": 0.5, "decoders": 3, "reach": 6.0})
    config.shape = ConfigDict({"width": 0.125, "blocks": (1, 1, 1), "bottleneck": False, "hidden": 128})
    config.shape.update(joint_features=160, sees_flow=True, shrink=2)
    config.model = ConfigDict({"dtype": "float32"})  # Of the convolutions; or bfloat16, or auto.

    loss = config.loss = ConfigDict()
    loss.update(smoothness=1.0, grey_epsilon=8.0, flow_epsilon=0.2)  # Charbonnier's, in grey levels and pixels.
    loss.quiet_pixels = 0.0  # The photometric weight of pixels without events.
    loss.stillness = 0.1  # Of the flow's size at those pixels.
    loss.update(translation=0.3, pose=0.02, joints_3d=1.0, joints_2d=1.0, coherence=0.01)
    loss.published = False  # Squared distances, with joints placed by the predicted translation.
    loss.vertices = 100  # About how many the coherence term takes; 0 for all.

    optimizer = {"name": "muon", "learning_rate": 4e-3, "weight_decay": 0.05, "clip_norm": 1.0}
    optimizer |= {"schedule": "one_cycle", "drops": (0.1,)}
    config.flow_optimizer = ConfigDict(optimizer | {"name": "adamw", "learning_rate": 8e-3})
    config.optimizer = ConfigDict(optimizer)
    variants = {"smoke": _smoke, "recording": _recording, "cmu": _cmu, "paper": _paper}
    tables = {"mmhpsd": _mmhpsd, "mmhpsd_hmr": _mmhpsd_hmr, "mmhpsd_vibe": _mmhpsd_vibe}
    return with_variant(config, variant, variants | tables)


def _smoke(config: ConfigDict) -> None:
    config.update(steps=600, flow_share=0.55, log_every=100, checkpoint_every=300)
    config.data.update(clips=128, eval_clips=16)
    config.events.update(size=32, bins=4, steps=4)
    config.augment.crop = 32
    config.loss.smoothness = 0.3
    config.flow.reach = 2.0
    config.flow_optimizer.name = "muon"
    config.shape.update(blocks=(1,), hidden=32, joint_features=32)


def _recording(config: ConfigDict) -> None:
    config.update(steps=1500)
    config.augment.update(rotation=20.0, zoom=0.3)
    config.loss.smoothness = 0.3


def _cmu(config: ConfigDict) -> None:
    config.update(steps=16000, flow_share=0.75)
    config.flow.width = 1.0
    config.loss.stillness = 0.03
    config.data.update(clips=4000, eval_clips=300, eval_subjects=(2, 35, 135))
    config.data.subjects = (1, 3, 5, 6, 7, 8, 10, 11, 12, 14, 16, 26, 27, 29, 32, 49, 127, 131)


def _paper(config: ConfigDict) -> None:
    config.update(steps=None, epochs=41, flow_share=31 / 41, body="open_smpl")
    config.events.update(size=256, polarity=False)
    config.augment.update(crop=0, rotation=20.0, zoom=0.3, shift=0.2, flips=False)
    config.flow.update(width=1.0, decoders=4, reach=256.0)
    config.shape.update(width=1.0, blocks=(3, 4, 6, 3), bottleneck=True, hidden=2048, joint_features=0, shrink=1)
    config.loss.update(smoothness=0.5, grey_epsilon=1e-3, flow_epsilon=1e-3, quiet_pixels=1.0, stillness=0.0)
    config.loss.update(translation=1.0, pose=10.0, joints_3d=1.0, joints_2d=10.0, coherence=0.1)
    config.loss.update(published=True, vertices=0)
    for optimizer in (config.flow_optimizer, config.optimizer):
        optimizer.update(name="adam", learning_rate=1e-3, weight_decay=0.0, clip_norm=0.0, schedule="steps")
    config.flow_optimizer.drops = tuple(epoch / 31 for epoch in range(3, 31, 3))


def _mmhpsd(config: ConfigDict, *estimates: str) -> None:
    """From the ground-truth start.

    python -m hpejax.launch --config=eventhpe:mmhpsd --config.data.train=mmhpsd --config.body=SMPL_MALE.pkl
    """
    _paper(config)
    config.data.eval_subjects = (1, 2, 7)
    given = ("data.start_body",) if estimates else ()
    expect(config, "MMHPSD", "events_256/subject* or mmhpsd_events/subject*", *estimates, given=given)


def _mmhpsd_hmr(config: ConfigDict) -> None:
    """From HMR's estimate. It trains as :mmhpsd does, so `evaluate` can score that run in the same way.

    python -m hpejax.launch --config=eventhpe:mmhpsd_hmr --config.data.train=mmhpsd --config.body=SMPL_MALE.pkl \
        --config.data.start_body=SMPL_NEUTRAL.pkl
    """
    _mmhpsd(config, "hmr_results/subject*")
    config.data.start = "hmr"


def _mmhpsd_vibe(config: ConfigDict) -> None:
    """From VIBE's estimate.

    python -m hpejax.launch --config=eventhpe:mmhpsd_vibe --config.data.train=mmhpsd --config.body=SMPL_MALE.pkl \
        --config.data.start_body=SMPL_NEUTRAL.pkl
    """
    _mmhpsd(config, "vibe_results_0802/subject*")
    config.data.start = "vibe"

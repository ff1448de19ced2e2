"""DeepPose: 2D keypoints from photographs, by a cascade of regressors.

    python -m hpejax.launch --config=configs/deeppose.py [--config.data.train=PATH[,PATH ...]]

PATH is LSP, LSP-extended, FLIC, MPII, or keypoints in COCO's layout. Without one it trains on rendered people, in
about eight minutes on one CPU core. docs/accuracy.md has the scores, and docs/deeppose.md the keys.

Variants:
    :smoke       a tiny run that checks the installation.
    :pretrained  the best recipe for real photographs: DINOv2, a soft-argmax, and confidences.
    :cascade     the paper's direct regression in three stages, on DINOv2.
    :paper       the published network and recipe.
    :lsp, :flic  the paper's tables. Their functions below give the commands.
"""

from ml_collections import ConfigDict

from hpejax.config import base_config, expect, with_variant


def get_config(variant: str = "") -> ConfigDict:
    config = base_config("deeppose")
    config.update(steps=3000, batch_size=16)  # A batch counts people.

    config.data.update(train_split="", eval_split="")  # train, test or all; val scores on those held out.
    config.data.holdout = 0.1  # Of the training photos. The cascade's errors are measured on them.
    config.data.skeleton = ""  # The joints to learn, if not all that the data has.
    config.data.update(people=4000, eval_people=300)  # To render.

    # `detail` is how much finer than the first crop the canvas is that all crops are cut from.
    config.crop = ConfigDict({"size": 64, "stretch": False, "detail": 1.5})
    cascade = config.cascade = ConfigDict({"stages": 3, "size": 32, "sigma": 1.0})
    cascade.share = 0.5  # Of the steps, for the later stages together.
    cascade.crops = 4  # Of each person in a later stage's batch.
    cascade.robust = True  # Fit the errors by medians, so that a few swapped limbs do not widen them.
    cascade.inherit = True  # A stage starts from the weights of the one before.

    # Pretrained `weights` bring their own sizes.
    config.backbone = ConfigDict({"name": "resnet", "weights": "", "width": 0.5, "blocks": (1, 1, 1)})
    config.backbone.update(bottleneck=False, patch=14, frozen=0)
    config.model = ConfigDict({"head": "heatmap", "channels": 64, "rle": True, "flip_test": True})
    config.model.update(hidden=(256,), dropout=0.0)  # Of a "dense" head.
    config.model.dtype = "float32"  # Of the backbone; or bfloat16, or auto for whichever is faster.
    config.loss = ConfigDict({"heatmap": 3.0})

    config.augment = ConfigDict({"flip": True, "rotation": 30.0, "zoom": 0.25, "shift": 0.08, "color": 0.2})
    config.augment.extremes = 0.15  # The share of first crops that are zoomed and shifted three times as far.

    config.optimizer = ConfigDict({"name": "muon", "learning_rate": 6e-3, "weight_decay": 0.05, "clip_norm": 1.0})
    config.optimizer.update(schedule="one_cycle", drops=())
    config.backbone_optimizer = ConfigDict({"name": "", "learning_rate": 0.0})  # Where they differ from the above.
    variants = {"smoke": _smoke, "pretrained": _pretrained, "cascade": _cascade, "paper": _paper}
    return with_variant(config, variant, variants | {"lsp": _lsp, "flic": _flic})


def _smoke(config: ConfigDict) -> None:
    config.update(steps=400, log_every=50, checkpoint_every=200)
    config.data.update(people=300, eval_people=40)
    config.crop.update(size=32, detail=1.0)
    config.cascade.update(stages=2, size=16, sigma=1.5, share=0.4)
    config.backbone.update(width=0.25, blocks=(1, 1))
    config.model.channels = 32


def _pretrained(config: ConfigDict) -> None:
    config.update(steps=4000, batch_size=8, checkpoint_every=500)
    config.data.holdout = 0.05
    config.cascade.stages = 1
    config.crop.update(size=168, detail=1.0)
    config.backbone.update(name="vit", weights="facebook/dinov2-small", blocks=(12,), frozen=4)
    config.model.update(channels=128, dtype="auto")
    config.augment.rotation = 45.0
    config.optimizer.learning_rate = 3e-3
    config.backbone_optimizer.update(name="adamw", learning_rate=3e-5)


def _cascade(config: ConfigDict) -> None:
    config.update(steps=2000)
    config.crop.update(size=112, detail=1.5)
    config.cascade.update(size=70, sigma=1.5)
    config.backbone.update(name="vit", weights="facebook/dinov2-small", blocks=(10,), frozen=6)
    config.model.update(head="dense", rle=False, flip_test=False, dtype="auto")
    config.augment.update(rotation=20.0, zoom=0.15, shift=0.05, extremes=0.0)
    config.optimizer.learning_rate = 2e-3
    config.backbone_optimizer.update(name="adamw", learning_rate=5e-5)


def _paper(config: ConfigDict) -> None:
    config.update(steps=300_000, batch_size=128)  # The paper gives no length. A later stage sees its 12M crops once.
    config.data.holdout = 0.0
    config.crop.update(size=220, stretch=True)
    config.cascade.update(size=220, sigma=2.0, share=2 / 3, crops=1, inherit=False, robust=False)
    config.backbone.update(name="alexnet", width=1.0)
    config.model.update(head="dense", channels=0, hidden=(4096, 4096), dropout=0.6, rle=False, flip_test=False)
    config.augment.update(rotation=0.0, zoom=0.0, color=0.0, extremes=0.0)
    config.optimizer.update(name="adagrad", learning_rate=5e-4, weight_decay=0.0, clip_norm=0.0, schedule="steps")


def _lsp(config: ConfigDict) -> None:
    """Published: pcp 0.54, 0.60 and 0.61 after the three stages.

    python -m hpejax.launch --config=deeppose:lsp --config.data.train=lsp_dataset,lspet_dataset
    """
    _paper(config)
    config.update(steps=None, epochs=3 * 40 * 2 * 14)  # Each stage: 40 crops of 14 joints, and their mirror images.
    config.data.eval_split = "test"
    expect(config, "LSP and LSP-extended", "joints.mat", "images/im2000.jpg", "images/im10000.jpg")


def _flic(config: ConfigDict) -> None:
    """Published, as read from a plot: PDJ of 0.91 for elbows and 0.81 for wrists.

    python -m hpejax.launch --config=deeppose:flic --config.data.train=FLIC
    """
    _paper(config)
    config.update(steps=None, epochs=3 * 40 * 2 * 11)
    config.cascade.sigma = 1.0
    config.data.eval_split = "test"
    expect(config, "FLIC", "examples.mat", "images/*.jpg")

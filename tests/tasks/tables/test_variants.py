"""The variants that rerun the papers' tables."""

import math
import re
from pathlib import Path

import pytest

from hpejax import methods, training
from hpejax.config import load_config
from hpejax.errors import UserError

ROOT = Path(__file__).parents[3]

ACTION_SETS = "ntu60 ntu60_xview ntu120 ntu120_xset finegym kinetics400 ucf101 hmdb51 volleyball"
# Each variant, with scores that its protocol must give on its miniature. None stands for any finite number.
TABLES = {
    "canonpose:h36m": {"views_scored": 2 * 2 * 4, "joints_scored": 16, "n_mpjpe": None, "hip_spread": None},
    "canonpose:3dhp": {"views_scored": 6 * 3, "pck150": None},
    "canonpose:skipose": {"views_scored": 23, "cps": None},
    **{f"posec3d:{name}": {"clips_scored": 2, "top1": None} for name in ACTION_SETS.split()},
    "eventhpe:mmhpsd": {"clips_scored": 3, "mpjpe": None},
    "eventhpe:mmhpsd_hmr": {"clips_scored": 3, "mpjpe": None},
    "eventhpe:mmhpsd_vibe": {"clips_scored": 3, "mpjpe": None},
    "deeppose:lsp": {"stage2_pcp": None},
    "deeppose:flic": {"oc_pdj_wrist": None},
    "maq:bedlam": {"iou": 0.5, "mota": None},
    "maq:3dpw": {"iou": 0.5, "matched": None},
    "maq:dyna3dpw": {"iou": 0.01, "idf1": None},
}


@pytest.mark.parametrize("name", TABLES)
def test_a_variant_takes_a_step_and_evaluates(name, configured, tmp_path):
    config = configured(name)
    scores = training.train(methods.make_task(config), config, training.RunFolder(tmp_path / "run", config))
    for key, expected in TABLES[name].items():
        if expected is None:
            assert math.isfinite(scores[key]), key
        else:
            assert scores[key] == expected, key


@pytest.mark.parametrize("name", TABLES)
def test_a_variant_is_documented_and_shows_its_layout_for_a_wrong_folder(name, tmp_path):
    method, variant = name.split(":")
    assert f"--config={name} " in (ROOT / f"configs/{method}.py").read_text()
    assert re.search(rf"\|.*:{variant}\b.*\|", (ROOT / f"docs/{method}.md").read_text())
    expects = load_config(name).expects
    assert load_config(name).epochs
    for given in ({}, dict.fromkeys(expects.given, str(tmp_path))):
        with pytest.raises(UserError, match=re.escape(", ".join(expects.layout))):
            methods.make_task(load_config(name, given))

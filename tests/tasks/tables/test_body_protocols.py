"""The protocols of EventHPE on MMHPSD, and of Motions as Queries on 3DPW and Dyna3DPW."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from hpejax import body as bodies
from hpejax import specs
from hpejax.config import load_config
from hpejax.errors import UserError
from hpejax.tasks.eventhpe import data as event_data
from hpejax.tasks.eventhpe.spec import EventsSpec
from hpejax.tasks.maq import data as maq_data
from hpejax.tasks.maq import scoring as maq_scoring
from hpejax.tasks.maq.networks import Candidates
from hpejax.tasks.maq.smpl_protocol import SmplProtocol
from hpejax.tasks.maq.spec import VideoSpec
from hpejax.tasks.maq.tracking import Sightings


@pytest.mark.parametrize(("start", "height"), [("hmr", 0.3), ("vibe", 0.5)])
def test_mmhpsds_estimates_take_the_place_of_the_true_start(mmhpsd_folders, start, height):
    root, _, poses = mmhpsd_folders
    events = specs.from_config(
        EventsSpec, load_config("eventhpe:paper", {"events.steps": 2}).events.to_dict(), "events"
    )
    clip = event_data.for_testing(f"{root}/a", (), 0, bodies.load(root / "smpl.npz"), events, start).clips.fetch(0)
    np.testing.assert_allclose(clip.estimate.pose.ravel(), poses[0, 0], atol=1e-6)
    np.testing.assert_allclose([clip.estimate.translation, clip.translation[0]], [[0, height, 3], [0, 0, 3]])
    with pytest.raises(UserError, match="no sequence of the subjects 9"):
        event_data.for_testing(f"{root}/a", (1, 9), 0, bodies.load(root / "smpl.npz"), events)


def test_dyna3dpws_boxes_follow_its_pictures_into_the_frame(dyna3dpw):
    (take,) = maq_data.for_testing(dyna3dpw, "test", (), 0, None, "", VideoSpec((48, 48), 4, 30))[""]
    labels = take.clip(np.arange(4)).labels
    np.testing.assert_array_equal(labels.visible.T, [[1, 1, 1, 1], [0, 0, 1, 1]])
    np.testing.assert_allclose(labels.boxes[2], np.array([[6, 12, 21, 37], [30, 10, 40, 30]]) - 0.25)


def test_3dpws_protocol_scores_the_true_pose_far_under_the_baseline(threedpw, licensed, smpl_maps):
    """Not at 0, as SMPL's two hand joints have no twins in SMPL-X."""
    shutil.copy(licensed / "SMPL_MALE.npz", Path(threedpw[0]) / "SMPL_FEMALE.npz")
    shutil.copy(licensed / "SMPL_MALE.npz", threedpw[0])
    model = bodies.load(licensed / "SMPLX_NEUTRAL.npz")
    (take,) = maq_data.for_testing(threedpw[0], "test", (), 0, model, threedpw[0], VideoSpec((96, 64), 4, 30))[""]
    labels = take.clip(np.arange(4)).labels
    frame, person = np.nonzero(labels.visible)
    _, boxes, joints, pose, _, expression = (np.nan_to_num(field[frame, person]) for field in labels)
    shape = np.tile(np.float32(threedpw[1]["betas"][0][:10]), (3, 1))
    found = Candidates(frame, frame, boxes, frame, joints, pose, shape, expression, frame)
    outcome = maq_scoring.Outcome.of(take, Sightings(frame, person, found), labels)
    scores = maq_scoring.pose_errors([outcome], model, 0.5, SmplProtocol.read(*smpl_maps, model, [take]))
    assert scores["joints_scored"] == 14
    assert all(scores[key] < 0.1 * scores[f"baseline_{key}"] for key in ("mpjpe", "pa_mpjpe", "pve"))

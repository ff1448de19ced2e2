import numpy as np
import pytest

from hpejax.config import load_config
from hpejax.errors import UserError
from hpejax.optimizers import make_optimizer


def test_overrides_take_their_keys_types(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides = {
        "flips": "False",
        "data.subjects": "(5, 6)",
        "data.train": "1.5",
        "loss.view_weight": "2",
        "epochs": "3",
    }
    config = load_config("configs/canonpose.py:smoke", overrides)
    assert (config.flips, config.data.subjects, config.data.train, config.loss.view_weight) == (
        False,
        (5, 6),
        "1.5",
        2.0,
    )
    assert (config.epochs, config.steps) == (3, None)


@pytest.mark.parametrize(
    ("name", "overrides", "cause"),
    [
        ("configs/canonpos.py", {}, "Did you mean canonpose"),
        ("canonpose:smok", {}, "Did you mean smoke"),
        ("canonpose", {"data.trian": "x"}, "Did you mean data.train"),
        ("canonpose", {"steps": "many"}, "steps takes a whole number"),
        ("canonpose", {"batch_size": "0"}, "batch_size must be positive"),
        ("canonpose", {"flips": "perhaps"}, "true or false"),
    ],
)
def test_mistakes_are_named(name, overrides, cause):
    with pytest.raises(UserError, match=cause):
        load_config(name, overrides)


def test_the_published_rate_drops_at_epochs_30_60_and_90():
    optimizer, weight = make_optimizer(load_config("canonpose:paper").optimizer, 100), np.zeros(())
    state, rates = optimizer.init(weight), []
    for _ in range(100):
        update, state = optimizer.update(np.ones(()), state, weight)
        rates.append(-float(update))
    np.testing.assert_allclose(rates, np.repeat([1e-4, 1e-5, 1e-6, 1e-7], [30, 30, 30, 10]), rtol=1e-3)

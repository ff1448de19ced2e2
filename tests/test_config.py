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
    assert config.flips is False
    assert config.data.subjects == (5, 6)
    assert config.data.train == "1.5"
    assert config.loss.view_weight == 2.0
    assert config.epochs == 3
    assert config.steps is None


@pytest.mark.parametrize(
    ("name", "overrides", "cause"),
    [
        ("configs/canonpos.py", {}, "Did you mean canonpose"),
        ("canonpose:smok", {}, "Did you mean smoke"),
        ("canonpose", {"data.trian": "x"}, "Did you mean data.train"),
        ("canonpose", {"steps": "many"}, "`config.steps` takes a whole number"),
        ("canonpose", {"batch_size": "0"}, "`config.batch_size` must be positive"),
        ("canonpose", {"flips": "perhaps"}, "true or false"),
    ],
)
def test_mistakes_are_named(name, overrides, cause):
    with pytest.raises(UserError, match=cause):
        load_config(name, overrides)


@pytest.fixture
def own_config(tmp_path):
    """Loads a user's config file, which is CanonPose's with one more statement."""

    def load(statement):
        (tmp_path / "mine.py").write_text(f"""from hpejax.config import load_config
def get_config():
    config = load_config("canonpose").unlock()
    {statement}
    return config
""")
        return load_config(f"{tmp_path}/mine.py")

    return load


def test_a_copy_of_the_last_releases_config_still_loads(own_config):
    assert own_config("del config['data.detector']").data.detector == ""


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("del config['data.true_2d']", r"mine\.py lacks keys .* config\.data\.true_2d = False$"),
        ("del config['microbatches']", r"config\.microbatches = 1$"),
        ("config.steps = stepz", r"mine\.py, line 4: NameError: name 'stepz'"),
        ("config.steps =", r"mine\.py: SyntaxError: .*line 4"),
        ("return None", "must return a ConfigDict"),
    ],
)
def test_a_fault_in_a_users_config_is_named(own_config, statement, cause):
    with pytest.raises(UserError, match=cause):
        own_config(statement)


def test_a_retired_key_in_a_users_config_is_ignored(own_config):
    assert own_config("config.newer_keys = ('model.dtype',)").to_dict() == load_config("canonpose").to_dict()


def test_the_published_rate_drops_at_epochs_30_60_and_90():
    optimizer = make_optimizer(load_config("canonpose:paper").optimizer, 100)
    weight = np.zeros(())
    state = optimizer.init(weight)
    rates = []
    for _ in range(100):
        update, state = optimizer.update(np.ones(()), state, weight)
        rates.append(-float(update))
    np.testing.assert_allclose(rates, np.repeat([1e-4, 1e-5, 1e-6, 1e-7], [30, 30, 30, 10]), rtol=1e-3)

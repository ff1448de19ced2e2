import json

import pytest

from hpejax.errors import UserError, naming, reading, require


@pytest.mark.parametrize(
    ("text", "advice"), [('{"frames": [1, 2', "Is it complete?"), ("frame,x,y", "Check its format.")]
)
def test_only_a_file_that_ends_early_is_suspected_of_it(text, advice):
    with pytest.raises(UserError, match=r"^a\.json: cannot be read as JSON") as caught, reading("a.json", "JSON"):
        json.loads(text)
    assert str(caught.value).endswith(advice)
    assert isinstance(caught.value.__cause__, json.JSONDecodeError)


def test_a_folder_in_place_of_a_file_is_not_called_damaged(tmp_path):
    with pytest.raises(UserError, match="Check the path"), reading(tmp_path, "JSON"):
        tmp_path.read_text()


def test_a_file_is_named_once():
    with pytest.raises(UserError, match=r"^take/a\.json: it is empty\.$"), naming("take"), reading("take/a.json", ""):
        require(False, "it is empty.")


def test_a_bug_is_not_blamed_on_the_file():
    with pytest.raises(KeyError), naming("a.json"):
        raise KeyError("width")
    with pytest.raises(NameError), reading("a.json", "JSON"):
        raise NameError("widht")

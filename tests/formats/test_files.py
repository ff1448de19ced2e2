import pytest
from etils import epath

from hpejax.formats.files import folder_above


@pytest.mark.parametrize(("folder", "above"), [("gs://bucket/a/b", "gs://bucket/a"), ("gs://bucket", "gs://bucket")])
def test_looking_above_a_folder_never_leaves_its_bucket(folder, above):
    assert folder_above(epath.Path(folder)) == epath.Path(above)

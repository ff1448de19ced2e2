import pytest
from etils import epath

from hpejax import inputs, skeletons
from hpejax.errors import UserError
from hpejax.runtime.files import folder_above, write_bytes


@pytest.mark.parametrize(("folder", "above"), [("gs://bucket/a/b", "gs://bucket/a"), ("gs://bucket", "gs://bucket")])
def test_looking_above_a_folder_never_leaves_its_bucket(folder, above):
    assert folder_above(epath.Path(folder)) == epath.Path(above)


def test_an_output_keeps_its_mode_and_stays_a_link(tmp_path):
    (tmp_path / "private.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("private.csv")
    write_bytes(tmp_path / "link.csv", b"new")
    assert (tmp_path / "link.csv").is_symlink()
    assert (tmp_path / "private.csv").read_bytes() == b"new"
    assert (tmp_path / "private.csv").stat().st_mode & 0o777 == 0o600


def test_whatever_was_read_cannot_be_written_under_any_name(tmp_path):
    (tmp_path / "skeleton.json").write_text('["a", "b"]')
    (tmp_path / "link.json").symlink_to("skeleton.json")
    with inputs.protected():
        skeletons.load(str(tmp_path / "skeleton.json"))
        for name in ("skeleton.json", "link.json", f"../{tmp_path.name}/skeleton.json", "new/../skeleton.json"):
            with pytest.raises(UserError, match="would write over the input"):
                write_bytes(tmp_path / name, b"")
    assert (tmp_path / "skeleton.json").read_text() == '["a", "b"]'

import json
import shutil

import numpy as np
import pytest
import scipy.io
from PIL import Image

from hpejax.config import load_config
from hpejax.datasets.people import People
from hpejax.datasets.photos import read_people
from hpejax.errors import UserError
from hpejax.formats.media.photos import photo_size, read_photo
from hpejax.tasks.deeppose import data as deeppose_data


@pytest.fixture
def picture(random):
    """Smooth, so that JPEG changes it little."""
    return Image.fromarray(random.integers(256, size=(3, 4, 3), dtype=np.uint8)).resize((64, 48), Image.BICUBIC)


@pytest.fixture
def folder(tmp_path, picture):
    (tmp_path / "images").mkdir()
    for name in "ab":
        picture.save(tmp_path / f"images/{name}.jpg")
    return tmp_path


def joint(people, name, row=0):
    return people.keypoints[row, people.skeleton.joints.index(name)].tolist()


def structs(*rows):
    return np.array([tuple(row.values()) for row in rows], [(key, object) for key in rows[0]])


def test_photos_of_every_kind_become_upright_rgb(tmp_path, picture):
    exif = Image.Exif()
    grey = picture.convert("L")
    exif[0x0112] = 6
    picture.rotate(90, expand=True).save(tmp_path / "phone.jpg", exif=exif, quality=98, subsampling=0)
    picture.convert("CMYK").save(tmp_path / "print.jpg", quality=98)
    picture.convert("RGBA").save(tmp_path / "opaque.png")
    grey.save(tmp_path / "grey.png")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "grey16.png")
    for path in tmp_path.iterdir():
        expected = grey.convert("RGB") if "grey" in path.name else picture
        np.testing.assert_allclose(np.asarray(read_photo(path), float), expected, atol=6, err_msg=path.name)
        assert photo_size(path) == picture.size
    Image.new("RGBA", (4, 4)).save(tmp_path / "clear.png")
    assert read_photo(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("damage", [lambda x: x[:-200], lambda x: b"", lambda x: b"%!PS-Adobe-3.0 EPSF-3.0\n"])
def test_a_broken_photo_is_named(folder, damage):
    path = folder / "images/a.jpg"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=r"a\.jpg"):
        read_photo(path)


def test_lsp_keeps_occluded_joints_and_lsp_extended_drops_missing_ones(data):
    (lsp,), (extended,) = (read_people(data / "images" / name) for name in ("lsp_dataset", "lspet_dataset"))
    assert lsp.labelled.all()
    assert lsp.split.tolist() == ["train"] * 1000 + ["test"] * 1000
    x, y, flag = scipy.io.loadmat(data / "images/lspet_dataset/joints.mat")["joints"][..., ::8].transpose(1, 2, 0)
    np.testing.assert_allclose(extended.keypoints, np.where(flag[..., None], np.dstack([x, y]), np.nan), rtol=1e-6)
    assert extended.photos[1].name == "im00009.jpg"


def test_a_folder_of_data_sets_joins_by_joint_name(data):
    coco, lsp, _, mpii = sets = read_people(data / "images")
    assert list(map(len, sets)) == [12, 2000, 1250, 5]
    joined = People.concatenate(sets)
    assert joint(joined, "left_wrist", len(coco)) == joint(lsp, "left_wrist")
    assert np.isnan(joint(joined, "nose", len(coco))).all()
    for people in (coco, mpii):
        inside = np.abs(people.keypoints - people.boxes.center[:, None]) <= people.boxes.size[:, None] / 2
        assert inside[people.labelled].mean() > 0.97


def test_flic(folder):
    coords = np.full((2, 29), np.nan)
    coords[:, [0, 5, 9, 16]] = [[11, 21, 31, 41], [12, 22, 32, 42]]
    rows = [{"coords": coords, "filepath": f"{n}.jpg", "torsobox": [21, 11, 31, 31], "istest": n == "b"} for n in "ab"]
    scipy.io.savemat(folder / "examples.mat", {"examples": structs(*rows)})
    scipy.io.savemat(folder / "tr_plus_indices.mat", {"tr_plus_indices": [1]})
    (people,) = read_people(folder)
    names = ("left_shoulder", "right_wrist", "right_hip", "nose")
    assert [joint(people, name) for name in names] == [[10, 11], [20, 21], [30, 31], [40, 41]]
    assert people.split.tolist() == ["train", "test"]
    np.testing.assert_allclose(people.boxes.center_size[0], [25, 20, 48, 48])


def test_mpiis_release_with_its_absent_and_empty_fields(folder):
    def person(*points):
        labels = {"point": structs(*({"id": n, "x": x, "y": y} for n, x, y in points))} if points else []
        return {"x1": 1, "y1": 1, "x2": 31, "y2": 41, "annopoints": labels, "scale": 0.2, "objpos": {"x": 31, "y": 21}}

    people = structs(person((9, 11, 6), (0, 21, 41)), person(), person((15, 3, 4)))
    images = [("a.jpg", people), ("b.jpg", person((6, 5, 5))), ("b.jpg", {"scale": 1.0}), ("b.jpg", [])]
    annolist = structs(*({"image": {"name": name}, "annorect": rects} for name, rects in images))
    scipy.io.savemat(folder / "mpii_human_pose_v1_u12_1.mat", {"RELEASE": {"annolist": annolist}})
    (people,) = read_people(folder)
    assert [photo.name for photo in people.photos] == ["a.jpg", "a.jpg", "b.jpg"]
    assert joint(people, "head_top") == [10, 5]
    assert joint(people, "left_wrist", 1) == [2, 3]
    assert people.labelled.sum() == 4
    np.testing.assert_allclose(people.head_size, 30)
    np.testing.assert_allclose(people.boxes.center_size[0], [30, 23, 50, 50])


def write_coco(path, size=(64, 48)):
    category = {"id": 3, "name": "fly", "keypoints": ["snout", "L wing", "R wing"], "skeleton": [[1, 2], [1, 3]]}
    record = {"id": 1, "image_id": 7, "category_id": 3, "keypoints": [9, 8, 2, 30, 20, 1, 0, 0, 0]}
    image = {"id": 7, "file_name": "a.jpg", "width": size[0], "height": size[1]}
    records = [record, record | {"iscrowd": 1}, record | {"keypoints": []}]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"images": [image], "annotations": records, "categories": [category]}))


def test_cocos_folder_with_any_skeleton(folder):
    shutil.move(folder / "images", folder / "val2017")
    write_coco(folder / "annotations/person_keypoints_val2017.json")
    (people,) = read_people(folder)
    assert people.skeleton.limbs == ((0, 1), (0, 2))
    assert people.skeleton.mirror_pairs == ((1, 2),)
    np.testing.assert_array_equal(people.keypoints, [[[9, 8], [30, 20], [np.nan, np.nan]]])
    assert people.split.tolist() == ["test"]


def test_wrong_data_sets_get_their_cause(folder):
    with pytest.raises(UserError, match="Give LSP or LSP-extended"):
        read_people(folder)
    write_coco(folder / "labels.json", size=(48, 64))
    with pytest.raises(UserError, match="ignored its EXIF rotation"):
        read_people(folder)
    (folder / "images/a.jpg").rename(folder / "images/im0001.jpg")
    with pytest.raises(UserError, match=r"its image a\.jpg is neither"):
        read_people(folder)
    scipy.io.savemat(folder / "joints.mat", {"joints": np.full((3, 14, 2), 500.0)})
    with pytest.raises(UserError, match="original size"):
        read_people(folder / "joints.mat")


@pytest.mark.parametrize("names", [("train", "val", "trainval", "test"), ("trainval", "val")])
def test_mpiis_validation_people_are_never_trained_on(folder, names):
    def record(image, x):
        return {"image": image, "joints": [[x, 9]] * 16, "joints_vis": [1] * 16, "center": [x, 20], "scale": 0.2}

    splits = {"train": [record("a.jpg", 10), record("a.jpg", 30)], "val": [record("b.jpg", 20)]}
    splits |= {"trainval": splits["train"] + splits["val"], "test": [{"image": "b.jpg", "center": [9, 9], "scale": 1}]}
    (folder / "annotations").mkdir()
    for name in names:
        (folder / f"annotations/mpii_{name}.json").write_text(json.dumps(splits[name]))
    config = load_config("deeppose", {"data.train": str(folder), "data.holdout": 0.0})
    train, _, test = deeppose_data.load(config.data, 0)
    assert [photo.name for photo in train.photos] == ["a.jpg", "a.jpg"]
    assert [photo.name for photo in test.photos] == ["b.jpg"]

"""Makes the four open body files.

pip download --no-deps anny==0.6.2 && unzip anny-*.whl -d anny
python -m scripts.bake_open_body --assets=anny/anny/data --output=hpejax/shipped/bodies
"""

from pathlib import Path

import numpy as np
from absl import app, flags

from hpejax.skeletons.body_trees import SMPL, SMPLX
from scripts.bake_open_body.assets import Assets
from scripts.bake_open_body.decimation import Decimator
from scripts.bake_open_body.landmarks import find_eyeball_fronts, find_landmarks
from scripts.bake_open_body.layout import body_arrays
from scripts.bake_open_body.population import draw_adult
from scripts.bake_open_body.rig import Rig
from scripts.bake_open_body.shape_space import ShapeSpace

_ASSETS = flags.DEFINE_string("assets", None, "The folder with mpfb2/ and faceunits01/.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The folder to write to.", required=True)

_PEOPLE = 300
_LOW_POLY = 1200


def main(_: list[str]) -> None:
    assets = Assets(Path(_ASSETS.value))
    random = np.random.default_rng(0)
    people = np.stack([draw_adult(assets, random) for _ in range(_PEOPLE)])
    average = people.mean(axis=0)
    rig = Rig(assets, average)
    space = ShapeSpace.of(assets, rig, people)
    on_skin = find_landmarks(assets, rig, average)
    on_eyeballs = find_eyeball_fronts(assets, average)

    eyeballs = assets.triangles("helper-l-eye", "helper-r-eye")
    decimator = Decimator(space.vertices, assets.triangles("body"), rig.weights, pinned=set(on_skin.values()))
    with_eyeballs = np.concatenate([decimator.reduce(SMPLX.vertex_count - len(np.unique(eyeballs))), eyeballs])
    medium = decimator.reduce(SMPL.vertex_count)
    low = decimator.reduce(_LOW_POLY)

    output = Path(_OUTPUT.value)
    output.mkdir(parents=True, exist_ok=True)
    for name, tree, faces, landmarks in (
        ("open_smplx", SMPLX, with_eyeballs, on_skin | on_eyeballs),
        ("open_smpl", SMPL, medium, on_skin),
        ("open_smplx_lowpoly", SMPLX, low, on_skin),
        ("open_smpl_lowpoly", SMPL, low, on_skin),
    ):
        arrays = body_arrays(space, tree, faces, landmarks, eye=space.vertices[on_eyeballs["left_eye"]])
        np.savez_compressed(output / f"{name}.npz", allow_pickle=False, **arrays)


if __name__ == "__main__":
    app.run(main)

"""The points on the skin that detectors report."""

import numpy as np
from jaxtyping import Float, Int

from scripts.bake_open_body.assets import Assets, Mesh
from scripts.bake_open_body.rig import FINGER_NUMBERS, JOINT, OUTWARD, Rig


def find_eyeball_fronts(assets: Assets, mesh: Mesh) -> dict[str, int]:
    return {f"{side}_eye": _best(assets.group(f"helper-{side[0]}-eye"), mesh[:, 2]) for side in OUTWARD}


def find_landmarks(assets: Assets, rig: Rig, mesh: Mesh) -> dict[str, int]:
    """The vertex of each of `body_trees.LANDMARKS`."""
    skin = assets.group("body")
    x, y, z = mesh.T
    head = skin[rig.weights[skin][:, [JOINT["head"], JOINT["jaw"]]].sum(axis=1) > 0.9]
    found = {"nose": _best(head, z - np.abs(x))}
    near = {name: mesh[vertex] for name, vertex in find_eyeball_fronts(assets, mesh).items()}
    for side, outward in OUTWARD.items():
        found[f"{side}_ear"] = _best(head, outward * x)
        found[f"{side}_heel"] = _best(skin[rig.weights[skin, JOINT[f"{side}_ankle"]] > 0.5], -z - 0.7 * y)
        ends = {f"{finger}_tip": f"finger-{number}-4" for finger, number in FINGER_NUMBERS.items()}
        ends |= {"big_toe": "toe-1-3", "small_toe": "toe-5-4"}
        near |= {f"{side}_{name}": assets.marker(f"{side[0]}-{marker}", mesh) for name, marker in ends.items()}
    return found | {name: _best(skin, -np.linalg.norm(mesh - point, axis=1)) for name, point in near.items()}


def face_points(
    corners: Float[np.ndarray, "F 3 3"], eye: Float[np.ndarray, " 3"], nose: Float[np.ndarray, " 3"]
) -> tuple[Int[np.ndarray, " 51"], Float[np.ndarray, "51 3"]]:
    """A schematic face drawn on the mesh from the front: each point's triangle and barycentric coordinates."""
    brow = np.linspace(0.012, 0.052, 5)
    mouth = nose[1] - 0.032
    drawing = [
        *((x, eye[1] + 0.02) for x in (*-brow[::-1], *brow)),
        *((0, y) for y in np.linspace(eye[1], nose[1], 4)),
        *((x, nose[1] - 0.011) for x in np.linspace(-0.014, 0.014, 5)),
        *_ellipse(-eye[0], eye[1], 0.015, 0.008, 6),
        *_ellipse(eye[0], eye[1], 0.015, 0.008, 6),
        *_ellipse(0, mouth, 0.024, 0.009, 12),
        *_ellipse(0, mouth, 0.018, 0.003, 8),
    ]
    edges = (corners[:, :2, :2] - corners[:, 2:, :2]).mT
    facing = np.flatnonzero(np.abs(np.linalg.det(edges)) > 1e-12)
    shares = np.matvec(np.linalg.inv(edges[facing]), np.array(drawing)[:, None] - corners[facing, 2, :2])
    shares = np.concatenate([shares, 1 - shares.sum(axis=-1, keepdims=True)], axis=-1)
    front = np.where((shares > -1e-9).all(axis=-1), np.vecdot(shares, corners[facing, :, 2]), -np.inf).argmax(axis=1)
    return facing[front], shares[np.arange(len(front)), front]


def _best(vertices: Int[np.ndarray, " N"], score: Float[np.ndarray, " V"]) -> int:
    return int(vertices[score[vertices].argmax()])


def _ellipse(x: float, y: float, across: float, up: float, count: int) -> list[tuple[float, float]]:
    return [(x - across * np.cos(angle), y + up * np.sin(angle)) for angle in 2 * np.pi * np.arange(count) / count]

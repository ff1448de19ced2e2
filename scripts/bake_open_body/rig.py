"""MakeHuman's 163 bones folded into the 55 joints of SMPL-X, and the way from its A-pose to a T-pose."""

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from hpejax.skeletons.body_trees import FINGERS, SMPLX
from scripts.bake_open_body.assets import Assets, Mesh

JOINT = {name: index for index, name in enumerate(SMPLX.joints)}
OUTWARD = {"left": 1, "right": -1}
FINGER_NUMBERS = {"thumb": 1, "index": 2, "middle": 3, "ring": 4, "pinky": 5}

_KNUCKLES = [(finger, knuckle) for finger in FINGERS for knuckle in (1, 2, 3)]
_SPLAY = {"index": 0.1, "middle": 0.0, "ring": -0.1, "pinky": -0.25}
_WEIGHTS_PER_VERTEX = 4

# For each joint, the markers that it lies between and the bones that it takes over, with all that hangs from them.
_MIDDLE = {
    "pelvis": ({"pelvis": 0.25, "spine-4": 0.75}, ["root"]),
    "spine1": ({"spine-3": 1}, ["spine03"]),
    "spine2": ({"spine-2": 1}, ["spine02"]),
    "spine3": ({"spine-1": 1}, ["spine01"]),
    "neck": ({"neck": 1}, ["neck01"]),
    "head": ({"head": 1}, ["head"]),
    "jaw": ({"mouth": 1}, ["jaw"]),
}
_PAIRED = {
    "hip": ({"upper-leg": 1}, ["upperleg01"]),
    "knee": ({"knee": 1}, ["lowerleg01"]),
    "ankle": ({"ankle": 1}, ["foot"]),
    "foot": ({"toe-3-1": 1}, [f"toe{toe}-1" for toe in range(1, 6)]),
    "collar": ({"clavicle": 0.7, "scapula": 0.3}, ["clavicle"]),
    "shoulder": ({"shoulder": 1}, ["upperarm01"]),
    "elbow": ({"elbow": 1}, ["lowerarm01"]),
    "wrist": ({"hand": 1}, ["wrist"]),
    "eyeball": ({"eye": 1}, ["eye"]),
    **{
        f"{finger}{knuckle}": (
            {f"finger-{FINGER_NUMBERS[finger]}-{knuckle}": 1},
            [f"finger{FINGER_NUMBERS[finger]}-{knuckle}"],
        )
        for finger, knuckle in _KNUCKLES
    },
}
_SOURCES = _MIDDLE | {
    f"{side}_{part}": (
        {f"{side[0]}-{marker}": share for marker, share in markers.items()},
        [f"{bone}.{side[0].upper()}" for bone in bones],
    )
    for side in OUTWARD
    for part, (markers, bones) in _PAIRED.items()
}


class Rig:
    def __init__(self, assets: Assets, average: Mesh) -> None:
        self._assets = assets
        self.weights = _skinning_weights(assets)
        self._turns = self._turns_to_t_pose(average)
        self._blended = np.einsum("vj,jab->vab", self.weights, self._turns)

    def t_pose(self, mesh: Mesh) -> tuple[Mesh, Float[np.ndarray, "55 3"]]:
        """The vertices and joints, with the pelvis at the origin."""
        before = self._joints(mesh)
        after = np.zeros((len(JOINT), 3))
        for joint, parent in list(enumerate(SMPLX.parents))[1:]:
            after[joint] = after[parent] + self._turns[parent] @ (before[joint] - before[parent])
        return np.matvec(self._blended, mesh) + self.weights @ (after - np.matvec(self._turns, before)), after

    def _joints(self, mesh: Mesh) -> Float[np.ndarray, "55 3"]:
        shares = (_SOURCES[name][0].items() for name in JOINT)
        return np.array([sum(share * self._assets.marker(name, mesh) for name, share in mix) for mix in shares])

    def _turns_to_t_pose(self, mesh: Mesh) -> Float[np.ndarray, "55 3 3"]:
        """Each bone's rotation in the world: collars up, arms and fingers straight, palms down, legs upright."""
        joints = self._joints(mesh)
        rotations = np.tile(np.eye(3), (len(JOINT), 1, 1))
        for side, x in OUTWARD.items():
            index = {part: JOINT[f"{side}_{part}"] for part in _PAIRED}
            at = {part: joints[joint] for part, joint in index.items()}
            rotations[index["hip"]] = _aimed(at["knee"] - at["hip"], (0.02 * x, -1, 0))
            rotations[index["knee"]] = _aimed(at["ankle"] - at["knee"], (-0.02 * x, -1, -0.06))
            rotations[index["collar"]] = Rotation.from_euler("z", 12 * x, degrees=True).as_matrix()
            rotations[index["shoulder"]] = _aimed(at["elbow"] - at["shoulder"], (x, 0, 0))
            rotations[index["elbow"]] = _aimed(at["wrist"] - at["elbow"], (x, 0, 0), after=rotations[index["shoulder"]])
            palm = [at["middle1"] - at["wrist"], at["index1"] - at["pinky1"]]
            rotations[index["wrist"]] = Rotation.align_vectors([(x, 0, 0), (0, 0, 1)], palm, [np.inf, 1])[0].as_matrix()
            for finger, knuckle in _KNUCKLES:
                joint = index[f"{finger}{knuckle}"]
                rotations[joint] = rotations[SMPLX.parents[joint]]
                if finger in _SPLAY:
                    end = self._assets.marker(f"{side[0]}-finger-{FINGER_NUMBERS[finger]}-{knuckle + 1}", mesh)
                    rotations[joint] = _aimed(end - joints[joint], (x, 0, _SPLAY[finger]), after=rotations[joint])
        return rotations


def _aimed(bone: np.ndarray, direction: tuple[float, ...], after: np.ndarray | None = None) -> Float[np.ndarray, "3 3"]:
    """The rotation `after`, followed by the least one that points the bone in this direction."""
    after = np.eye(3) if after is None else after
    return Rotation.align_vectors([direction], [after @ bone])[0].as_matrix() @ after


def _skinning_weights(assets: Assets) -> Float[np.ndarray, "V 55"]:
    owners = {bone: JOINT[name] for name, (_, bones) in _SOURCES.items() for bone in bones}
    tree = assets.rig_file("rig")
    weights = np.zeros((len(assets.base), len(JOINT)))
    for bone, shares in assets.rig_file("weights")["weights"].items():
        while bone not in owners:
            bone = tree[bone]["parent"]
        for vertex, share in shares:
            weights[vertex, owners[bone]] += share
    for side in OUTWARD:
        weights[assets.group(f"helper-{side[0]}-eye")] = np.eye(len(JOINT))[JOINT[f"{side}_eyeball"]]
    weights[weights.sum(axis=1) == 0, JOINT["pelvis"]] = 1
    np.put_along_axis(weights, np.argsort(weights, axis=1)[:, :-_WEIGHTS_PER_VERTEX], 0, axis=1)
    return weights / weights.sum(axis=1, keepdims=True)

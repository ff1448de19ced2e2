"""BVH, the skeletal animation that Blender and most 3D programs import."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from hpejax.runtime.files import PathLike, write_bytes

_ORDER = "ZXY"


def write_bvh(
    path: PathLike,
    names: Sequence[str],
    parents: Sequence[int],
    rest_joints: Float[np.ndarray, "J 3"],
    pose: Float[np.ndarray, "T J 3"],
    root_path: Float[np.ndarray, "T 3"],
    fps: float,
) -> None:
    """Writes axis-angle rotations, each relative to its parent, and the positions of joint 0."""
    offsets = rest_joints - rest_joints[[0, *parents[1:]]]
    order: list[int] = []

    def block(joint: int) -> Iterator[str]:
        order.append(joint)
        channels = [f"{axis}position" for axis in "XYZ" if not joint] + [f"{axis}rotation" for axis in _ORDER]
        lines = [_offset(offsets[joint]), f"CHANNELS {len(channels)} {' '.join(channels)}"]
        for child in np.flatnonzero(np.equal(parents, joint)):
            lines += block(int(child))
        if joint not in parents:
            lines += _braced("End Site", [_offset(offsets[joint] / 2)])
        return _braced(f"{'JOINT' if joint else 'ROOT'} {names[joint]}", lines)

    header = ["HIERARCHY", *block(0), "MOTION", f"Frames: {len(pose)}", f"Frame Time: {1 / fps:.8f}"]
    angles = Rotation.from_rotvec(pose[:, order].reshape(-1, 3)).as_euler(_ORDER, degrees=True).reshape(len(pose), -1)
    # Unwrapped, so that a turn past 180 degrees does not spin back between two frames.
    values = np.hstack([root_path, np.unwrap(angles, period=360, axis=0)])
    buffer = io.BytesIO()
    np.savetxt(buffer, values, fmt="%.4f", header="\n".join(header), comments="")
    write_bytes(path, buffer.getvalue())


def _offset(vector: Float[np.ndarray, " 3"]) -> str:
    return "OFFSET {:.5f} {:.5f} {:.5f}".format(*vector)


def _braced(title: str, lines: Sequence[str]) -> Iterator[str]:
    yield from (title, "{", *(f"\t{line}" for line in lines), "}")

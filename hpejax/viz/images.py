"""Events, flow and meshes as RGB images, and sheets of such."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float, Int, Num, UInt8
from matplotlib import colormaps, colors
from matplotlib.figure import Figure

from hpejax.structures import Camera
from hpejax.synthetic.raster import normals, rasterize

_ON = (205, 45, 35)
_OFF = (30, 80, 190)
_OPACITY = 0.7
_PALETTE = 255 * colormaps["tab10"]([2, 1, 4, 9, 6, 8, 0, 3, 5])[:, :3]


def event_image(sums: Num[np.ndarray, "*batch H W"]) -> UInt8[np.ndarray, "*batch H W 3"]:
    """Red where ON events prevail and blue where OFF ones do, on white."""
    strength = np.minimum(np.abs(sums[..., None]) / 3, 1) ** 0.5
    return (255 + strength * (np.where(sums[..., None] > 0, _ON, _OFF) - 255)).astype(np.uint8)


def flow_image(
    flow: Float[np.ndarray, "*batch H W 2"], longest: float | None = None
) -> UInt8[np.ndarray, "*batch H W 3"]:
    """Direction as hue, with red to the right, and length as saturation."""
    length = np.linalg.norm(flow, axis=-1)
    saturation = np.minimum(length / (longest or max(np.percentile(length, 99.5), 1e-3)), 1)
    hue = np.arctan2(flow[..., 1], flow[..., 0]) / (2 * np.pi) % 1
    return (255 * colors.hsv_to_rgb(np.stack([hue, saturation, np.ones_like(hue)], axis=-1))).astype(np.uint8)


def with_meshes(
    image: UInt8[np.ndarray, "H W 3"],
    meshes: Float[np.ndarray, "P V 3"],
    faces: Int[np.ndarray, "F 3"],
    camera: Camera,
    people: Int[np.ndarray, " P"] | None = None,
) -> UInt8[np.ndarray, "H W 3"]:
    """The image under translucent meshes in the camera's axes, each in the colour of its number among `people`."""
    people = np.arange(len(meshes)) if people is None else people
    vertices = meshes.reshape(-1, 3).T[..., None]
    faces = (faces + meshes.shape[1] * np.arange(len(meshes))[:, None, None]).reshape(-1, 3)
    seen = rasterize(vertices, faces, camera)
    result = image.copy()
    shade = 0.4 + 0.7 * np.abs(seen.blend(normals(vertices, faces)[2:]).T)
    paint = np.minimum(shade * _PALETTE[people[seen.corners[0] // meshes.shape[1]] % len(_PALETTE)], 255)
    result[seen.row, seen.column] = _OPACITY * paint + (1 - _OPACITY) * image[seen.row, seen.column]
    return result


def image_sheet(
    rows: Mapping[str, Sequence[np.ndarray] | np.ndarray], title: str = "", *, inches: float = 2.4
) -> Figure:
    """Named rows of equally many RGB images."""
    first = next(iter(rows.values()))
    height = inches * first[0].shape[0] / first[0].shape[1]
    figure = Figure(figsize=(inches * len(first) + 0.5, height * len(rows) + 0.5), layout="constrained")
    for line, (name, images) in zip(figure.subplots(len(rows), len(first), squeeze=False), rows.items(), strict=True):
        for axes, image in zip(line, images, strict=True):
            axes.imshow(image)
            axes.set(xticks=[], yticks=[])
        line[0].set_ylabel(name)
    figure.suptitle(title, fontsize=11, parse_math=False)
    return figure

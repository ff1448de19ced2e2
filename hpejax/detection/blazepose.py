"""BlazePose (Bazarevsky et al., 2020): Google's two networks, with the steps that MediaPipe puts around them."""

import functools
import hashlib
import operator
import os
import zipfile
from collections.abc import Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jaxtyping import Array, Float, PyTree, UInt8
from PIL import Image, ImageOps
from scipy.special import expit

from hpejax import ops, skeletons
from hpejax.detection.estimator import Estimator, View
from hpejax.errors import reading, require
from hpejax.formats.archives import require_inflatable
from hpejax.formats.weights import wheels
from hpejax.formats.weights.tflite import parse_graph
from hpejax.models.graph_net import GraphNet
from hpejax.runtime.files import PathLike
from hpejax.structures import Boxes
from hpejax.structures.graph import Graph

SUFFIXES = (".task", ".tflite")

_WHEEL = ("mediapipe", "0.10.21")  # Later ones hold no weights.
_DIGESTS = {
    "mediapipe/modules/pose_detection/pose_detection.tflite": (
        "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c"
    ),
    "mediapipe/modules/pose_landmark/pose_landmark_full.tflite": (
        "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f"
    ),
}

_SIDE = 256
_CELLS = 64
_POINTS = 39  # The body's 33, then the centre and the top of its region, and four that are not used.
_JOINTS = 33
_WINDOW = np.arange(-3, 4)  # The cells about a point whose centroid it moves to.
_MIN_PEAK = 0.5
_MARGIN = 1.25
_GREY = 128
_REACH = 1.05  # From the farthest joint to the circle about the hips that holds the body.
_TRUNK = skeletons.Skeleton.from_names(["pelvis", "thorax"])
_HIPS_IN_A_CUT_BOX = (0.75, 1.0, 1.5)  # In its heights below its top, if the legs or the trunk too are hidden.

_FINDER_SIDE = 224
_ANCHOR_LEVELS = ((8, 2), (16, 2), (32, 6))  # The stride, and the anchors in a cell.
_ANCHORS = 2254
_MIN_SCORE = 0.5
_MAX_OVERLAP = 0.3

# The shapes of the outputs that are used, by which the networks are recognised.
_OUTPUTS: dict[str, list[tuple[int, ...]]] = {
    "landmarks": [(5 * _POINTS,), (1,), (_CELLS, _CELLS, _POINTS)],
    "finder": [(_ANCHORS, 12), (_ANCHORS, 1)],
}

Network = tuple[Graph, dict[str, np.ndarray]]


class BlazePose(Estimator):
    """The landmark network, and the finder of near people if there is one."""

    def __init__(self, landmarks: Network, finder: Network | None, digest: str) -> None:
        super().__init__(GraphNet(landmarks[0]), {"params": landmarks[1]}, skeletons.load("mediapipe33"), digest)
        self._finder = finder and jax.tree_util.Partial(jax.jit(GraphNet(finder[0]).apply), {"params": finder[1]})

    def crop(self, view: View) -> Float[Array, "256 256 3"]:
        """Neighbours are painted out. The network has never seen two people at once, and would mix their limbs."""
        steps = jnp.arange(_SIDE) / _SIDE - 0.5
        points = ops.from_box(jnp.stack(jnp.meshgrid(steps, steps), axis=-1).reshape(-1, 2), jnp.asarray(view.region))
        colors = ops.sample(view.picture.pixels, points)
        if view.boxes is not None:
            own, *others = (((points > box[:2]) & (points < box[2:])).all(axis=-1, keepdims=True) for box in view.boxes)
            colors = jnp.where(functools.reduce(operator.or_, others) & ~own, _GREY, colors)
        return colors.reshape(_SIDE, _SIDE, 3)

    def in_crop(self, variables: PyTree, crop: Float[Array, "h w 3"], region: Float[Array, " 5"]) -> tuple[Array, ...]:
        outputs = cast(list[Array], self.module.apply(variables, crop[None] / 255))
        landmarks, score, heatmaps = (output[0] for output in outputs)
        landmarks = landmarks.reshape(_POINTS, 5)
        points = ops.from_box(_at_centroids(landmarks[:, :2] / _SIDE, heatmaps) - 0.5, region)
        visibility = jax.nn.sigmoid(landmarks[:_JOINTS, 3:4])
        keypoints = jnp.concatenate([points[:_JOINTS], visibility], axis=-1)
        return keypoints, score[0], _region(points[_JOINTS], points[_JOINTS + 1])

    def regions_of(self, box: Boxes) -> Float[np.ndarray, "R 5"]:
        """The network expects the hips in the middle and the head at the top, and a box does not say where they are."""
        side = _MARGIN * box.size.max()
        whole = [[*box.center, side, side, turns * np.pi / 2] for turns in (0, 1, -1, 2)]
        drops = box.size[1] * np.array(_HIPS_IN_A_CUT_BOX)
        cut = [[box.center[0], box.corners[1] + drop, 2 * _MARGIN * drop, 2 * _MARGIN * drop, 0] for drop in drops]
        return np.array([*whole, *cut])

    def region_of(self, points: Float[np.ndarray, "J 2"]) -> Float[np.ndarray, " 5"]:
        hips, shoulders = skeletons.map_joints(points, self.skeleton, _TRUNK)
        radius = _REACH * np.linalg.norm(points - hips, axis=-1).max()
        return np.asarray(_region(hips, hips + radius * (shoulders - hips) / np.linalg.norm(shoulders - hips)))

    def proposals(self, image: UInt8[np.ndarray, "H W 3"]) -> Float[np.ndarray, "P 5"]:
        if not self._finder:
            return super().proposals(image)
        boxed = ImageOps.pad(Image.fromarray(image), (_FINDER_SIDE, _FINDER_SIDE), Image.Resampling.BILINEAR)
        offsets, logits = jax.device_get(self._finder(np.asarray(boxed, np.float32)[None] / 127.5 - 1))
        scores = expit(logits[0, :, 0])
        is_found = scores >= _MIN_SCORE
        pairs = offsets[0, is_found].reshape(-1, 6, 2)  # A face's centre and size, and four points.
        pairs[:, [0, 2, 3]] += _anchors()[is_found, None]
        size = np.array(image.shape[1::-1])
        points = (_suppressed(pairs, scores[is_found]) / _FINDER_SIDE - 0.5) * size.max() + size / 2
        return np.reshape([_region(*person[2:4]) for person in points], (-1, 5))


def load(paths: Sequence[PathLike] = ()) -> BlazePose:
    """From `.tflite` files and `.task` bundles; by default Google's full model, which is fetched on first use."""
    files = [(os.fspath(path), content) for path in paths for content in _models_in(epath.Path(path))]
    files = files or list(zip(_DIGESTS, wheels.read_members(*_WHEEL, _DIGESTS), strict=True))
    networks = {}
    for name, content in files:
        with reading(name, "a BlazePose model"):
            graph, params = parse_graph(content)
            tensors = dict(zip(graph.output_shapes, graph.outputs, strict=True))
            role = next((role for role, shapes in _OUTPUTS.items() if set(shapes) <= set(tensors)), "")
            require(role, "it is neither BlazePose's landmark model nor its detector.")
            require(role not in networks, f"another of the files holds BlazePose's {role} too. Give one.")
        graph = graph.pruned([tensors[shape] for shape in _OUTPUTS[role]])
        used = {f"{kind}{layer.output}" for layer in graph.layers for kind in ("kernel", "bias")}
        networks[role] = graph, {key: array for key, array in params.items() if key in used}
    require("landmarks" in networks, f"{files[0][0]}: it only finds people. Give a pose_landmark file too.")
    digest = hashlib.sha256(b"".join(content for _, content in files)).hexdigest()
    return BlazePose(networks["landmarks"], networks.get("finder"), digest)


def _models_in(path: epath.Path) -> list[bytes]:
    with reading(path, "a BlazePose model"):
        if path.suffix.lower() != ".task":
            return [path.read_bytes()]
        with path.open("rb") as file, zipfile.ZipFile(file) as bundle:
            members = [member for member in bundle.infolist() if member.filename.endswith(".tflite")]
            require(members, "it holds no .tflite model.")
            require_inflatable(sum(member.file_size for member in members), path.stat().length)
            return list(map(bundle.read, members))


def _at_centroids(points: Float[Array, "P 2"], logits: Float[Array, "64 64 P"]) -> Float[Array, "P 2"]:
    """Points from 0 to 1, each moved to its heatmap's centroid nearby, if that has a peak there."""
    cells = (points * _CELLS).astype(int)
    near = cells[:, None] + np.stack(np.meshgrid(_WINDOW, _WINDOW), axis=-1).reshape(-1, 2)
    is_inside = ((near >= 0) & (near < _CELLS)).all(axis=-1)
    heat = is_inside * jax.nn.sigmoid(logits[near[..., 1], near[..., 0], np.arange(_POINTS)[:, None]])
    centroids = (heat[..., None] * near).sum(axis=1) / (_CELLS * heat.sum(axis=1)[:, None])
    is_moved = is_inside[:, len(_WINDOW) ** 2 // 2] & (heat.max(axis=1) >= _MIN_PEAK)
    return jnp.where(is_moved[:, None], centroids, points)


def _region(center: Array | np.ndarray, top: Array | np.ndarray) -> Float[Array, " 5"]:
    """A square about the hips that holds the whole body, turned so that the head is at its top."""
    x, y = top - center
    side = 2 * _MARGIN * jnp.hypot(x, y)
    return jnp.stack([*center, side, side, jnp.arctan2(x, -y)])


def _anchors() -> Float[np.ndarray, "2254 2"]:
    levels = []
    for stride, count in _ANCHOR_LEVELS:
        centers = np.arange(stride / 2, _FINDER_SIDE, stride)
        levels.append(np.stack(np.meshgrid(centers, centers), axis=-1).reshape(-1, 2).repeat(count, axis=0))
    return np.concatenate(levels)


def _suppressed(pairs: Float[np.ndarray, "N 6 2"], scores: Float[np.ndarray, " N"]) -> Float[np.ndarray, "P 6 2"]:
    """Weighted non-maximum suppression: the mean of the detections that overlap the best one, and so on."""
    faces = Boxes.from_center_size(pairs[:, :2].reshape(-1, 4))
    overlaps = (faces.iou(faces) > _MAX_OVERLAP) | np.eye(len(pairs), dtype=bool)
    people = []
    while scores.any():
        weights = scores * overlaps[scores.argmax()]
        people.append(np.average(pairs, axis=0, weights=weights))
        scores = scores - weights
    return np.reshape(people, (-1, 6, 2))

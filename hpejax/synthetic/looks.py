"""Procedural colours: what people wear, and the room around them. RGB runs from 0 to 1."""

import colorsys
from typing import NamedTuple, Self

import numpy as np
import scipy.ndimage
from jaxtyping import Float

from hpejax.body import Body

_DARK_SKIN = (0.33, 0.21, 0.15)
_PALE_SKIN = (0.95, 0.79, 0.69)
_DARK_HAIR = (0.06, 0.05, 0.05)
_FAIR_HAIR = (0.7, 0.55, 0.3)
_SKIN, _SHIRT, _TROUSERS, _SHOES, _HAIR = range(5)
_TILE = 64


def _any_color(random: np.random.Generator, saturation: float) -> np.ndarray:
    return np.array(colorsys.hsv_to_rgb(random.random(), saturation * random.random(), random.uniform(0.15, 1)))


def _between(one: tuple[float, ...], other: tuple[float, ...], share: float) -> np.ndarray:
    return np.add(one, share * np.subtract(other, one))


class Outfit(NamedTuple):
    """Skin, shirt, trousers, shoes and hair. The garments end at places on the body in its T-pose.

    Attributes:
        waves: two wave vectors for each part, which give it stripes, checks or spots of the strength `contrast`.
    """

    colors: Float[np.ndarray, "3 5"]
    waves: Float[np.ndarray, "2 3 5"]
    contrast: Float[np.ndarray, "5"]
    sleeve: float
    waist: float
    hem: float
    ankle: float
    collar: float
    eye: Float[np.ndarray, "3"]

    @classmethod
    def draw(cls, body: Body, random: np.random.Generator) -> Self:
        at = dict(zip(body.joint_names, np.asarray(body.joints.template).T, strict=True))
        skin = _between(_DARK_SKIN, _PALE_SKIN, random.random())
        hair = _between(_DARK_HAIR, _FAIR_HAIR, random.random())
        colors = np.stack([skin, *(_any_color(random, saturation) for saturation in (1, 0.7, 0.5)), hair], axis=1)
        return cls(
            colors.astype(np.float32),
            (random.normal(size=(2, 3, 5)) * random.uniform(8, 35, 5)).astype(np.float32),
            np.array([0.05, *random.uniform(0.05, 0.45, 2), 0.1, 0.15], np.float32),
            sleeve=random.uniform(at["left_shoulder"][0], at["left_wrist"][0]),
            waist=at["pelvis"][1] + random.uniform(-0.06, 0.1),
            hem=max(at["left_knee"][1] + random.uniform(-0.8, 0.25), at["left_ankle"][1]),
            ankle=float(at["left_ankle"][1] + 0.02),
            collar=float(at["neck"][1] + 0.02),
            eye=at["head"] + np.array([0.033, 0.035, 0.08], np.float32),
        )

    def paint(self, points: Float[np.ndarray, "3 N"]) -> Float[np.ndarray, "3 N"]:
        """The colours at these points of the T-posed body."""
        x = np.abs(points[0])
        y = points[1]
        z = points[2]
        on_head = (y > self.collar) & (x < 0.12)
        hair = on_head & (y - self.eye[1] > 0.7 * (z - self.eye[2]) + 0.03)
        eyes = on_head & (z > self.eye[2] - 0.02) & ((x - self.eye[0]) ** 2 + (y - self.eye[1]) ** 2 < 0.014**2)
        part = np.select(
            [hair | eyes, on_head | (x > self.sleeve) & (y > self.waist), y > self.waist, y < self.ankle, y > self.hem],
            [_HAIR, _SKIN, _SHIRT, _SHOES, _TROUSERS],
            _SKIN,
        )
        first, second = np.sin(np.einsum("wcn,cn->wn", self.waves.take(part, axis=-1), points))
        return self.colors.take(part, axis=1) * (1 + self.contrast[part] * (first + second - 0.6))


class Room(NamedTuple):
    """A floor at y = 0 inside a round wall, each covered with a repeating picture, and a distant light."""

    tiles: Float[np.ndarray, "2 S S 3"]
    tile_metres: float
    radius: float
    light: Float[np.ndarray, "3"]  # Points to the lamp; its length is the lamp's strength.
    ambient: float

    @classmethod
    def draw(cls, random: np.random.Generator, min_radius: float) -> Self:
        lamp = random.normal(size=3) * (1, 0.5, 1) + (0, 0.8, 0.8)
        light = (random.uniform(0.3, 0.7) * lamp / np.linalg.norm(lamp)).astype(np.float32)
        tiles = np.stack([_tile(random), _tile(random)]).astype(np.float32)
        return cls(tiles, random.uniform(3, 9), min_radius + random.uniform(0.5, 4), light, random.uniform(0.4, 0.7))

    def reach(self, eye: Float[np.ndarray, "3"], rays: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch"]:
        """The multiple of each ray at which it meets the floor or the wall."""
        along = rays[..., ::2] @ eye[::2]
        squared = rays[..., 0] ** 2 + rays[..., 2] ** 2 + 1e-9
        wall = (np.sqrt(along**2 + squared * (self.radius**2 - eye[::2] @ eye[::2])) - along) / squared
        return np.minimum(wall, eye[1] / np.maximum(-rays[..., 1], 1e-6))

    def paint(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        x, y, z = np.moveaxis(points, -1, 0)
        wall = y > 1e-3
        place = np.where(wall, [np.arctan2(x, -z) * self.radius, y], [x, z]) * (_TILE / self.tile_metres)
        u, v = np.floor(place).astype(int)
        right, up = (place % 1)[..., None]

        def at(du: int, dv: int) -> np.ndarray:
            return self.tiles.reshape(-1, 3).take((wall * _TILE + (u + du) % _TILE) * _TILE + (v + dv) % _TILE, axis=0)

        return (1 - up) * ((1 - right) * at(0, 0) + right * at(1, 0)) + up * ((1 - right) * at(0, 1) + right * at(1, 1))


def _tile(random: np.random.Generator) -> Float[np.ndarray, "S S 3"]:
    """Patches of colour under blotches of two sizes."""
    tile = np.tile(0.15 + 0.7 * _any_color(random, 0.5), (_TILE, _TILE, 1))
    for _ in range(random.integers(8)):
        top, left = random.integers(_TILE, size=2)
        height, width = random.integers(2, _TILE // 3, 2)
        tile[top : top + height, left : left + width] = _any_color(random, 0.8)
    for sigma in (1, 4):
        blotches = scipy.ndimage.gaussian_filter(random.normal(size=(_TILE, _TILE)), sigma, mode="wrap")
        tile *= 1 + random.uniform(0.03, 0.15) * blotches[..., None] / blotches.std()
    return np.clip(tile, 0, 1)

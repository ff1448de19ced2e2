"""Cameras, in OpenCV's conventions: x right, y down, z forward, and pixel centres at integers."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

NEAR_PLANE = 0.05  # Metres. A point that is nearer, or behind the camera, is projected as if it were this far.

_IDENTITY = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
_ORIGIN = (0.0, 0.0, 0.0)
_NO_DISTORTION = (0.0,) * 5
_UNDISTORTION_STEPS = 20
_UNDISTORTION_TOLERANCE = 1e-7  # In focal lengths.
_MIN_RADIAL_FACTOR = 0.4  # A polynomial lens folds over beyond its image, where no ray would be found.
_ARRAYS = ("matrix", "distortion", "rotation", "translation", "size", "time_offset")


def project(points: Any, focal: Any, center: Any, *, distortion: Any = None, near: float | None = NEAR_PLANE) -> Any:
    """The pixels (..., 2) of points (..., 3) in a camera's axes. It takes NumPy or JAX arrays alike.

    Args:
        focal, center: the focal length and the principal point in pixels. They broadcast against the result.
        distortion: (..., 5), OpenCV's k1, k2, p1, p2 and k3.
        near: the least depth. None projects any depth as it is.
    """
    depth = points[..., 2:] if near is None else points[..., 2:].clip(min=near)
    if distortion is None:
        return focal * points[..., :2] / depth + center
    radial, tangential = _distortion_terms(points[..., :2] / depth, distortion)
    return focal * (points[..., :2] / depth * radial + tangential) + center


def _distortion_terms(ideal: Any, distortion: Any) -> tuple[Any, Any]:
    """The radial factor and the tangential shift, at points of the plane z = 1."""
    x, y = ideal[..., :1], ideal[..., 1:]
    squared = x * x + y * y
    k1, k2, k3 = (distortion[..., index, None] for index in (0, 1, 4))
    skew = distortion[..., 3:1:-1]
    radial = 1 + squared * (k1 + squared * (k2 + squared * k3))
    return radial, 2 * ideal * (skew[..., :1] * x + skew[..., 1:] * y) + squared * skew


class Camera(NamedTuple):
    """One camera's intrinsics and extrinsics. By default a pinhole at the origin, centred on its image.

    Attributes:
        size: the image's width and height.
        focal: the focal length along x, in pixels. Along y it is `aspect` times that.
        principal_point: by default the middle of the image.
        distortion: OpenCV's k1, k2, p1, p2 and k3.
        rotation, translation: camera from world, in metres.

    Example:
        >>> Camera((640, 480), 500.0).project(np.array([1.0, 0.0, 5.0])).tolist()
        [419.5, 239.5]
    """

    size: tuple[int, int]
    focal: float
    principal_point: tuple[float, float] | None = None
    aspect: float = 1.0
    distortion: tuple[float, ...] = _NO_DISTORTION
    rotation: tuple[tuple[float, ...], ...] = _IDENTITY
    translation: tuple[float, ...] = _ORIGIN

    @property
    def center(self) -> Float[np.ndarray, "2"]:
        """The principal point."""
        if self.principal_point is None:
            return (np.array(self.size, np.float32) - 1) / 2
        return np.array(self.principal_point)

    @property
    def matrix(self) -> Float[np.ndarray, "3 3"]:
        """The intrinsic matrix."""
        x, y = self.center
        return np.array([[self.focal, 0, x], [0, self.aspect * self.focal, y], [0, 0, 1]])

    def scaled(self, factor: int) -> "Camera":
        """The same camera with `factor` times as many pixels each way."""
        center = self.principal_point and tuple((factor * (self.center + 0.5) - 0.5).tolist())
        size = (factor * self.size[0], factor * self.size[1])
        return self._replace(size=size, focal=factor * self.focal, principal_point=center)

    def project(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 2"]:
        """The pixels of points in the world."""
        if (self.rotation, self.translation) != (_IDENTITY, _ORIGIN):
            points = points @ np.transpose(self.rotation) + self.translation
        focal = self.focal if self.aspect == 1 else np.diag(self.matrix)[:2]
        distortion = np.array(self.distortion) if any(self.distortion) else None
        return project(points, focal, self.center, distortion=distortion)


@dataclasses.dataclass(frozen=True, eq=False)
class CameraRig:
    """V cameras in one world, each with its clock. What is not known of a camera is NaN.

    Attributes:
        matrix, distortion: the intrinsics.
        rotation, translation: the extrinsics, camera from world.
        size: each image's width and height.
        time_offset: the seconds of each camera's first frame, on the first camera's clock.
        names: the file or folder of each.
    """

    matrix: Float[np.ndarray, "V 3 3"]
    distortion: Float[np.ndarray, "V 5"]
    rotation: Float[np.ndarray, "V 3 3"]
    translation: Float[np.ndarray, "V 3"]
    size: Float[np.ndarray, "V 2"]
    time_offset: Float[np.ndarray, " V"]
    names: tuple[str, ...]

    @classmethod
    def uncalibrated(cls, views: int) -> Self:
        """Synchronised cameras of which nothing else is known."""
        matrix, distortion, rotation, translation, size = (
            np.full((views, *shape), np.nan) for shape in ((3, 3), (5,), (3, 3), (3,), (2,))
        )
        names = tuple(f"cam{view + 1}" for view in range(views))
        return cls(matrix, distortion, rotation, translation, size, np.zeros(views), names)

    @classmethod
    def of_cameras(cls, cameras: list[Camera]) -> Self:
        keys = ("matrix", "distortion", "rotation", "translation", "size")
        arrays: dict[str, Any] = {key: np.array([getattr(camera, key) for camera in cameras], float) for key in keys}
        return dataclasses.replace(cls.uncalibrated(len(cameras)), **arrays)

    @classmethod
    def concatenate(cls, rigs: Sequence[Self]) -> Self:
        arrays = {key: np.concatenate([getattr(rig, key) for rig in rigs]) for key in _ARRAYS}
        return cls(**arrays, names=tuple(name for rig in rigs for name in rig.names))

    def select(self, views: Sequence[int] | np.ndarray) -> Self:
        arrays = {key: getattr(self, key)[list(views)] for key in _ARRAYS}
        return type(self)(**arrays, names=tuple(self.names[view] for view in views))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, view: int) -> Camera:
        """Where the image's size is not known, it is taken as centred on the principal point."""
        (fx, _, x), (_, fy, y), _ = self.matrix[view].tolist()
        width, height = np.where(np.isnan(self.size[view]), np.maximum([2 * x + 1, 2 * y + 1], 1), self.size[view])
        rotation = tuple(map(tuple, self.rotation[view].tolist()))
        distortion = tuple(self.distortion[view].tolist())
        translation = tuple(self.translation[view].tolist())
        return Camera((round(width), round(height)), fx, (x, y), fy / fx, distortion, rotation, translation)

    @property
    def is_calibrated(self) -> Bool[np.ndarray, " V"]:
        return np.isfinite(self.matrix + self.rotation).all(axis=(1, 2))

    @property
    def focal(self) -> Float[np.ndarray, "V 2"]:
        """Along x and y, in pixels."""
        return self.matrix[:, [0, 1], [0, 1]]

    @property
    def center(self) -> Float[np.ndarray, "V 2"]:
        """The principal points."""
        return self.matrix[:, :2, 2]

    @property
    def position(self) -> Float[np.ndarray, "V 3"]:
        """Where each camera is in the world."""
        return -np.einsum("vab,va->vb", self.rotation, self.translation)

    def to_cameras(self, points: Float[np.ndarray, "*batch J 3"]) -> Float[np.ndarray, "*batch V J 3"]:
        """World points in each camera's axes."""
        return points[..., None, :, :] @ self.rotation.mT + self.translation[:, None]

    def project(self, points: Float[np.ndarray, "*batch J 3"]) -> Float[np.ndarray, "*batch V J 2"]:
        """The pixels of world points in each camera."""
        distortion = self.distortion[:, None] if self.distortion.any() else None
        return project(self.to_cameras(points), self.focal[:, None], self.center[:, None], distortion=distortion)

    def rays(self, pixels: Float[np.ndarray, "*batch V J 2"]) -> Float[np.ndarray, "*batch V J 3"]:
        """The unit directions in the world that `project` takes to these pixels."""
        ideal = distorted = (pixels - self.center[:, None]) / self.focal[:, None]
        for _ in range(_UNDISTORTION_STEPS if self.distortion.any() else 0):
            radial, tangential = _distortion_terms(ideal, self.distortion[:, None])
            previous, ideal = ideal, (distorted - tangential) / np.maximum(radial, _MIN_RADIAL_FACTOR)
            if not (np.abs(ideal - previous) > _UNDISTORTION_TOLERANCE).any():
                break
        return unit_rays(ideal) @ self.rotation

    def in_world(self, scale: float, rotation: Float[np.ndarray, "3 3"], shift: Float[np.ndarray, "3"]) -> Self:
        """The same cameras, in a world whose points are scale * rotation @ point + shift."""
        turned = self.rotation @ rotation.T
        return dataclasses.replace(self, rotation=turned, translation=scale * self.translation - turned @ shift)

    def spread_over(self, views: np.ndarray, count: int) -> Self:
        """These cameras as the given `views` among `count`, of which the others are not calibrated."""
        whole = self.uncalibrated(count)
        for key in _ARRAYS:
            getattr(whole, key)[views] = getattr(self, key)
        return whole


def unit_rays(ideal: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 3"]:
    """The directions through points of the plane z = 1."""
    rays = np.concatenate([ideal, np.ones_like(ideal[..., :1])], axis=-1)
    return rays / np.sqrt(np.einsum("...a,...a->...", rays, rays))[..., None]

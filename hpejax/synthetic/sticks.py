"""Videos of stick figures."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image, ImageDraw

from hpejax.skeletons import Skeleton


@dataclasses.dataclass(frozen=True, eq=False)
class StickVideo:
    """Draws its frames when they are read. The seed sets the colours."""

    keypoints: Float[np.ndarray, "T P J 3"]
    skeleton: Skeleton
    size: tuple[int, int]  # Width and height.
    seed: int

    def read(self, numbers: Int[np.ndarray, " T"]) -> UInt8[np.ndarray, "T H W 3"]:
        random = np.random.default_rng(self.seed)
        ground = tuple(random.integers(0, 100, 3).tolist())
        ink = tuple(random.integers(156, 256, 3).tolist())
        frames = [Image.new("RGB", self.size, ground) for _ in numbers]
        for frame, people in zip(frames, self.keypoints[numbers], strict=True):
            for ends in people[:, np.array(self.skeleton.limbs)].reshape(-1, 2, 3):
                if ends[:, 2].all():
                    ImageDraw.Draw(frame).line(ends[:, :2].ravel().tolist(), ink, self.size[1] // 50 + 1)
        return np.array(frames)

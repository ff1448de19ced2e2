"""A decoded video frame as a player shows it: upright, with square pixels, in standard dynamic range."""

import functools
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image, ImageFilter

# Transfer characteristics, as ITU-T H.273 numbers them.
_PQ = 16
_HLG = 18
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408.
_HLG_PEAK_NITS = 1000
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593])
_BT709_FROM_BT2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_KNEE = 0.7  # The share of reference white above which highlights are compressed.
_EXACT_BILINEAR = 0x2 | 0x2000 | 0x40000  # FFmpeg's SWS_BILINEAR, SWS_FULL_CHR_H_INT and SWS_ACCURATE_RND.
_TABLE_SIDE = 52  # Its steps are 5 of the 255 levels.


class Display(NamedTuple):
    """How a video's frames are shown.

    Attributes:
        size: the width and height with square pixels, before any rotation.
        transposed, steps: whether rows and columns change places; then 1 or -1 down and across.
        transfer: the number of its transfer characteristic.
    """

    size: tuple[int, int]
    transposed: bool
    steps: tuple[int, int]
    transfer: int

    @classmethod
    def of(cls, stream: Any, frame: Any) -> Self:
        """From a PyAV stream and one of its frames."""
        side_data = frame.side_data.get("DISPLAYMATRIX")
        matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3) if side_data else np.eye(3)
        transposed = abs(matrix[0, 1]) > abs(matrix[0, 0])
        down, across = (matrix[0, 1], matrix[1, 0]) if transposed else (matrix[1, 1], matrix[0, 0])
        width = max(round(frame.width * (stream.sample_aspect_ratio or 1)), 1)
        steps = (-1 if down < 0 else 1, -1 if across < 0 else 1)
        return cls((width, frame.height), bool(transposed), steps, int(frame.color_trc))

    def show(self, frame: Any) -> UInt8[np.ndarray, "H W 3"]:
        """A PyAV frame in RGB."""
        is_hdr = self.transfer in (_PQ, _HLG)
        # FFmpeg's quick way from 10 bits to 8 is off by two levels, which HDR's steep curve would turn into a tint.
        interpolation = _EXACT_BILINEAR if is_hdr else None
        image = frame.to_ndarray(format="rgb24", width=self.size[0], height=self.size[1], interpolation=interpolation)
        if is_hdr:
            image = np.asarray(Image.fromarray(image).filter(_tone_map(self.transfer)))
        return (image.swapaxes(0, 1) if self.transposed else image)[:: self.steps[0], :: self.steps[1]]


@functools.cache
def _tone_map(transfer: int) -> ImageFilter.Color3DLUT:
    """From BT.2100's signal to sRGB, with reference white near white."""
    levels = np.linspace(0, 1, _TABLE_SIDE)
    signal = np.stack(np.meshgrid(levels, levels, levels, indexing="ij")[::-1], axis=-1)
    nits = _pq_nits(signal) if transfer == _PQ else _hlg_nits(signal)
    light = np.maximum(nits @ _BT709_FROM_BT2020.T / _REFERENCE_WHITE_NITS, 0)
    light = np.where(light < _KNEE, light, 1 - (1 - _KNEE) * np.exp((_KNEE - light) / (1 - _KNEE)))
    srgb = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_TABLE_SIDE, srgb.astype(np.float32))


def _pq_nits(signal: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
    power = signal ** (1 / 78.84375)
    return 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)


def _hlg_nits(signal: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return _HLG_PEAK_NITS * (scene @ _BT2020_LUMINANCE)[..., None] ** 0.2 * scene

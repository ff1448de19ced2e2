"""The pretrained detector as a model: everybody's 2D keypoints in photos and videos. It is not trained here."""

from hpejax.options import DETECTOR, FPS, OVERLAY

PREDICT_OPTIONS = (DETECTOR, FPS, OVERLAY)

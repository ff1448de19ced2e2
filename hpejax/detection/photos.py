"""Everybody in one photo."""

import numpy as np
from jaxtyping import Float, UInt8

from hpejax.detection import search
from hpejax.detection.estimator import Picture


def people_in(networks: search.Networks, photo: UInt8[np.ndarray, "H W 3"]) -> Float[np.ndarray, "P J 3"]:
    """The largest first."""
    picture = Picture.of(photo, padded=True)
    boxes, scores = search.find_boxes(networks, picture)
    boxes = boxes[scores >= search.SURE_BOX]
    found = search.in_boxes(networks.estimator, picture, boxes, range(len(boxes)))
    rows = sorted(found, key=lambda row: -boxes[row].size.prod())
    return np.reshape([found[row].keypoints for row in rows], (-1, len(networks.estimator.skeleton), 3))

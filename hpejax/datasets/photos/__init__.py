"""Labelled photographs: LSP, LSP-extended, FLIC, MPII and COCO keypoints, each in its publisher's layout."""

from hpejax.datasets.photos.reading import read_people

__all__ = ["read_people"]

"""Examples for tasks."""

from hpejax.datasets.clips import ClipReader, is_annotations, read_class_names
from hpejax.datasets.rows import Rows, fingerprint
from hpejax.datasets.synthetic import synthetic_clips, synthetic_people, synthetic_views

__all__ = [
    "ClipReader",
    "Rows",
    "fingerprint",
    "is_annotations",
    "read_class_names",
    "synthetic_clips",
    "synthetic_people",
    "synthetic_views",
]

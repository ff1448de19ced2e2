"""Examples for tasks."""

from hpejax.datasets.clips import ClipReader, is_annotations, read_class_names
from hpejax.datasets.recordings import Framing, open_recording, simulate_recording
from hpejax.datasets.rows import Lazy, Rows, fingerprint, stacked
from hpejax.datasets.synthetic import synthetic_clips, synthetic_people, synthetic_views

__all__ = [
    "ClipReader",
    "Framing",
    "Lazy",
    "Rows",
    "fingerprint",
    "is_annotations",
    "open_recording",
    "read_class_names",
    "simulate_recording",
    "stacked",
    "synthetic_clips",
    "synthetic_people",
    "synthetic_views",
]

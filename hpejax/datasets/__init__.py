"""Examples for tasks."""

from hpejax.datasets.rows import Rows, fingerprint
from hpejax.datasets.synthetic_views import synthetic_people, synthetic_views

__all__ = ["Rows", "fingerprint", "synthetic_people", "synthetic_views"]

"""From detections to tracks, for every method."""

from hpejax.tracking.people import Person, find_people
from hpejax.tracking.tracker import Tracker

__all__ = ["Person", "Tracker", "find_people"]

"""Follows everybody through a stretch of video, about a second long.

People who are apart are followed by their poses alone. The finder, which costs as much as 40 poses, looks at the last
frame only if somebody was lost or the picture has changed around them. Whoever it finds is followed backwards to where
they came in. While people overlap, it looks several times a second, and its boxes keep each pose on its person.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hpejax.detection import search
from hpejax.detection.backdrop import Backdrop, cells_of
from hpejax.detection.detr import Found
from hpejax.detection.estimator import Picture, View
from hpejax.detection.linking import Guides, Known, link
from hpejax.detection.search import MIN_SCORE, Networks
from hpejax.detection.tracks import Sighting
from hpejax.structures import Boxes

_MIN_FPS_FOR_PAIRS = 24  # With fewer, a region that is guessed two frames ahead would lose a quick person.
_MAX_SECONDS_UNSEARCHED = 8  # Somebody may have come in right beside a person who is being followed.
_SECONDS_IN_A_CROWD = 0.3  # From one search to the next.
_MIN_OVERLAP_IN_A_CROWD = 0.5  # A pose that has strayed to a neighbour still overlaps its own box a little.
_SHADOW = 0.08  # So much of a person's size around them changes with them.


class State(NamedTuple):
    """What one stretch leaves to the next.

    Attributes:
        people: those who have a pose in its last frame.
        due: the frame from which the picture is searched even if nothing changes.
    """

    people: Sequence[Sighting] = ()
    known: Known = Known()
    backdrop: Backdrop = Backdrop()
    due: int = 0


def follow(
    networks: Networks, pictures: Mapping[int, Picture], fps: float, state: State
) -> tuple[list[Sighting], State]:
    """The sightings in the pictures with these successive frame numbers, in order of frame."""
    stretch = _Stretch(networks, pictures, fps)
    frames = range(min(pictures), max(pictures) + 1)
    after = None if _is_crowded(Boxes(state.known.corners)) else stretch.follow_apart(frames, state)
    if after is None:
        after = state
        for part in np.array_split(frames, np.clip(round(len(frames) / fps / _SECONDS_IN_A_CROWD), 1, len(frames))):
            after = stretch.follow_in_a_crowd(range(part[0], part[-1] + 1), after)
    return [person for frame in frames for person in stretch.seen[frame].values()], after


class _Stretch:
    """Fills `seen` with each frame's sightings, by track."""

    def __init__(self, networks: Networks, pictures: Mapping[int, Picture], fps: float) -> None:
        self.seen: dict[int, dict[int, Sighting]] = {}
        self._networks = networks
        self._pictures = pictures
        self._fps = fps
        self._found: dict[int, Found] = {}

    def follow_apart(self, frames: range, state: State) -> State | None:
        """None if people turn out to overlap."""
        last = frames[-1]
        self.seen |= {frame: {} for frame in frames}
        self._extend(state.people, frames)
        if any(len(self.seen[frame]) > 1 and _is_crowded(self._outlines(frame)) for frame in frames):
            return None
        people = self.seen[last]
        cells = self._cells(last)
        known = self._known(list(people), self._outlines(last), frames)
        if last < state.due and len(people) == len(state.people) and not state.backdrop.has_changed(cells):
            return State(list(people.values()), known, state.backdrop.uncovered(cells), state.due)
        guides = self._linked(known._replace(velocities=0 * known.velocities), frames)
        if _is_crowded(guides.after):
            return None
        self._extend(self._settle(guides, min_overlap=0), frames[-2::-1])
        return self._after_search(guides, state)

    def follow_in_a_crowd(self, frames: range, state: State) -> State:
        self.seen |= {frame: {} for frame in frames}
        guides = self._linked(state.known, frames)
        self._extend([person for person in state.people if person.track in guides.tracks], frames, guides)
        self._extend(self._settle(guides, _MIN_OVERLAP_IN_A_CROWD), frames[-2::-1], guides)
        return self._after_search(guides, state)

    def _linked(self, known: Known, frames: range) -> Guides:
        picture = self._pictures[frames[-1]]
        if frames[-1] not in self._found:
            self._found[frames[-1]] = search.find_boxes(self._networks, picture)
        return link(known, self._found[frames[-1]], picture.on_host(), frames)

    def _settle(self, guides: Guides, min_overlap: float) -> list[Sighting]:
        """Gives each box in the last frame a pose that fills it, and returns those that had to be found anew."""
        last = guides.frames[-1]
        picture = self._pictures[last]
        people = self.seen[last]
        fitting = {
            track
            for row, track in enumerate(guides.tracks)
            if track in people and search.overlap(people[track].estimate, guides.after[row], picture) > min_overlap
        }
        # The others have strayed at some point, to a neighbour or to whatever their person left behind.
        for track, frame in itertools.product(people.keys() - fitting, guides.frames[len(guides.frames) // 2 :]):
            self.seen[frame].pop(track, None)
        rows = [row for row, track in enumerate(guides.tracks) if track not in fitting]
        found = search.in_boxes(self._networks.estimator, picture, guides.after, rows)
        return self._add([Sighting.first(last, guides.tracks[row], estimate) for row, estimate in found.items()])

    def _extend(self, people: Sequence[Sighting], frames: range, guides: Guides | None = None) -> None:
        """Follows them through the frames in turn, until they are lost or meet somebody who has been seen there."""
        estimator = self._networks.estimator
        while people and frames:
            # A lone person's frames are taken in twos, which keeps more of the device at work.
            now = frames[: 1 + (self._fps >= _MIN_FPS_FOR_PAIRS and len(people) == 1)]
            estimates = estimator(
                self._view(frame, region, person.track, guides)
                for person in people
                for frame, region in zip(now, person.next_regions(len(now)), strict=True)
            )
            for step, frame in enumerate(now):
                pairs = [
                    (person, person.followed_by(frame, estimate))
                    for person, estimate in zip(people, estimates[step :: len(now)], strict=False)
                    if estimate.score >= MIN_SCORE
                ]
                if len(pairs) > 1:  # Where two tracks meet on one person, the one that has jumped less goes on.
                    pairs.sort(key=self._jump)
                people = self._add([moved for _, moved in pairs if self._is_in_box(moved, guides)])
            frames = frames[len(now) :]

    def _jump(self, pair: tuple[Sighting, Sighting]) -> float:
        return float(search.pose_distance(pair[0].keypoints, pair[1].keypoints, self._networks.estimator.skeleton))

    def _add(self, people: Sequence[Sighting]) -> list[Sighting]:
        """Records and returns those who have not been seen in their frame yet."""
        skeleton = self._networks.estimator.skeleton
        added = []
        for person in people:
            present = self.seen[person.frame]
            others = (other.estimate for other in present.values())
            if person.track not in present and not any(search.is_same(person.estimate, x, skeleton) for x in others):
                present[person.track] = person
                added.append(person)
        return added

    def _view(self, frame: int, region: np.ndarray, track: int, guides: Guides | None) -> View:
        if guides is None:
            return View(self._pictures[frame], region)
        return View.among(self._pictures[frame], region, guides.at(frame), guides.tracks.index(track))

    def _is_in_box(self, person: Sighting, guides: Guides | None) -> bool:
        """Or at least in nobody else's, as a new track's box is known in one frame only."""
        if guides is None:
            return True
        boxes = guides.at(person.frame)
        overlaps = [
            search.overlap(person.estimate, box, self._pictures[person.frame]) for box in map(Boxes, boxes.corners)
        ]
        return overlaps[guides.tracks.index(person.track)] > 0 or not any(overlaps)

    def _outlines(self, frame: int) -> Boxes:
        return search.outlines([person.estimate for person in self.seen[frame].values()], self._pictures[frame])

    def _cells(self, frame: int) -> Float[np.ndarray, "h w 3"]:
        return cells_of(self._pictures[frame].on_host(), self._outlines(frame).grown(_SHADOW))

    def _after_search(self, guides: Guides, before: State) -> State:
        """If the search lost somebody, or left a box without a pose, the next stretch is searched too."""
        last = guides.frames[-1]
        people = self.seen[last]
        known = {person.track for person in before.people}
        backdrop = before.backdrop.after_search(self._cells(last), is_anybody_new=bool(people.keys() - known))
        is_settled = len(people) >= max(len(known), len(guides.tracks))
        due = last + round(_MAX_SECONDS_UNSEARCHED * self._fps) * is_settled
        return State(list(people.values()), self._known(guides.tracks, guides.after, guides.frames), backdrop, due)

    def _known(self, tracks: list[int], boxes: Boxes, frames: range) -> Known:
        recent = frames[-1 - round(_SECONDS_IN_A_CROWD * self._fps) :]
        velocities = np.zeros((len(tracks), 2))
        for row, track in enumerate(tracks):
            if len(seen := [frame for frame in recent if track in self.seen[frame]]) > 1:
                ends = [self.seen[frame][track].estimate for frame in (seen[0], seen[-1])]
                first, last = search.outlines(ends, self._pictures[seen[0]]).center
                velocities[row] = (last - first) / (seen[-1] - seen[0])
        return Known.of(tracks, boxes, velocities, self._pictures[frames[-1]].on_host())


def _is_crowded(boxes: Boxes) -> bool:
    return bool(np.triu(boxes.iou(boxes), 1).any())

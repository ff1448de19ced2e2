"""The skeleton type."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, Self

from hpejax.errors import UserError, require, suggestion
from hpejax.skeletons import anatomy

Pair = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Skeleton:
    """Named joints and their relations, as indices into `joints`. Hashable, so it can be static under jit.

    Attributes:
        joints: the names, such as `left_knee`.
        limbs: (parent, child) pairs.
        mirror_pairs: (left, right) pairs. Without any, poses are never flipped.
        root: the joints whose mean is the origin of a pose. Without any, the mean of all joints is.
        handedness: triples of (from, to) vectors a, b, c for which (a x b) . c is typically positive.
    """

    joints: tuple[str, ...]
    limbs: tuple[Pair, ...]
    mirror_pairs: tuple[Pair, ...]
    root: tuple[int, ...]
    handedness: tuple[tuple[Pair, ...], ...]

    def __post_init__(self) -> None:
        repeated = [name for name, count in Counter(self.joints).items() if count > 1]
        require(not repeated, f"joint names must differ, but {', '.join(repeated)} comes more than once.")
        paired = list(chain.from_iterable(self.mirror_pairs))
        indices = {
            "limbs": chain.from_iterable(self.limbs),
            "mirror_pairs": paired,
            "root": self.root,
            "handedness": chain.from_iterable(chain.from_iterable(self.handedness)),
        }
        for key, joints in indices.items():
            for joint in joints:
                require(0 <= joint < len(self), f"there is no joint {joint} among {len(self)} joints, for `{key}`.")
        require(len(set(paired)) == len(paired), "a joint can be in only one of the `mirror_pairs`.")
        require(all(len(cue) == 3 for cue in self.handedness), "a `handedness` cue has three joint pairs.")

    @classmethod
    def from_names(cls, joints: Iterable[str]) -> Self:
        """The skeleton that these names imply.

        Example:
            >>> skeleton = Skeleton.from_names(["LHip", "LKnee", "RHip", "RKnee"])
            >>> skeleton.joints
            ('left_hip', 'left_knee', 'right_hip', 'right_knee')
            >>> skeleton.mirror
            (2, 3, 0, 1)
        """
        return cls.from_json({"joints": list(joints)})

    @classmethod
    def from_json(cls, description: Mapping[str, Any]) -> Self:
        """Reads the attributes by name or index. All but `joints` default to what the names imply."""
        joints = tuple(anatomy.standard_name(name) for name in description["joints"])

        def index(joint: str | int) -> int:
            if isinstance(joint, int):
                return joint
            name = anatomy.standard_name(joint)
            if name not in joints:  # Not `require`: a suggestion is slow to find among a hundred joints.
                raise UserError(f"there is no joint named {joint}. {suggestion(name, joints)}")
            return joints.index(name)

        def pairs(named: Iterable[tuple[str, str]]) -> tuple[Pair, ...]:
            return tuple((index(first), index(second)) for first, second in named)

        sides = anatomy.mirror_pairs(joints)
        if "left_kp" in description:  # As pyskl writes them.
            sides = list(zip(description["left_kp"], description["right_kp"], strict=True))
        root = description.get("root", anatomy.root(joints))
        return cls(
            joints=joints,
            limbs=pairs(description.get("limbs", anatomy.limbs(joints))),
            mirror_pairs=pairs(description.get("mirror_pairs", sides)),
            root=tuple(map(index, [root] if isinstance(root, str | int) else root)),
            handedness=tuple(map(pairs, description.get("handedness", anatomy.knee_cues(joints)))),
        )

    def to_json(self) -> dict[str, Any]:
        """The attributes as plain data, which `from_json` reads."""
        return dataclasses.asdict(self)

    def reordered(self, joints: Sequence[str]) -> Self:
        """The same skeleton, with its joints in this order."""

        def named(indices: Any) -> Any:
            return self.joints[indices] if isinstance(indices, int) else [named(index) for index in indices]

        relations = {key: named(value) for key, value in self.to_json().items() if key != "joints"}
        return self.from_json(relations | {"joints": joints})

    def joined(self, other: "Skeleton") -> "Skeleton":
        """This skeleton, followed by the joints that only the other has."""
        joints = tuple(dict.fromkeys(self.joints + other.joints))
        return self if joints == self.joints else dataclasses.replace(self.from_names(joints), root=self.root)

    def __len__(self) -> int:
        return len(self.joints)

    @property
    def mirror(self) -> tuple[int, ...]:
        """Each joint's twin on the other side, or itself."""
        twins = dict(self.mirror_pairs) | {right: left for left, right in self.mirror_pairs}
        return tuple(twins.get(joint, joint) for joint in range(len(self)))

    @property
    def limb_mirror(self) -> tuple[int, ...] | None:
        """Each limb's twin on the other side, or itself; None if one has no twin."""
        limbs = [set(limb) for limb in self.limbs]
        twins = [{self.mirror[joint] for joint in limb} for limb in limbs]
        return tuple(map(limbs.index, twins)) if all(twin in limbs for twin in twins) else None

    def extremities(self) -> dict[str, list[int]]:
        """The joints of each arm from the elbow on and of each leg from the knee on, under that joint's name."""
        found = {}
        for name in anatomy.EXTREMITIES:
            if name in self.joints:
                members = found[name] = [self.joints.index(name)]
                for joint in members:
                    members += [child for child, parent in enumerate(self.parents()) if parent == joint]
        return found

    def bones(self) -> list[Pair]:
        """The limbs that keep their length: those of the arms and legs. The trunk bends and the shoulders shrug."""
        outer = {joint for limb in self.extremities().values() for joint in limb}
        return [limb for limb in self.limbs if not outer.isdisjoint(limb)]

    def side_swaps(self) -> list[tuple[int, ...]]:
        """The joint orders in which a detector has confused left and right: one for legs, one for arms."""
        limbs = self.extremities()
        groups = [limbs[name] for name in limbs if name.startswith("left_")]
        return [
            tuple(twin if joint in group or twin in group else joint for joint, twin in enumerate(self.mirror))
            for group in groups
        ]

    def parents(self) -> tuple[int, ...]:
        """A tree over the limbs, from the root outwards; -1 at its top. Loose parts hang from the top."""
        top = self.root[0] if self.root else 0
        parents = {top: -1}
        for start in (top, *range(len(self))):
            parents.setdefault(start, top)
            frontier = [start]
            for joint in frontier:
                for limb in self.limbs:
                    if joint in limb and (other := sum(limb) - joint) not in parents:
                        parents[other] = joint
                        frontier.append(other)
        return tuple(parents[joint] for joint in range(len(self)))

    def stand_ins(self, count: int) -> list[int]:
        """Each joint itself if it is among the first so many, or else its nearest ancestor that is."""
        parents = self.parents()

        def nearest(joint: int) -> int:
            return max(joint, 0) if joint < count else nearest(parents[joint])

        return list(map(nearest, range(len(self))))

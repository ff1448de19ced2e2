"""Six actions, each as anatomical angles in degrees over time. An angle that an action omits is 0.

Angles of paired joints have a last axis for (left, right). `height` is the feet's distance from the floor.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

Angles = dict[str, np.ndarray | float]
Seconds = Float[np.ndarray, "T 1"]
Random = np.random.Generator

_OUT_OF_STEP = np.array([0, np.pi])


def _phase(time: Seconds, random: Random, slowest: float, fastest: float) -> Seconds:
    return 2 * np.pi * (time * random.uniform(slowest, fastest) + random.random())


def _pulse(phase: np.ndarray) -> np.ndarray:
    """Rises from 0 to 1 and back once a cycle."""
    return (1 - np.cos(phase)) / 2


def walk(time: Seconds, random: Random) -> Angles:
    phase = _phase(time, random, 0.7, 1.1) + _OUT_OF_STEP
    stride = random.uniform(0.7, 1.2)
    return {
        "hip_flexion": 8 + 24 * stride * np.sin(phase),
        "knee": 6 + 55 * stride * np.maximum(np.cos(phase + 0.35), 0) ** 2,
        "shoulder_flexion": -random.uniform(8, 30) * np.sin(phase),
        "elbow": random.uniform(15, 40) - 10 * np.sin(phase),
        "trunk_twist": 6 * np.sin(phase[:, :1]),
        "yaw": random.normal(0, 25) * time,
    }


def run(time: Seconds, random: Random) -> Angles:
    phase = _phase(time, random, 1.2, 1.6) + _OUT_OF_STEP
    stride = random.uniform(0.8, 1.2)
    return {
        "hip_flexion": 22 + 36 * stride * np.sin(phase),
        "knee": 22 + 80 * stride * np.maximum(np.cos(phase + 0.3), 0) ** 1.5,
        "shoulder_flexion": -8 - 38 * stride * np.sin(phase),
        "elbow": random.uniform(70, 100) - 15 * np.sin(phase),
        "trunk_twist": 12 * np.sin(phase[:, :1]),
        "lean": random.uniform(4, 14),
        "height": 0.06 * np.sin(phase[:, :1]) ** 4,
        "yaw": random.normal(0, 25) * time,
    }


def _crouch(depth: np.ndarray) -> Angles:
    # The ankle makes up the difference, which keeps the sole flat.
    return {"lean": 28 * depth, "hip_flexion": 115 * depth, "knee": 120 * depth, "ankle": 33 * depth}


def squat(time: Seconds, random: Random) -> Angles:
    depth = random.uniform(0.6, 1.05) * _pulse(_phase(time, random, 0.3, 0.6))
    return _crouch(depth) | {
        "hip_abduction": random.uniform(3, 12) + random.uniform(0, 15) * depth,
        "trunk_flexion": random.uniform(0, 25) * depth,
        "shoulder_flexion": random.uniform(30, 130) * depth,
        "elbow": random.uniform(5, 110),
    }


def jump(time: Seconds, random: Random) -> Angles:
    wave = np.sin(_phase(time, random, 0.7, 1.0))
    flight = np.maximum(1.5 * wave - 0.5, 0)
    depth = np.maximum(0.25 - 0.75 * wave, 0)
    star = random.random() < 0.5
    return _crouch(random.uniform(0.4, 0.8) * depth) | {
        "height": random.uniform(0.15, 0.4) * flight,
        "hip_abduction": 4 + 25 * star * flight,
        "shoulder_abduction" if star else "shoulder_flexion": random.uniform(90, 160) * _pulse(np.pi * (wave + 1) / 2),
        "elbow": random.uniform(10, 50),
    }


def reach(time: Seconds, random: Random) -> Angles:
    phase = _phase(time, random, 0.3, 0.6)
    out = _pulse(phase + random.choice([0, 1]) * _OUT_OF_STEP) * random.permutation([1, random.random()])
    stoop = random.choice([0, 1]) * random.random() * _pulse(phase)
    return {
        "shoulder_flexion": random.uniform(20, 160, 2) * out,
        "shoulder_abduction": random.uniform(0, 80, 2) * out,
        "shoulder_rotation": random.uniform(-40, 50, 2),
        "elbow": 10 + random.uniform(20, 120, 2) * (1 - out),
        "trunk_twist": random.uniform(-35, 35) * _pulse(phase),
        "trunk_side": random.uniform(-20, 20) * _pulse(phase),
        "trunk_flexion": 40 * stoop,
        "lean": 40 * stoop,
        "hip_flexion": 55 * stoop,
        "knee": 5 + 25 * stoop,
    }


def kick(time: Seconds, random: Random) -> Angles:
    lift = _pulse(_phase(time, random, 0.5, 0.9)) ** 2
    leg = random.permutation([1, 0])
    sideways = random.choice([0, 1]) * random.random()
    return {
        "hip_flexion": 6 + random.uniform(60, 110) * (1 - 0.5 * sideways) * lift * leg,
        "hip_abduction": 4 + 50 * sideways * lift * leg,
        "knee": 12 + 360 * lift * (1 - lift) * leg,
        "trunk_flexion": -12 * lift,
        "shoulder_flexion": random.uniform(0, 50, 2) + 30 * lift * (1 - 2 * leg),
        "shoulder_abduction": random.uniform(5, 50) * lift,
        "elbow": random.uniform(40, 125, 2),
    }


ACTIONS: dict[str, Callable[[Seconds, Random], Angles]] = {
    action.__name__: action for action in (walk, run, squat, reach, jump, kick)
}

"""Random adults, as mixtures of MakeHuman's targets."""

import itertools

import numpy as np

from scripts.bake_open_body.assets import Assets, Mesh

_ANCESTRIES = ("african", "asian", "caucasian")
_MEASURES = (
    *("legs/measure-upperleg-height", "legs/measure-lowerleg-height"),
    *("arms/measure-upperarm-length", "arms/measure-lowerarm-length"),
    *("torso/measure-shoulder-dist", "torso/measure-waist-circ", "torso/measure-hips-circ"),
    *("torso/measure-napetowaist-dist", "torso/measure-bust-circ", "stomach/stomach-pregnant"),
)


def draw_adult(assets: Assets, random: np.random.Generator) -> Mesh:
    male = random.beta(0.5, 0.5)
    old = random.beta(1, 2.5)
    muscles = _levels("muscle", random.beta(2, 2))
    weights = _levels("weight", random.beta(1.5, 1.5))
    height = np.clip(random.normal(0.04, 0.1), -1, 1)
    ancestries = dict(zip(_ANCESTRIES, random.dirichlet([2, 2, 2]), strict=True))
    kinds = _combined({"female": 1 - male, "male": male}, {"young": 1 - old, "old": old})

    mix = {f"macrodetails/{name}": share for name, share in _combined(ancestries, kinds).items()}
    for build, share in _combined(kinds, _combined(muscles, weights)).items():
        mix[f"macrodetails/universal-{build}"] = share
        mix[f"macrodetails/height/{build}-{'max' if height > 0 else 'min'}height"] = share * abs(height)
    for measure in _MEASURES:
        change = np.clip(random.normal(0, 0.25), -1, 1)
        mix[f"{measure}-{'incr' if change > 0 else 'decr'}"] = abs(change)
    return assets.base + sum(share * assets.target(name) for name, share in mix.items() if share > 0)


def _levels(trait: str, amount: float) -> dict[str, float]:
    shares = {"min": max(0, 1 - 2 * amount), "average": 1 - abs(2 * amount - 1), "max": max(0, 2 * amount - 1)}
    return {level + trait: share for level, share in shares.items()}


def _combined(first: dict[str, float], second: dict[str, float]) -> dict[str, float]:
    return {f"{a}-{b}": first[a] * second[b] for a, b in itertools.product(first, second)}

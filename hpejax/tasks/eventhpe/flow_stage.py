"""FlowNet learns without labels: its flow must carry one grey frame onto the next."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Num, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax import losses, ops
from hpejax.datasets import Lazy, stacked
from hpejax.ops.randomness import uniforms
from hpejax.protocols import Loss
from hpejax.tasks.eventhpe.examples import Pair
from hpejax.tasks.eventhpe.networks import Networks

_RIVALS = 3
_ANYWHERE = 0.1  # The share of crops that may show no motion at all.
_GLANCED_SIDE = 100


@dataclasses.dataclass(frozen=True)
class Crops:
    """Squares round a random event, mirrored, turned and reversed at random. A `side` of 0 keeps pairs whole."""

    pairs: Lazy[Pair]
    side: int
    polarity: bool

    def __len__(self) -> int:
        return len(self.pairs)

    def batch(self, rows: Int[np.ndarray, " B"], seeds: Int[np.ndarray, " B"]) -> Pair:
        if not self.side:
            return self.pairs.stacked(rows)
        return stacked([*map(self._crop, rows.tolist(), map(np.random.default_rng, seeds))])

    def _crop(self, row: int, random: np.random.Generator) -> Pair:
        # Fast motion is rare, and is where most of the error lies. So a busier pair may take this one's place.
        rivals = map(self.pairs.fetch, [row, *random.integers(len(self), size=_RIVALS).tolist()])
        glanced = ((pair, *_glance(pair.events)) for pair in rivals)
        pair, fired, stride = max(glanced, key=lambda rival: np.count_nonzero(rival[1]) * random.random())
        sides = np.array(pair.events.shape[:2])
        side, places = min(self.side, *sides), np.flatnonzero(fired)
        place = random.choice(places if len(places) and random.random() > _ANYWHERE else fired.size)
        middle = stride * np.array(np.unravel_index(place, fired.shape)[:2])
        top, left = np.clip(middle + random.integers(-3 * side // 4, -side // 4, 2), 0, sides - side)
        down, across, time = random.choice([1, -1], 3).tolist()
        turns = int(random.integers(2))
        events, grey = (
            np.rot90(image[top : top + side, left : left + side][::down, ::across, ::time], turns) for image in pair[:2]
        )
        return Pair(events * time if self.polarity else events, grey)


def _glance(events: Num[np.ndarray, "H W M"]) -> tuple[Bool[np.ndarray, "h w M"], int]:
    """Where something fired, at every so many pixels. Reading all of a large frame would outlast the training step."""
    stride = -(-max(events.shape[:2]) // _GLANCED_SIDE)
    return events[::stride, ::stride] != 0, stride


def flow_loss(networks: Networks, config: ConfigDict, variables: PyTree, pairs: Pair, key: PRNGKeyArray) -> Loss:
    events, grey = networks.squashed(pairs.events), pairs.grey.astype(jnp.float32)
    if config.augment.rotation or config.augment.zoom or config.augment.shift:
        moved = _moved(key, jnp.concatenate([events, grey], axis=-1), config.augment)
        events, grey = moved[..., :-2], moved[..., -2:]
    scales, collections = networks.flow.apply(variables["flow"], events, train=True, mutable=["batch_stats"])
    photometric, smoothness, weights = [], [], config.loss
    heeded = jnp.where(jnp.any(events != 0, axis=-1), 1, weights.quiet_pixels)
    finest = networks.at_full_size(scales[-1], events)
    for flow in [*scales[:-1], finest]:
        earlier, later = jnp.split(jax.image.resize(grey, flow.shape, "linear"), 2, axis=-1)
        errors = losses.photometric(flow, earlier, later, epsilon=weights.grey_epsilon)
        photometric.append(jnp.mean(errors * jax.image.resize(heeded, errors.shape, "linear")))
        smoothness.append(weights.smoothness * losses.smoothness(flow, epsilon=weights.flow_epsilon).mean())
    terms = {"photometric": jnp.stack(photometric).mean(), "smoothness": jnp.stack(smoothness).mean()}
    if weights.stillness:  # Nothing else tells the flow of a blank wall.
        terms["stillness"] = weights.stillness * jnp.mean(jnp.abs(finest) * (1 - heeded[..., None]))
    return Loss.of(terms)._replace(collections=collections)


def _moved(key: PRNGKeyArray, images: Float[Array, "B H W C"], augment: ConfigDict) -> Float[Array, "B H W C"]:
    batch, height, width, _ = images.shape
    turn, zoom, shift = (2 * share - 1 for share in uniforms(key, (batch,), (1,), (1,), (1, 2)))
    sides = np.array([width, height])
    x, y = (np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).reshape(-1, 2) - (sides - 1) / 2).T
    cos, sin = ((1 + augment.zoom * zoom) * part(np.radians(augment.rotation) * turn) for part in (jnp.cos, jnp.sin))
    points = jnp.stack([cos * x - sin * y, sin * x + cos * y], axis=-1) + (sides - 1) / 2
    return ops.sample(images, points + augment.shift * shift * sides / 2).reshape(images.shape)

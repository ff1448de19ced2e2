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
from hpejax.tasks.eventhpe.examples import FramePair
from hpejax.tasks.eventhpe.networks import EventNetworks

_EXTRA_CANDIDATES = 3  # The random pairs that compete with each example for being the busiest.
_UNIFORM_CROP_SHARE = 0.1  # The share of crops that may show no motion at all.
_SUBSAMPLED_SIDE = 100


@dataclasses.dataclass(frozen=True)
class FlowCrops:
    """Squares around a random event, mirrored, rotated and reversed at random. A `side` of 0 keeps pairs whole."""

    pairs: Lazy[FramePair]
    side: int
    polarity: bool

    def __len__(self) -> int:
        return len(self.pairs)

    def batch(self, rows: Int[np.ndarray, " B"], seeds: Int[np.ndarray, " B"]) -> FramePair:
        if not self.side:
            return self.pairs.stacked(rows)
        return stacked([*map(self._crop, rows.tolist(), map(np.random.default_rng, seeds))])

    def _crop(self, row: int, random: np.random.Generator) -> FramePair:
        # Fast motion is rare, and is where most of the error lies. So a busier pair may take this one's place.
        candidates = map(self.pairs.fetch, [row, *random.integers(len(self), size=_EXTRA_CANDIDATES).tolist()])
        subsampled = ((pair, *_fired(pair.events)) for pair in candidates)
        pair, fired, stride = max(subsampled, key=lambda candidate: np.count_nonzero(candidate[1]) * random.random())
        sides = np.array(pair.events.shape[:2])
        side = min(self.side, *sides)
        places = np.flatnonzero(fired)
        place = random.choice(places if len(places) and random.random() > _UNIFORM_CROP_SHARE else fired.size)
        middle = stride * np.array(np.unravel_index(place, fired.shape)[:2])
        top, left = np.clip(middle + random.integers(-3 * side // 4, -side // 4, 2), 0, sides - side)
        down, across, time = random.choice([1, -1], 3).tolist()
        quarter_rotations = int(random.integers(2))
        events, grey = (
            np.rot90(image[top : top + side, left : left + side][::down, ::across, ::time], quarter_rotations)
            for image in pair[:2]
        )
        return FramePair(events * time if self.polarity else events, grey)


def _fired(events: Num[np.ndarray, "H W M"]) -> tuple[Bool[np.ndarray, "h w M"], int]:
    """Where something fired, at every so many pixels. Reading all of a large frame would outlast the training step."""
    stride = -(-max(events.shape[:2]) // _SUBSAMPLED_SIDE)
    return events[::stride, ::stride] != 0, stride


def flow_loss(
    networks: EventNetworks, config: ConfigDict, variables: PyTree, pairs: FramePair, key: PRNGKeyArray
) -> Loss:
    """The photometric and smoothness terms over all scales, and a penalty on flow where nothing fired."""
    events = networks.squashed(pairs.events)
    grey = pairs.grey.astype(jnp.float32)
    if config.augment.rotation or config.augment.zoom or config.augment.shift:
        moved = _random_similarity(key, jnp.concatenate([events, grey], axis=-1), config.augment)
        events = moved[..., :-2]
        grey = moved[..., -2:]
    scales, collections = networks.flow.apply(variables["flow"], events, train=True, mutable=["batch_stats"])
    photometric = []
    smoothness = []
    weights = config.loss
    pixel_weights = jnp.where(jnp.any(events != 0, axis=-1), 1, weights.quiet_pixels)
    finest = networks.at_full_size(scales[-1], events)
    for flow in [*scales[:-1], finest]:
        earlier, later = jnp.split(jax.image.resize(grey, flow.shape, "linear"), 2, axis=-1)
        errors = losses.photometric(flow, earlier, later, epsilon=weights.grey_epsilon)
        photometric.append(jnp.mean(errors * jax.image.resize(pixel_weights, errors.shape, "linear")))
        smoothness.append(weights.smoothness * losses.smoothness(flow, epsilon=weights.flow_epsilon).mean())
    terms = {"photometric": jnp.stack(photometric).mean(), "smoothness": jnp.stack(smoothness).mean()}
    if weights.stillness:  # Nothing else tells the flow of a blank wall.
        terms["stillness"] = weights.stillness * jnp.mean(jnp.abs(finest) * (1 - pixel_weights[..., None]))
    return Loss.of(terms)._replace(collections=collections)


def _random_similarity(
    key: PRNGKeyArray, images: Float[Array, "B H W C"], augment: ConfigDict
) -> Float[Array, "B H W C"]:
    batch, height, width, _ = images.shape
    angle, zoom, shift = (2 * share - 1 for share in uniforms(key, (batch,), (1,), (1,), (1, 2)))
    sides = np.array([width, height])
    x, y = (np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).reshape(-1, 2) - (sides - 1) / 2).T
    cos, sin = ((1 + augment.zoom * zoom) * part(np.radians(augment.rotation) * angle) for part in (jnp.cos, jnp.sin))
    points = jnp.stack([cos * x - sin * y, sin * x + cos * y], axis=-1) + (sides - 1) / 2
    return ops.sample(images, points + augment.shift * shift * sides / 2).reshape(images.shape)

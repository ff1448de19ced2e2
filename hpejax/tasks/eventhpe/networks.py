"""The networks of a stored EventHPE model, and the pure functions that run them."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num, PRNGKeyArray, PyTree

from hpejax import body as bodies
from hpejax import geometry
from hpejax.models import FlowNet, ResNet, ShapeNet
from hpejax.models.initializing import initial_variables
from hpejax.models.shapenet import Configuration, Subject
from hpejax.runtime.devices import dtype_of
from hpejax.skeletons.body_trees import SMPL
from hpejax.tasks.eventhpe.examples import EventClip
from hpejax.tasks.eventhpe.spec import EventHPESpec


class StartState(NamedTuple):
    """The body before the first step, and the camera in the pixels of the event frames."""

    pose: Float[Any, "*batch 24 3"]
    translation: Float[Any, "*batch 3"]
    shape: Float[Any, "*batch S"]
    focal: Float[Any, "*batch"]
    center: Float[Any, "*batch 2"]

    @classmethod
    def of(cls, clips: EventClip) -> Self:
        """The clips' estimated start, or else their ground truth."""
        pose, shape, translation = clips.estimate or (clips.pose[:, 0], clips.shape, clips.translation[:, 0])
        return cls(pose, translation, shape, clips.focal, clips.center)


@dataclasses.dataclass(frozen=True)
class EventNetworks:
    """The two modules, and what their inputs are. It holds no variables, and can be a static argument."""

    flow: FlowNet
    shape: ShapeNet
    sees_flow: bool
    shrink: int
    bins: int
    polarity: bool

    @classmethod
    def from_spec(cls, spec: EventHPESpec) -> Self:
        dtype = dtype_of(spec.model.dtype)
        backbone = ResNet(spec.shape.blocks, spec.shape.bottleneck, spec.shape.width, dtype)
        return cls(
            flow=FlowNet(spec.flow.width, spec.flow.decoders, spec.flow.reach, dtype),
            shape=ShapeNet(backbone, SMPL.parents, spec.shape.hidden, spec.shape.joint_features),
            sees_flow=spec.shape.sees_flow,
            shrink=spec.shape.shrink,
            bins=spec.events.bins,
            polarity=spec.events.polarity,
        )

    def init(self, name: str, key: PRNGKeyArray) -> PyTree:
        """Fresh variables for the network named "flow" or "shape"."""

        def array(*shape: int) -> Array:
            return jax.device_put(np.ones((1, *shape), np.float32))

        if name == "flow":
            return initial_variables(self.flow, key, (1, 16, 16, self.bins))
        start = Configuration(array(24, 3, 3), array(3))
        subject = Subject(array(24, 3), array(), array(2))
        inputs = array(1, 16, 16, self.bins), array(1, 16, 16, 2) if self.sees_flow else None, start, subject
        return jax.jit(self.shape.init)(key, *inputs)

    def squashed(self, events: Num[Array, "*batch M"]) -> Float[Array, "*batch M"]:
        """A strong edge fires dozens of events and a faint one a single one, yet both tell of the same motion."""
        events = jnp.asarray(events, jnp.float32)
        return 3 * events / (2 + jnp.abs(events)) if self.polarity else events

    def flows(self, variables: PyTree, events: Num[Array, "*batch H W M"]) -> Float[Array, "*batch H W 2"]:
        """The flow over each frame of events, in its pixels."""
        frames = self.squashed(events).reshape(-1, *events.shape[-3:])
        scales: Any = self.flow.apply(variables["flow"], frames)
        return self.at_full_size(scales[-1], frames).reshape(*events.shape[:-1], 2)

    def at_full_size(self, finest: Float[Array, "B h w 2"], events: Num[Array, "B H W M"]) -> Float[Array, "B H W 2"]:
        """FlowNet's finest flow at the size of the events, and in their pixels."""
        factor = 16 >> self.flow.decoders
        batch, height, width, _ = finest.shape
        larger = factor * jax.image.resize(finest, (batch, factor * height, factor * width, 2), "linear")
        return larger[:, : events.shape[1], : events.shape[2]]

    def shrunk(self, events: Num[Array, "B T H W M"], flow: Float[Array, "B T H W 2"]) -> Float[Array, "B T h w M+2"]:
        """What ShapeNet looks at: events, then flow, averaged over cells of `shrink` pixels and measured in them."""
        frames = jnp.concatenate([self.squashed(events), flow / self.shrink], axis=-1)
        size = self.shrink
        height, width = (side // size * size for side in frames.shape[2:4])
        parts = [frames[:, :, y:height:size, x:width:size] for y in range(size) for x in range(size)]
        return sum(parts[1:], parts[0]) / size**2

    def subject(self, body: bodies.Body, start: StartState) -> Subject:
        """The joints at rest, with the intrinsics of the `shrunk` frames."""
        basis = body.joints.shape_basis[: start.shape.shape[-1]]
        rest = body.joints.template.T + jnp.einsum("bs,scj->bjc", start.shape, basis, precision="highest")
        return Subject(rest, start.focal / self.shrink, (start.center + 0.5) / self.shrink - 0.5)

    def track(
        self,
        variables: PyTree,
        body: bodies.Body,
        frames: Float[Array, "B T h w M+2"],
        start: StartState,
        **options: Any,
    ) -> Any:
        """ShapeNet's `Configuration` after each step of `shrunk` frames. `options` go to its `apply`."""
        first = Configuration(geometry.rodrigues(start.pose), jnp.asarray(start.translation))
        inputs = frames[..., :-2], frames[..., -2:] if self.sees_flow else None
        return self.shape.apply(variables["shape"], *inputs, first, self.subject(body, start), **options)

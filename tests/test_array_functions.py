"""What holds for every public array function."""

import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import chex
import jax
import numpy as np
import optax
import pytest
from jax.sharding import NamedSharding, PartitionSpec
from scipy.spatial.transform import Rotation

from hpejax import body, geometry, losses, metrics, ops, skeletons

BATCH = (2, 3)
RANDOM = np.random.default_rng(0)
REFERENCE = Path(__file__).parent.parent / "docs/reference.md"


def normal(*shape):
    return RANDOM.normal(size=BATCH + shape).astype(np.float32)


def positive(*shape):
    return RANDOM.uniform(0.2, 1, BATCH + shape).astype(np.float32)


def random_rotations(*shape):
    return Rotation.from_quat(normal(*shape, 4).reshape(-1, 4)).as_matrix().reshape(*BATCH, *shape, 3, 3).astype("f")


def examples():
    """For each function, its batched arguments and its other ones."""
    smpl, smplx = (body.load(name).select_vertices(range(20)) for name in ("open_smpl_lowpoly", "open_smplx_lowpoly"))
    pair = {"predicted": normal(5, 3), "target": normal(5, 3), "weights": positive(5)}
    clouds = {"source": normal(5, 3), "target": normal(5, 3), "weights": positive(5)}
    seen = {"keypoints": normal(5, 2), "confidence": positive(5)}
    views = {
        "poses": normal(4, 5, 3),
        "rotations": random_rotations(4),
        "keypoints": normal(4, 5, 2),
        "confidence": positive(4, 5),
    }
    intrinsics = {"focal": 5 * positive(), "center": normal(2)}
    shaped = {"shape": normal(10), "translation": normal(3)}
    posed = {"pose": normal(24, 3) / 3} | shaped
    limbs = skeletons.Skeleton.from_names(smpl.joint_names[:6])
    joints = np.asarray(body.forward_joints(smpl, **posed))[..., :6, :] + np.float32([0, 0, 6])
    fitting = {"body": smpl, "skeleton": limbs, "iterations": 1}
    box = positive(4) + np.float32([0, 0, 3, 2])
    return {
        geometry.rodrigues: ({"axis_angle": normal(3)}, {}),
        geometry.quaternion_from_axis_angle: ({"axis_angle": normal(3)}, {}),
        geometry.axis_angle_from_rotation: ({"rotation": random_rotations()}, {}),
        geometry.quaternion_from_rotation: ({"rotation": random_rotations()}, {}),
        geometry.rotation_to_6d: ({"rotation": random_rotations()}, {}),
        geometry.axis_angle_from_quaternion: ({"quaternion": normal(4)}, {}),
        geometry.rotation_from_quaternion: ({"quaternion": normal(4)}, {}),
        geometry.rotation_from_6d: ({"columns": normal(6)}, {}),
        geometry.nearest_rotation: ({"matrix": random_rotations() + normal(3, 3) / 5}, {}),
        geometry.rotate: ({"rotation": random_rotations(), "points": normal(5, 3)}, {}),
        geometry.look_at: ({"eye": normal(3), "target": normal(3)}, {}),
        geometry.project_pinhole: ({"points": 1 + positive(5, 3)} | intrinsics, {}),
        geometry.unproject_pinhole: ({"pixels": normal(5, 2), "depth": positive(5)} | intrinsics, {}),
        geometry.project_weak_perspective: ({"points": normal(5, 3), "scale": positive(), "shift": normal(2)}, {}),
        geometry.fit_similarity: (clouds, {}),
        geometry.align_similarity: (clouds, {}),
        geometry.align_scale: (clouds, {}),
        geometry.forward_kinematics: (
            {"rotations": random_rotations(4), "rest_joints": normal(4, 3)},
            {"parents": (-1, 0, 1, 0)},
        ),
        ops.center_points: ({"points": normal(5, 3), "confidence": positive(5)}, {"root": (1,)}),
        ops.normalize_keypoints: (seen, {}),
        ops.has_pose: (seen, {}),
        ops.flip_points: ({"points": normal(3, 2)}, {"mirror": (0, 2, 1)}),
        ops.unit_radius: ({"points": normal(5, 3)}, {}),
        ops.sample: ({"image": normal(4, 5, 2), "points": 4 * positive(6, 2)}, {}),
        ops.warp: ({"image": normal(4, 5, 1), "flow": normal(4, 5, 2)}, {}),
        ops.joint_heatmaps: ({"keypoints": 4 * positive(2, 3, 3)}, {"size": (4, 5)}),
        ops.limb_heatmaps: ({"keypoints": 4 * positive(2, 3, 3)}, {"size": (4, 5), "limbs": ((0, 1), (1, 2))}),
        ops.subject_box: ({"keypoints": 50 * positive(4, 3), "image_size": 50 * positive(2)}, {}),
        ops.crop_keypoints: ({"keypoints": positive(5, 3), "box": box}, {"size": (4, 5)}),
        ops.crop_image: ({"image": normal(4, 5, 2), "box": box}, {"size": (2, 3)}),
        ops.to_box: ({"points": normal(3, 2), "box": 1 + positive(5)}, {}),
        ops.from_box: ({"points": normal(3, 2), "box": normal(5)}, {}),
        ops.crop_boxes: ({"image": normal(4, 5, 2), "boxes": 1 + positive(2, 5)}, {"size": (2, 3)}),
        ops.event_frames: (
            {"t": (9 * positive(6)).astype(int), "x": (5 * positive(6)).astype(int), "y": (4 * positive(6)).astype(int)}
            | {"weights": normal(6), "edges": np.tile([0, 4, 8], (*BATCH, 1))},
            {"size": (4, 5)},
        ),
        losses.joint_distance: (pair, {}),
        losses.joint_squared_distance: (pair, {}),
        losses.joint_l1: (pair, {}),
        losses.residual_log_likelihood: (
            {"errors": normal(5, 2), "scale": positive(5, 2), "log_density": normal(5)},
            {},
        ),
        losses.bone_length_error: ({"poses": normal(3, 3), "lengths": positive(2)}, {"limbs": ((0, 1), (1, 2))}),
        losses.reprojection: ({"poses": normal(5, 3)} | seen, {}),
        losses.view_mixed_reprojection: (views, {}),
        losses.camera_mixed_reprojection: (views | {"other_rotations": random_rotations(4)}, {}),
        losses.so3_geodesic: ({"predicted": random_rotations(), "target": random_rotations()}, {}),
        losses.so3_geodesic_squared: ({"predicted": random_rotations(), "target": random_rotations()}, {}),
        losses.charbonnier: ({"x": normal(4)}, {"epsilon": 0.1}),
        losses.photometric: ({"flow": normal(4, 5, 2), "earlier": normal(4, 5, 3), "later": normal(4, 5, 3)}, {}),
        losses.smoothness: ({"flow": normal(4, 5, 2)}, {}),
        losses.flow_coherence: (
            {"flow": 9 * normal(4, 5, 2), "points": 3 * positive(6, 2), "motion": normal(6, 2)},
            {},
        ),
        losses.bipartite_match: ({"cost": normal(5, 4), "present": normal(4) > -0.5}, {}),
        metrics.joint_errors: ({"predicted": normal(5, 3), "target": normal(5, 3)}, {"align": "similarity"}),
        metrics.pcp: ({"predicted": normal(3, 2) / 9, "target": normal(3, 2)}, {"limbs": ((0, 1), (1, 2))}),
        metrics.detected_joints: (
            {"predicted": normal(3, 2), "target": normal(3, 2), "size": positive()},
            {"threshold": 3.0},
        ),
        metrics.mpjpe: ({"errors": positive(5)}, {}),
        metrics.pck: ({"errors": positive(5)}, {"threshold": 0.5}),
        metrics.cps: ({"errors": positive(5)}, {"limit": 2.0}),
        metrics.correct_pose_curve: ({"errors": positive(5)}, {"thresholds": np.float32([0.8, 0.9])}),
        body.forward: (posed, {"body": smpl}),
        body.forward_joints: (posed, {"body": smpl}),
        body.forward_rotations: (
            {"rotations": random_rotations(55), "expression": normal(4)} | shaped,
            {"body": smplx},
        ),
        body.hand_pose: ({"coefficients": normal(2, 6)}, {"body": smplx}),
        body.joint_angles: ({"pose": posed["pose"]}, {"body": smpl}),
        body.fit_3d: ({"joints": joints}, fitting),
        body.fit_2d: ({"keypoints": joints[..., :2], "shape": normal(2)} | intrinsics, fitting),
    }


EXAMPLES = examples()
PUBLIC = {
    f"{package.__name__.removeprefix('hpejax.')}.{name}": getattr(package, name)
    for package in (geometry, ops, losses, metrics, body)
    for name in package.__all__
    if hasattr(getattr(package, name), "lower")
}


@dataclasses.dataclass
class Case:
    name: str
    function: object
    arrays: dict
    options: dict

    def __call__(self, arrays):
        return self.function(**arrays, **self.options)


@pytest.fixture(params=PUBLIC)
def case(request):
    return Case(request.param, PUBLIC[request.param], *EXAMPLES[PUBLIC[request.param]])


def assert_alike(found, expected):
    chex.assert_trees_all_equal_shapes(found, expected)
    chex.assert_trees_all_close(found, expected, rtol=1e-3, atol=1e-3)


def test_leading_axes_are_what_vmap_pmap_and_shard_map_give(case):
    expected = case(case.arrays)
    mesh, rows = jax.make_mesh((1,), ("rows",)), PartitionSpec("rows")
    one_at_a_time = jax.vmap(jax.vmap(case))
    sharded = jax.jit(jax.shard_map(lambda arrays: one_at_a_time(arrays), mesh=mesh, in_specs=rows, out_specs=rows))
    assert_alike(sharded(jax.device_put(case.arrays, NamedSharding(mesh, rows))), expected)
    mapped = jax.pmap(lambda arrays: case(arrays))(jax.tree.map(lambda array: array[None], case.arrays))
    assert_alike(jax.tree.map(lambda array: array[0], mapped), expected)


def test_a_wrong_shape_is_refused_by_name(case):
    for name in case.arrays:
        annotation = str(inspect.signature(case.function).parameters[name].annotation)
        if re.search(r"'\*#?\w+'", annotation) and len(case.arrays) == 1:
            continue  # Elementwise, so any shape is right.
        wrong = np.ones((7, 7) if len(case.arrays) > 1 else (), case.arrays[name].dtype)
        with pytest.raises(ValueError, match=f"`{name}`"):
            case(case.arrays | {name: wrong})


def test_float32_gradients_match_finite_differences_in_float64(case, random):
    if "fit_" in case.name and "body" in case.options:
        pytest.skip("an iterative solver")
    inputs = {name: array for name, array in case.arrays.items() if array.dtype.kind == "f"}
    direction = {name: random.normal(size=array.shape) for name, array in inputs.items()}

    def summary(inputs):
        leaves = [leaf.ravel() for leaf in jax.tree.leaves(case(case.arrays | inputs))]
        return sum(leaf @ np.sin(np.arange(1, len(leaf) + 1)) for leaf in leaves)

    gradient = jax.jit(jax.grad(summary))(inputs)
    with jax.enable_x64():
        after, before = (
            float(summary({name: array + step * direction[name] for name, array in inputs.items()}))
            for step in (1e-6, -1e-6)
        )
    derivative = sum(np.sum(np.asarray(gradient[name]) * direction[name]) for name in inputs)
    assert derivative == pytest.approx((after - before) / 2e-6, rel=2e-3, abs=1e-3)


def float_inputs(case):
    return {name: array for name, array in case.arrays.items() if array.dtype.kind == "f"}


def float_results(case, inputs):
    return [leaf for leaf in jax.tree.leaves(case(case.arrays | inputs)) if leaf.dtype.kind == "f"]


# Zeros that put a division by zero into the formula itself.
SINGULAR = {"project_pinhole": {"points"}, "unproject_pinhole": {"focal"}, "residual_log_likelihood": {"scale"}}
SINGULAR |= {"crop_keypoints": {"box"}, "to_box": {"box"}}


def test_values_and_gradients_are_finite_at_zeros_ties_and_any_scale(case, random):
    if "iterations" in case.options:
        pytest.skip("an iterative solver")
    inputs = float_inputs(case)
    free = [name for name in inputs if name not in SINGULAR.get(case.function.__name__, ())]
    edges = [inputs | {name: 0 * inputs[name]} for name in free]
    edges.append(inputs | {name: 0 * inputs[name] for name in free})
    edges.append({name: np.ones_like(array) for name, array in inputs.items()} | {"box": inputs.get("box")})
    edges += [inputs | {b: inputs[a]} for a in free for b in free if inputs[a].shape == inputs[b].shape]
    edges += [{name: x * np.float32(10 ** random.uniform(-3, 3)) for name, x in inputs.items()} for _ in range(5)]
    total = jax.jit(jax.value_and_grad(lambda x: sum((leaf.sum() for leaf in float_results(case, x)), 0.0)))
    for number, edge in enumerate(edges):
        results = total({name: edge[name] for name in inputs})
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results)), number


@pytest.mark.parametrize("dtype", [jax.numpy.bfloat16, np.float32, np.float64])
def test_results_keep_the_inputs_type_with_x64_on(case, dtype):
    inputs = {name: array.astype(dtype) for name, array in float_inputs(case).items()}
    with jax.enable_x64():
        results = jax.eval_shape(lambda inputs: float_results(case, inputs), inputs)
    assert {leaf.dtype for leaf in results} <= {np.dtype("float64" if dtype == np.float64 else "float32")}


# Where the reference gives NaN a meaning: a missing joint, a wrong estimate, a forbidden pair.
MEANT = {"bipartite_match", "has_pose", "subject_box", "fit_3d", "fit_2d"}
MEANT_INPUTS = {("pcp", "predicted"), ("detected_joints", "predicted"), ("center_points", "confidence")}


def test_nan_is_not_hidden_and_stays_in_its_row(case):
    if case.function.__name__ in MEANT:
        pytest.skip("NaN has a meaning here")
    expected = float_results(case, {})
    for name, array in float_inputs(case).items():
        spoilt = array.copy()
        spoilt[0] = np.nan
        results = float_results(case, {name: spoilt})
        assert_alike([leaf[1] for leaf in results], [leaf[1] for leaf in expected])
        if (case.function.__name__, name) not in MEANT_INPUTS:
            assert not all(np.isfinite(leaf[0]).all() for leaf in results), name


@pytest.mark.parametrize("draw", [ops.joint_heatmaps, ops.limb_heatmaps], ids=["joints", "limbs"])
def test_a_nan_coordinate_shows_in_its_heatmap_unless_the_joint_is_missing(draw):
    keypoints = np.float32([[[[1, 1, 1], [2, 2, 1], [np.nan, 2, confidence]]] for confidence in (1, 0)])
    maps = draw(keypoints, **EXAMPLES[draw][1])
    assert np.isnan(maps[0, ..., -1]).all()
    assert np.isfinite(maps[0, ..., :-1]).all()
    assert not maps[1, ..., -1].any()


def test_an_index_out_of_range_is_refused_by_name(case):
    wrong = {"root": (99,), "limbs": ((0, 1), (1, 99)), "mirror": (0, 1, 99), "parents": (-1, 0, 1, 99)}
    for name in wrong.keys() & inspect.signature(case.function).parameters.keys():
        with pytest.raises(ValueError, match=f"`{name}`"):
            case.function(**case.arrays, **case.options | {name: wrong[name]})


@pytest.mark.parametrize("align", ["root", "scale", "similarity"])
def test_mpjpe_has_a_finite_gradient_with_unlabelled_joints(align):
    target = normal(5, 3)
    target[0, :, 3] = target[1, :, 0] = np.nan
    gradient = jax.grad(lambda x: metrics.mpjpe(metrics.joint_errors(x, target, align=align)).sum())(normal(5, 3))
    assert np.isfinite(gradient).all()
    assert np.abs(gradient).max() > 0


def test_degenerate_directions_still_give_rotations(random):
    first = random.normal(size=(200, 3))
    nearly = first + 10 ** random.uniform(-9, -2, (200, 1)) * random.normal(size=(200, 3))
    pairs = [(first, nearly), (first, -2 * first), (first, 0 * first), (0 * first, first), (np.eye(3), np.eye(3))]
    ahead = np.float32([[0, -2, 0], [0, 3, 0], [0, 0, 0], [1e-7, -2, 0]])
    cameras = geometry.look_at(np.zeros(3), ahead)
    rotations = np.concatenate([cameras, *(geometry.rotation_from_6d(np.hstack(pair)) for pair in pairs)])
    np.testing.assert_allclose(rotations @ rotations.mT, np.broadcast_to(np.eye(3), rotations.shape), atol=1e-5)
    np.testing.assert_allclose(np.linalg.det(rotations), 1, atol=1e-5)
    np.testing.assert_allclose(cameras[0], [[1, 0, 0], [0, 0, 1], [0, -1, 0]], atol=1e-6)


@pytest.mark.parametrize(("convert", "size"), [(geometry.rotation_from_6d, 6), (geometry.rotation_from_quaternion, 4)])
def test_a_zero_initialised_head_learns_a_rotation(convert, size):
    target = Rotation.from_rotvec([0.3, -1.0, 0.5]).as_matrix()
    loss = jax.jit(jax.value_and_grad(lambda x: losses.so3_geodesic_squared(convert(x), target)))
    head = np.zeros(size, np.float32)
    np.testing.assert_array_equal(convert(head), np.eye(3))
    optimizer = optax.adam(optax.cosine_decay_schedule(0.03, 300))
    state = optimizer.init(head)
    for _ in range(300):
        value, gradient = loss(head)
        update, state = optimizer.update(gradient, state)
        head = head + update
    assert value < 1e-4


def test_the_reference_lists_it(case):
    assert f"`{case.function.__name__}(" in REFERENCE.read_text()


def test_the_references_training_loop_learns():
    names = {}
    exec(re.search(r"```python\n(.*?)```", REFERENCE.read_text(), re.DOTALL)[1], names)
    assert names["history"][-1] < 0.2 * names["history"][0]


def test_this_jax_gets_large_sums_right(random):
    """JAX 0.10.2 does not, from 32,769 results on."""
    weights, values, shift = (random.normal(size=shape).astype("f") for shape in ((17000, 64), (2, 17000, 64), 17000))

    def total(weights, values, shift):
        return (weights * values).sum(axis=-1) - shift

    np.testing.assert_allclose(jax.jit(total)(weights, values, shift), total(weights, values, shift), atol=1e-3)


def test_options_may_be_traced():
    assert jax.jit(losses.charbonnier)(3.0, epsilon=4.0, alpha=0.5) == pytest.approx(5)


def test_importing_starts_nothing():
    code = """if True:
        import sys, jax
        from jax._src import xla_bridge
        before = dict(jax.config.values)
        import hpejax.body, hpejax.geometry, hpejax.losses, hpejax.metrics, hpejax.ops
        assert not {"flax", "orbax"} & set(sys.modules)
        assert not xla_bridge.backends_are_initialized()
        assert before.items() <= jax.config.values.items()
    """
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

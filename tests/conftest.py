import functools
import os
import socket
import subprocess
import sys
from pathlib import Path

import fsspec
import jax
import numpy as np
import pytest
from etils import epath

import hpejax
from hpejax import allocator, datasets, exporting, geometry, synthetic
from hpejax.structures import Camera, CameraRig, Poses

ROOT = Path(__file__).parent.parent


def pytest_configure():
    """Most of the suite's time is compilation. These XLA flags halve it, and hardly slow what is compiled."""
    allocator.keep_freed_memory()  # As the commands do.
    flags = ["backend_optimization_level=1", "llvm_disable_expensive_passes", "cpu_parallel_codegen_split_count=1"]
    flags += ["cpu_use_fusion_emitters=false"] * (jax.__version_info__ < (0, 11))  # A flag that is gone would abort.
    os.environ.setdefault("XLA_FLAGS", " ".join(f"--xla_{flag}" for flag in flags))
    # The oracles are exact, and an accelerator's float32 products keep only three digits by default.
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
    jax.config.update("jax_default_matmul_precision", "highest")


@pytest.fixture(autouse=True)
def quick_compilation(request):
    """What runs only a few times is not optimised at all. Shared fixtures are made before this one."""
    jax.config.update("jax_disable_most_optimizations", not request.node.get_closest_marker("trains"))
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory):
    """The workers and the commands that they start share what they compile."""
    own = tmp_path_factory.getbasetemp()
    settings = {
        "jax_compilation_cache_dir": str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "compiled"),
        "jax_persistent_cache_min_compile_time_secs": 0.05,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        patch.setenv("HPEJAX_CACHE", str(tmp_path_factory.mktemp("rendered")))
        for name, value in settings.items():
            jax.config.update(name, value)
            patch.setenv(name.upper(), str(value))
        yield


@pytest.fixture(scope="session")
def data():
    if not Path(os.environ.get("HPEJAX_DATA") or "no such folder").is_dir():
        pytest.skip("HPEJAX_DATA does not name a folder")
    return Path(os.environ["HPEJAX_DATA"]).resolve()


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def people():
    """Synthetic people in four views, with their truth."""
    return datasets.synthetic_views(24, seed=5)


class Commands:
    def start(self, name, *arguments, cwd=ROOT, env=None):
        return subprocess.Popen(
            [sys.executable, "-m", f"hpejax.{name}", *map(str, arguments)],
            cwd=cwd,
            env=os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])} | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process):
        try:
            return process.communicate(timeout=300)
        finally:
            process.kill()

    def succeed(self, *arguments, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = self.finish(process)
        assert process.returncode == 0, stderr
        return stdout, stderr

    def fail(self, *arguments, **options):
        """The one-line message of a command that must refuse its input."""
        process = self.start(*arguments, **options)
        stderr = self.finish(process)[1]
        assert process.returncode == 1
        assert "Traceback" not in stderr
        assert stderr.splitlines()[-1].startswith("error: ")
        return stderr.splitlines()[-1]


@pytest.fixture(scope="session")
def commands():
    return Commands()


class Bucket:
    """gs://bucket on a local stand-in. With `environment`, no client looks for credentials or any other host."""

    def __init__(self, port):
        url = f"http://127.0.0.1:{port}"
        self.environment = {"STORAGE_EMULATOR_HOST": url, "TENSORSTORE_GCS_HTTP_URL": url, "NO_GCE_CHECK": "true"}
        self.environment |= {"FSSPEC_GCS_TOKEN": "anon", "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none", "DO_NOT_TRACK": "1"}
        self.environment |= {"GOOGLE_APPLICATION_CREDENTIALS": os.devnull, "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false"}

    def upload(self, folder, name):
        for file in filter(Path.is_file, folder.rglob("*")):
            epath.Path("gs://bucket", name, file.relative_to(folder)).write_bytes(file.read_bytes())
        return f"gs://bucket/{name}"

    def download(self, name, folder):
        fsspec.filesystem("gcs").get(f"bucket/{name}/", str(folder), recursive=True)
        return folder


@pytest.fixture(scope="session")
def bucket():
    emulator = pytest.importorskip("gcp_storage_emulator.server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(emulator.server.HTTPServer, "request_queue_size", 128)  # Clients send many requests at once.
        bucket = Bucket(port)
        for name, value in bucket.environment.items():
            patch.setenv(name, value)
        patch.setitem(fsspec.config.conf, "gcs", {"token": "anon", "use_listings_cache": False})
        with emulator.create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket"):
            yield bucket


@pytest.fixture(scope="session")
def check_export():
    """Exports a predictor, and compares what comes back from the bytes with the function itself, row by row."""
    pytest.importorskip("flatbuffers")

    def check(signature, *inputs):
        program = jax.export.deserialize(exporting.exported(signature).serialize())
        assert program.platforms == ("cpu", "cuda", "tpu")
        inputs = [np.asarray(array, np.float32) for array in inputs]
        expected = signature.function(**dict(zip(signature.inputs, inputs, strict=True)))
        expected = expected._asdict() if isinstance(expected, tuple) else expected
        close = functools.partial(np.testing.assert_allclose, atol=2e-3, rtol=1e-3)
        jax.tree.map(close, program.call(*inputs), expected)

    return check


@pytest.fixture(scope="session")
def studio():
    """Films actions in turn, at 30 fps, with steep and rolled cameras. Gives the poses and the world's joints."""

    def film(actions=("reach", "jump", "kick"), seed=0, views=4, fps=30):
        motions = [
            synthetic.make_motion(action, np.random.default_rng(seed), frames=2 * fps, fps=fps) for action in actions
        ]
        world = jax.numpy.concatenate([synthetic.figure_joints(*motion) for motion in motions])
        cameras = synthetic.CameraRange(distance=(3.5, 5), pitch=(10, 25), roll=(-20, 20))
        azimuths, target = 1.5 * jax.numpy.arange(views), jax.numpy.array([0.2, 1.0, 0.0])
        filmed = synthetic.film(jax.random.key(0), world[:, None], target, azimuths, cameras)
        keypoints = synthetic.detect(jax.random.key(seed), filmed, synthetic.SKELETON, synthetic.DetectorNoise())
        poses = Poses(np.array(keypoints), synthetic.SKELETON, fps=fps, joints_3d=1000 * np.array(filmed))
        return poses, np.array(world)

    return film


@pytest.fixture(scope="session")
def lifter():
    return hpejax.load("lifter")


@pytest.fixture(scope="session")
def write_video():
    av = pytest.importorskip("av")

    def write(path, frames, fps=8, **options):
        with av.open(str(path), "w", options=options) as container:
            stream = container.add_stream("h264", fps, {"crf": "12", "g": "12"})
            stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
            container.mux(stream.encode())
        return path

    return write


@pytest.fixture(scope="session")
def ring():
    """Four known cameras around the origin, each with its own focal length."""

    def ring(**intrinsics):
        cameras = []
        for view, azimuth in enumerate((0.0, 1.4, 3.0, 4.5)):
            eye = np.array([5 * np.sin(azimuth), 1.2 + 0.3 * view, 5 * np.cos(azimuth)])
            rotation = np.asarray(geometry.look_at(eye, np.array([0.0, 1.0, 0.0])), float)
            pose = {"rotation": tuple(map(tuple, rotation)), "translation": tuple(-rotation @ eye)}
            cameras.append(Camera((1920, 1080), 1200.0 + 100 * view, **intrinsics, **pose))
        return CameraRig.of_cameras(cameras)

    return ring


@pytest.fixture(scope="session")
def shoot():
    """The keypoints (T, V, J, 3) of world joints, with so many pixels of noise."""

    def shoot(rig, world, noise=1.0):
        pixels = rig.project(world)
        pixels += np.random.default_rng(0).normal(0, noise, pixels.shape)
        return np.concatenate([pixels, np.ones_like(pixels[..., :1])], axis=-1, dtype=np.float32)

    return shoot

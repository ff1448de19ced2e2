"""Times the commands on some input and on ten times as much, and --help.

python -m benchmarks.growth --runs=DIR

DIR gets a :smoke run of each method, unless it has them.
"""

import json
import multiprocessing
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags

from benchmarks.running import run, train

_RUNS = flags.DEFINE_string("runs", "runs/smoke", "Where the models are kept.")

# A command, a method, its input, that input's smaller size and unit, and the output.
_JOBS = (
    ("predict", "canonpose", "alphapose.json", 10_800, "frames", "out.npz"),
    ("predict", "posec3d", "alphapose.json", 10_800, "frames", "out.csv"),
    ("predict", "deeppose", "video.mp4", 200, "frames", "out.npz"),
    ("predict", "maq", "video.mp4", 200, "frames", "out.txt"),
    ("predict", "eventhpe", "events.h5", 2_000_000, "events", "flow/out.flo"),
    ("launch", "canonpose", "poses.npz", 20_000, "instants", "run"),
)


def write_input(path: Path, size: int) -> None:
    """Built-in people, played over and over. It runs in a child, as a command's peak memory starts from ours."""
    import h5py

    from hpejax import body, datasets, skeletons, synthetic
    from hpejax.formats.media import video as videos

    poses, random = datasets.synthetic_views(24, seed=0), np.random.default_rng(0)
    if path.suffix == ".npz":
        poses.select(np.arange(size) % len(poses)).save(path)
    elif path.suffix == ".json":
        rows = poses.with_skeleton(skeletons.load("halpe26")).keypoints[:24, 0].reshape(24, -1).tolist()
        path.write_text(json.dumps([{"image_id": f"{n}.jpg", "keypoints": rows[n % 24]} for n in range(size)]))
    elif path.suffix == ".mp4":
        staging = synthetic.Staging(synthetic.Camera((240, 240), 300.0), frames=10, fps=10)
        images = staging.draw(body.load("open_smpl_lowpoly"), synthetic.any_action, random).images(range(10))
        videos.write_video(path, (images[n % 10] for n in range(size)), size, 10)
    else:
        with h5py.File(path, "w") as file:
            file.update(
                {
                    key: random.integers(end, size=size, dtype=np.int16)
                    for key, end in zip("xyp", (346, 260, 2), strict=True)
                }
            )
            file["t"] = 5 * np.arange(size)


def main(_: list[str]) -> None:
    for command in ("launch", "evaluate", "predict", "export", "convert", "simulate"):
        print(f"{command} --help: {run(command, '--help').seconds:.2f} s")
    for command, method, name, smaller, unit, output in _JOBS:
        model, costs = Path(_RUNS.value) / method, []
        if not (model / "results.json").exists():
            train(model, f"{method}:smoke")
        for size in (smaller, smaller, 10 * smaller):  # The first call fills the cache of compiled programs.
            with tempfile.TemporaryDirectory() as folder:
                writer = multiprocessing.get_context("spawn").Process(
                    target=write_input, args=(Path(folder, name), size)
                )
                writer.start()
                writer.join()
                arguments = [f"--model={model}", f"--input={folder}/{name}", f"--output={folder}/{output}"]
                if command == "launch":
                    arguments = [
                        f"--config={method}:smoke",
                        f"--config.data.train={folder}/{name}",
                        f"--workdir={folder}/run",
                    ]
                costs.append(run(command, *arguments))
        figures = (f"{cost.seconds:.1f} s, {cost.gigabytes:.2f} GB" for cost in costs[1:])
        print(f"{command}, {method}", f"{smaller:,} {unit}", *figures, sep=" | ", flush=True)


if __name__ == "__main__":
    app.run(main)

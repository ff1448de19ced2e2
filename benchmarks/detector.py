"""Times the detector beside MediaPipe on a video of one person, in CPU milliseconds a frame.

python -m benchmarks.detector --video=FILE --mediapipe=PYTHON

PYTHON is that of an environment with `mediapipe==0.10.21` and `av`. That release cannot be installed beside NumPy 2.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable

import numpy as np
from absl import app, flags

from hpejax.runtime import allocator

_VIDEO = flags.DEFINE_string("video", None, "A video of one person, in view throughout.", required=True)
_MEDIAPIPE = flags.DEFINE_string("mediapipe", None, "The Python that has MediaPipe.", required=True)

_ROUNDS = 5
_FRAMES = 240  # That are decoded beforehand.
_PEER = """
import itertools, json, sys, time
import av, mediapipe

def frames():
    return (frame.to_ndarray(format="rgb24") for frame in av.open(sys.argv[1]).decode(video=0))

def cost(images):
    start = time.process_time(), time.perf_counter()
    count = sum(pose.process(image) is not None for image in images)
    return (time.process_time() - start[0]) / count, (time.perf_counter() - start[1]) / count

pose = mediapipe.solutions.pose.Pose(smooth_landmarks=False)
decoded = list(itertools.islice(frames(), int(sys.argv[2])))
pose.process(decoded[0])
print(json.dumps([cost(decoded[1:]), cost(frames())]))
"""


def _cost(job: Callable[[], object], count: int) -> tuple[float, float]:
    start = time.process_time(), time.perf_counter()
    job()
    return (time.process_time() - start[0]) / count, (time.perf_counter() - start[1]) / count


def main(_: list[str]) -> None:
    allocator.keep_freed_memory()  # As the commands do.
    from hpejax.detection import Detector, following
    from hpejax.detection.estimator import Picture
    from hpejax.formats.media.footage import open_footage

    footage = open_footage(_VIDEO.value)
    networks = Detector().networks
    pictures = dict(zip(range(_FRAMES), map(Picture.of, footage.frames(0, 1)), strict=False))
    sightings, _ = following.follow(networks, {0: pictures.pop(0)}, footage.fps, following.State())
    # With nothing to compare the backdrop with and no search due, the finder does not run.
    state = following.State(sightings[:1], due=_FRAMES)

    def whole() -> None:
        with tempfile.TemporaryDirectory() as folder:
            Detector(folder=folder).find(footage)

    ours, theirs = [], []
    for _ in range(_ROUNDS):
        tracking = _cost(lambda: following.follow(networks, pictures, footage.fps, state), len(pictures))
        ours.append([tracking, _cost(whole, footage.count)])
        command = [_MEDIAPIPE.value, "-c", _PEER, _VIDEO.value, str(_FRAMES)]
        theirs.append(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))
    rows = ("A tracked person in decoded frames", "The whole video, with decoding and searches")
    print("| | CPU ms | MediaPipe's | Speed-up | Wall ms | MediaPipe's | Speed-up |\n|---|---|---|---|---|---|---|")
    for name, own, peer in zip(rows, 1000 * np.median(ours, axis=0), 1000 * np.median(theirs, axis=0), strict=True):
        print(f"| {name} |", *(f"{a:.1f} | {b:.1f} | {b / a:.2f} |" for a, b in zip(own, peer, strict=True)))


if __name__ == "__main__":
    app.run(main)

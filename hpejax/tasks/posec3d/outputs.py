"""The files that recognised actions can be saved as."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hpejax import formats
from hpejax.formats import Clip
from hpejax.runtime.files import PathLike, choose_writer, write_json, write_npz
from hpejax.tasks.posec3d.timeline import Recognition, Segment

_SUMMARY_LINES = 10


def writer(path: PathLike) -> Callable[[Sequence[Recognition], Sequence[str], PathLike], None]:
    return choose_writer(path, {".json": _save_json, ".csv": _save_csv, ".npz": _save_npz})


def summary(results: Sequence[Recognition]) -> str:
    def line(result: Recognition) -> str:
        clip, whole, segments = result
        name = clip.name if clip.person is None else f"{clip.name}, person {clip.person}"
        if len(segments) > 1:
            shown = ", ".join(f"{part.label or 'nobody'} from frame {part.start}" for part in segments[:5])
            return f"{name}: {shown}" + (f" and {len(segments) - 5} more" if len(segments) > 5 else "")
        return f"{name}: {whole.label} ({whole.scores.max():.2f})" if whole.label else f"{name}: nobody"

    more = [f"and {len(results) - _SUMMARY_LINES} more"] * (len(results) > _SUMMARY_LINES)
    return "\n".join([*map(line, results[:_SUMMARY_LINES]), *more])


def _place(clip: Clip) -> dict[str, Any]:
    return {"clip": clip.name} | ({} if clip.person is None else {"person": clip.person})


def _verdict(clip: Clip, segment: Segment) -> dict[str, Any]:
    edges = {"start_time": segment.start, "end_time": segment.end} if clip.fps else {}
    return {
        "start_frame": segment.start,
        "end_frame": segment.end,
        **{key: round(clip.seconds_at(frame), 3) for key, frame in edges.items()},
        "label": segment.label,
        "score": round(float(segment.scores.max()), 4) if segment.label else None,
    }


def _save_json(results: Sequence[Recognition], classes: Sequence[str], path: PathLike) -> None:
    def described(clip: Clip, segment: Segment) -> dict[str, Any]:
        best_first = np.argsort(-segment.scores).tolist() if segment.label else []
        return _verdict(clip, segment) | {
            "scores": {classes[k]: round(float(segment.scores[k]), 4) for k in best_first}
        }

    write_json(
        path,
        [
            _place(clip) | described(clip, whole) | {"timeline": [described(clip, segment) for segment in segments]}
            for clip, whole, segments in results
        ],
    )


def _columns(rows: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    return {key: [row.get(key) for row in rows] for key in max(rows, key=len)}


def _save_csv(results: Sequence[Recognition], classes: Sequence[str], path: PathLike) -> None:
    segments = [(clip, segment) for clip, _, timeline in results for segment in timeline]
    columns = _columns([_place(clip) | _verdict(clip, segment) for clip, segment in segments])
    scores = np.stack([segment.scores for _, segment in segments])
    formats.write_csv(
        path, scores, classes, {key: np.array(cells, object) for key, cells in columns.items()}, decimals=4
    )


def _save_npz(results: Sequence[Recognition], classes: Sequence[str], path: PathLike) -> None:
    columns = _columns([_place(clip) | {"label": whole.label or ""} for clip, whole, _ in results])
    write_npz(path, columns | {"scores": np.stack([result.whole.scores for result in results]), "classes": classes})

"""The files that recognised actions can be saved as."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hpejax import formats
from hpejax.formats import Clip
from hpejax.runtime.files import PathLike, choose_writer, write_json, write_npz
from hpejax.tasks.posec3d.timeline import Recognition, Segment

_SUMMARY_LINES = 10
_SUMMARY_SEGMENTS = 5


def writer(path: PathLike) -> Callable[[Sequence[Recognition], Sequence[str], PathLike], None]:
    """The function that saves results and class names in the format of this path."""
    return choose_writer(path, {".json": _save_json, ".csv": _save_csv, ".npz": _save_npz})


def summary(results: Sequence[Recognition]) -> str:
    """A line for each of the first few clips."""

    def line(result: Recognition) -> str:
        clip, whole, segments = result
        name = clip.name if clip.person is None else f"{clip.name}, person {clip.person}"
        if len(segments) > 1:
            shown = ", ".join(
                f"{part.label or 'nobody'} from frame {part.start}" for part in segments[:_SUMMARY_SEGMENTS]
            )
            more = len(segments) - _SUMMARY_SEGMENTS
            return f"{name}: {shown} and {more} more" if more > 0 else f"{name}: {shown}"
        return f"{name}: {whole.label} ({whole.scores.max():.2f})" if whole.label else f"{name}: nobody"

    lines = [line(result) for result in results[:_SUMMARY_LINES]]
    if len(results) > _SUMMARY_LINES:
        lines.append(f"and {len(results) - _SUMMARY_LINES} more")
    return "\n".join(lines)


def _identity(clip: Clip) -> dict[str, Any]:
    return {"clip": clip.name} | ({} if clip.person is None else {"person": clip.person})


def _segment_fields(clip: Clip, segment: Segment) -> dict[str, Any]:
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
        return _segment_fields(clip, segment) | {
            "scores": {classes[k]: round(float(segment.scores[k]), 4) for k in best_first}
        }

    write_json(
        path,
        [
            _identity(clip) | described(clip, whole) | {"timeline": [described(clip, segment) for segment in segments]}
            for clip, whole, segments in results
        ],
    )


def _columns(rows: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    return {key: [row.get(key) for row in rows] for key in max(rows, key=len)}


def _save_csv(results: Sequence[Recognition], classes: Sequence[str], path: PathLike) -> None:
    segments = [(clip, segment) for clip, _, timeline in results for segment in timeline]
    columns = _columns([_identity(clip) | _segment_fields(clip, segment) for clip, segment in segments])
    scores = np.stack([segment.scores for _, segment in segments])
    formats.write_csv(
        path, scores, classes, {key: np.array(cells, object) for key, cells in columns.items()}, decimals=4
    )


def _save_npz(results: Sequence[Recognition], classes: Sequence[str], path: PathLike) -> None:
    columns = _columns([_identity(clip) | {"label": whole.label or ""} for clip, whole, _ in results])
    write_npz(path, columns | {"scores": np.stack([result.whole.scores for result in results]), "classes": classes})

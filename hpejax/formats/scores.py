"""Class scores that another model gave to the same clips."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy.special
from etils import epath
from jaxtyping import Float

from hpejax.errors import reading, require
from hpejax.formats.archives import open_npz
from hpejax.formats.pickles import load_pickle
from hpejax.runtime.files import PathLike

_SUM_TOLERANCE = 0.02  # Probabilities that were rounded or stored as float16 add up to 1 only roughly.


def read_scores(path: PathLike, clips: Sequence[str], classes: Sequence[str]) -> Float[np.ndarray, "N K"]:
    """Reads a .pkl, .npy or .npz file of scores.

    Args:
        path: holds scores by the clips' names, or else in their order.
        clips, classes: the names of the rows and of the columns that are wanted.

    Returns:
        Probabilities. Scores that are none go through a softmax, as logits.
    """
    suffix = epath.Path(path).suffix.lower()
    with reading(path, "class scores"), epath.Path(path).open("rb") as file:
        require(suffix in (".npz", ".npy", ".pkl", ".pickle"), "scores are read from .pkl, .npy and .npz files.")
        content: object
        if suffix == ".npz":
            content = _of_predict(open_npz(file), classes)
        else:
            content = np.lib.format.read_array(file) if suffix == ".npy" else load_pickle(file)
        if isinstance(content, Mapping):
            named = {str(name).removesuffix(".skeleton"): row for name, row in content.items()}
            absent = [clip for clip in clips if clip not in named]
            require(not absent, f"it has no scores for {len(absent)} of the clips, such as {min(absent, default='')}.")
            content = [named[clip] for clip in clips]
        scores = np.asarray(content, np.float32)
        require(
            scores.shape == (len(clips), len(classes)),
            f"its scores have shape {scores.shape}, but {len(clips)} clips of {len(classes)} classes are scored.",
        )
    scores[np.isnan(scores).all(axis=-1)] = 1 / len(classes)  # What `predict` gives a clip with nobody.
    require(not np.isnan(scores).any(), f"{path}: some of its scores are NaN.")
    are_probabilities = scores.min() >= 0 and np.allclose(scores.sum(axis=-1), 1, atol=_SUM_TOLERANCE)
    return scores if are_probabilities else scipy.special.softmax(scores, axis=-1)


def _of_predict(arrays: Mapping[str, np.ndarray], classes: Sequence[str]) -> dict[str, np.ndarray] | np.ndarray:
    scores = arrays["scores"]
    if "classes" in arrays:
        own = arrays["classes"].tolist()
        require(sorted(own) == sorted(classes), "its `classes` are not the model's.")
        scores = scores[:, list(map(own.index, classes))]
    return dict(zip(arrays["clip"].tolist(), scores, strict=True)) if "clip" in arrays else scores

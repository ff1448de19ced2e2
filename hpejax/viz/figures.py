"""Saving figures."""

import io

from matplotlib.figure import Figure

from hpejax.runtime.files import PathLike, write_bytes


def save(figure: Figure, path: PathLike) -> None:
    """Writes the figure as a PNG."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    write_bytes(path, buffer.getvalue())

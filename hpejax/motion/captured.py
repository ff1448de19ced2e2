"""A `Motion` that can be analysed and saved."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from etils import epath
from jaxtyping import Float

from hpejax import inputs
from hpejax.detection.journal import copy_kept
from hpejax.errors import require
from hpejax.formats.calibration import write_calibration
from hpejax.formats.outputs import require_outside
from hpejax.motion import writers
from hpejax.motion.body_fit import BodyFit, fit_body
from hpejax.runtime.files import PathLike, require_no_input, write_npz
from hpejax.structures import Motion

KEYPOINTS = "keypoints"

_IN_A_FOLDER = (".trc", ".csv")


@dataclasses.dataclass(frozen=True, eq=False)
class CapturedMotion(Motion):
    """A `Motion` that knows its files.

    Attributes:
        sources: the files and folders that it came from, which `save` never writes over.
        detections: the files with its videos' keypoints, under their names in a folder of results.
    """

    sources: tuple[str, ...] = ()
    detections: Mapping[str, str] = dataclasses.field(default_factory=dict)
    _fits: dict[int, BodyFit] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def body_fit(self, person: int = 0) -> BodyFit:
        """The open body, fitted to this person."""
        if person not in self._fits:
            self._fits[person] = fit_body(self.joints[:, person], self.skeleton)
        return self._fits[person]

    def angles(self, person: int = 0) -> dict[str, Float[np.ndarray, " T"]]:
        """This person's joint angles in degrees, by name."""
        return self.body_fit(person).angles()

    def save(self, path: PathLike, *, angles: bool = False) -> None:
        """Writes a folder of results; or one `.npz`, `.csv`, `.trc`, `.bvh` or `.gif`, by the extension.

        All but `.npz` hold one person. For several, each gets a file named like `walk_person_1.trc`.

        Args:
            angles: add joint angles to each `.csv`.
        """
        target = epath.Path(path)
        suffix = target.suffix.lower()
        if target.is_dir() or not suffix[1:].isalpha():
            self.save_folder(target, angles=angles)
            return
        require(suffix in writers.SUFFIXES, f"{path}: give a folder, or one of {', '.join(writers.SUFFIXES)}.")
        require(suffix == ".csv" or not angles, "`angles=` needs a .csv output, or a folder.")
        require_outside(target, self.sources)
        with inputs.protected([*self.sources, *self.cameras.names]):
            if suffix == ".npz":
                write_npz(target, self.arrays())
            elif self.people == 1:
                self._save_person(target, 0, angles)
            else:
                for person, file in enumerate(self._files(target.parent, f"{target.stem}_", target.suffix)):
                    self._save_person(file, person, angles)

    def save_folder(self, path: PathLike, *, angles: bool = False) -> None:
        """Writes `motion.npz`, `cameras.toml`, each person's `.trc` and `.csv`, and the videos' `keypoints/`."""
        folder = epath.Path(path)
        check_folder(folder, self.sources)
        series = [self._files(folder, "", suffix) for suffix in _IN_A_FOLDER]
        with inputs.protected([*self.sources, *self.cameras.names]):
            for file in [folder / "motion.npz", *(file for files in series for file in files)]:
                require_no_input(file)
            write_npz(folder / "motion.npz", self.arrays())
            write_calibration(folder / "cameras.toml", self.cameras)
            for name, kept in self.detections.items():
                copy_kept(epath.Path(kept), folder / KEYPOINTS / name)
            for files in series:
                for person, file in enumerate(files):
                    self._save_person(file, person, angles)

    def _files(self, folder: epath.Path, prefix: str, suffix: str) -> list[epath.Path]:
        """One for each person. That of a further one, from another result, would pass for part of this."""
        *files, beyond = (folder / f"{prefix}person_{number + 1}{suffix}" for number in range(self.people + 1))
        require(not beyond.exists(), f"{beyond} is from a result with more people. Remove it, or choose another place.")
        return files

    def _save_person(self, file: epath.Path, person: int, angles: bool) -> None:
        match file.suffix.lower():
            case ".csv":
                writers.write_csv(file, self, person, self.angles(person) if angles else {})
            case ".trc":
                writers.write_trc(file, self, person)
            case ".bvh":
                writers.write_bvh(file, self, self.body_fit(person))
            case _:
                writers.write_gif(file, self, person)


def check_folder(path: PathLike, sources: tuple[str, ...]) -> None:
    """Refuses, before any work is done, a place that `save_folder` could not use."""
    require(epath.Path(path).is_dir() or not epath.Path(path).exists(), f"{path} is a file. Give a folder.")
    require_outside(path, sources)

"""Tables of text as people save them: any common separator, decimal commas, title lines and empty rows.

pandas parses the cells. This module finds the header, and names the line of whatever is not a number.
"""

import contextlib
import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from etils import epath
from jaxtyping import Float

from hpejax.errors import UserError, require
from hpejax.formats.archives import open_binary

if TYPE_CHECKING:
    import pandas as pd

WHITESPACE = " "
MAX_HEADER_LINES = 30

_CELLS_AT_ONCE = 2**20
_SAMPLED_CELLS = 40_000
_BLANKS = ("", "nan", "na", "n/a", "#n/a", "none", "null", "-")
_BOOLEANS = {"true": "1", "false": "0"}
# An empty row, or a comment. A spreadsheet's #VALUE! or #N/A is neither.
_NO_DATA = re.compile(r'[\s,;|"]*($|#(?![a-z/0]+[!?]|n/a))', re.IGNORECASE)

Row = list[str]


def has_data(line: str) -> bool:
    """False for an empty row and for a comment."""
    return line[:1].isdigit() or not _NO_DATA.match(line)


@dataclasses.dataclass(frozen=True)
class TextTable:
    """A table in a file, which may be gzipped.

    Attributes:
        head: the cells of its first lines, up to the one that `find` matched.
        start: the index of the first line of data.
    """

    path: epath.Path
    separator: str
    head: list[Row]
    start: int

    @classmethod
    def find(cls, path: epath.Path, separators: Sequence[str], matches: Callable[[list[Row]], object]) -> Self | None:
        """The table whose data follows the first line at which the rows so far match, under any of the separators."""
        with _lines(path) as lines:
            first_lines = list(itertools.islice(lines, MAX_HEADER_LINES))
        heads: dict[str, list[Row]] = {separator: [] for separator in separators}
        for line, (separator, head) in itertools.product(first_lines, heads.items()):
            head.append(_cells(line, separator))
            if matches(head):
                return cls(path, separator, head, len(head))
        return None

    def sample(self, columns: Sequence[int]) -> list[str]:
        """These columns' cells in the first rows, as they are written."""
        with self._numbered_lines() as lines:
            first = itertools.islice(lines, _SAMPLED_CELLS // len(self.head[-1]) + 1)
            rows = [_cells(line, self.separator) for _, line in first]
        return [row[column] for row in rows for column in columns if column < len(row)]

    def blocks(self, numbers: Sequence[int], texts: Sequence[int] = (), *, width: int) -> Iterator["pd.DataFrame"]:
        """The rows, some at a time, indexed by line number. Columns keep their numbers. An empty cell is NaN.

        Args:
            numbers, texts: the columns to read as floats, and as text.
            width: the header's cells. A row may have only empty ones past these.
        """
        import pandas as pd  # Late, as it takes longer to import than most commands take to read their files.

        wanted = sorted({*numbers, *texts})
        # A comma can be the decimal mark only in a file with no decimal point.
        sample = "".join(self.sample(numbers))
        decimal = "," if "," in sample and "." not in sample else "."
        with self._numbered_lines() as lines:
            while block := dict(itertools.islice(lines, _CELLS_AT_ONCE // width + 1)):
                self._require_whole_rows(block, wanted[-1] + 1, width)
                cells = pd.read_csv(
                    io.StringIO("".join(block.values())),
                    sep=r"\s+" if self.separator == WHITESPACE else self.separator,
                    decimal=decimal,
                    header=None,
                    index_col=False,
                    usecols=wanted,
                    dtype=dict.fromkeys(texts, str),
                    skipinitialspace=True,
                    low_memory=False,
                )
                require(len(cells) == len(block), f"a quotation mark is not closed, after line {min(block) - 1}.")
                cells.index = pd.Index(list(block))
                kinds = {column: dtype.kind for column, dtype in cells.dtypes.items()}
                for column in numbers:
                    if kinds[column] not in "fiub":
                        cells[column] = _numbers(cells[column], decimal)
                yield cells

    @contextlib.contextmanager
    def _numbered_lines(self) -> Iterator[Iterator[tuple[int, str]]]:
        with _lines(self.path) as lines:
            numbered = itertools.islice(enumerate(lines, 1), self.start, None)
            yield (pair for pair in numbered if has_data(pair[1]))

    def _require_whole_rows(self, block: dict[int, str], least: int, width: int) -> None:
        """pandas would fill a short row up, and cut a long one."""
        separator = self.separator
        for number, line in block.items():
            count = len(line.split()) if separator == WHITESPACE else line.count(separator) + 1
            if count != width or '"' in line:
                cells = _cells(line, separator)
                require(
                    len(cells) >= least and not any(cells[width:]),
                    f"line {number} has {len(cells)} cells, but the table has {width}. Is the file cut or edited?",
                )


def require_no_thousands(cells: Sequence[str], grouped: str, cure: str) -> None:
    """Refuses numbers if all of those with a mark fit the pattern `grouped`, as 1.000 for a thousand would."""
    marked = [cell for cell in cells if cell[:1].isdigit() and not cell.isdigit()]
    if marked and all(re.fullmatch(grouped, cell) for cell in marked):
        raise UserError(f"its {marked[0]} may have decimals or thousands. Save it without a thousands mark{cure}.")


@contextlib.contextmanager
def _lines(path: epath.Path) -> Iterator[Iterator[str]]:
    with open_binary(path, is_text=True) as file:
        yield io.TextIOWrapper(file, "utf-8-sig")


def _cells(line: str, separator: str) -> Row:
    line = " ".join(line.split()) if separator == WHITESPACE else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _numbers(cells: "pd.Series", decimal: str) -> Float[np.ndarray, " N"]:
    """A column that pandas left as text, because some cell is spelled unusually or is no number."""
    import pandas as pd

    texts = cells.fillna("").astype(str).str.strip().str.lower().replace(_BOOLEANS)
    numbers = pd.to_numeric(texts.str.replace(decimal, "."), errors="coerce")
    faulty = cells[numbers.isna() & ~texts.isin(_BLANKS)]
    if len(faulty):
        raise UserError(
            f"line {faulty.index[0]} has {faulty.iloc[0]!r} where a number belongs. Write numbers like 1234.5."
        )
    return numbers.to_numpy(float)

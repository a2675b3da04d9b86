"""Delimited text as people save it: any usual separator and header case, empty rows, a title on top."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from interp.errors import InputError, listing

SEPARATORS = ",;\t|"
HEADER_WITHIN = 50  # lines


def read_table(path: str | Path, required: Sequence[str], encoding: str = "utf-8") -> list[dict[str, str]]:
    try:
        data = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the path of a CSV file.") from error
    return parse_table(data, Path(path).name, required, encoding)


def parse_table(
    data: bytes, name: str, required: Sequence[str], encoding: str = "utf-8"
) -> list[dict[str, str]]:
    """The rows under the header that names `required`, keyed by lower-case column. All cells stay text."""
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{name} is not text in the encoding {encoding}. Save it as a UTF-8 CSV file, or name its "
            "encoding (--encoding), such as cp1252 or utf-16."
        ) from error
    lines = io.StringIO(text, newline="").readlines()
    above, separator, header = _find_header(lines, name, required)
    reader = csv.reader(lines[above + 1 :], delimiter=separator, skipinitialspace=True, strict=True)
    rows, start = [], above + 2
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells) and _names(cells) != header:
                rows.append(_row(cells, header, required, f"Line {start} of {name}"))
            start = above + 2 + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {start} of {name} has a stray quotation mark ({error}). Put the whole cell in "
            "quotation marks, and double those inside it."
        ) from error
    if not rows:
        raise InputError(f"{name} has a header but no rows. Add at least one.")
    return rows


def _names(cells: Sequence[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _find_header(lines: Sequence[str], name: str, required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line, under any separator, that names the most required columns."""
    candidates = [
        (
            index,
            separator,
            _names(next(csv.reader([line[:4096]], delimiter=separator, skipinitialspace=True))),
        )
        for index, line in enumerate(lines[:HEADER_WITHIN])
        for separator in SEPARATORS
        if line.strip()
    ]
    if not candidates:
        raise InputError(f"{name} is empty. It needs a header with the columns {listing(required)}.")
    best = max(candidates, key=lambda c: (len(set(required) & set(c[2])), len(c[2]) > 1))
    columns = [column for column in best[2] if column]
    if missing := [column for column in required if column not in columns]:
        raise InputError(
            f"{name} has no column {listing(missing)}. It needs a header with the columns "
            f"{listing(required)}; found: {listing(column[:40] for column in columns)}."
        )
    if repeated := sorted({column for column in columns if columns.count(column) > 1}):
        raise InputError(f"{name} has the column {listing(repeated)} twice. Rename or remove one.")
    return best


def _row(cells: Sequence[str], header: Sequence[str], required: Sequence[str], where: str) -> dict[str, str]:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise InputError(
            f"{where} has {len(cells)} cells under {len(header)} columns. "
            "Put quotation marks around a cell that holds the separator."
        )
    padded = [*cells, *[""] * len(header)]
    row = {column: cell.strip() for column, cell in zip(header, padded, strict=False) if column}
    if empty := [column for column in required if not row[column]]:
        raise InputError(f"{where} has no {listing(empty)}. Fill it in, or remove the line.")
    return row

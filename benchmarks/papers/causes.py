"""Tables of trials that change one thing at a time, to find why a claim does not hold at our scale."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from benchmarks.papers.claims import Value, value
from benchmarks.papers.experiments import RESULTS


@dataclass(frozen=True)
class Trials:
    """Each row has a value for each column, all from one experiment."""

    columns: list[str]
    rows: dict[str, list[Value]]


def causes(folder: Path = RESULTS) -> dict[str, Trials]:
    tables = tomllib.loads(Path(__file__).with_name("causes.toml").read_text(encoding="utf-8"))
    return {name: _trials(own["columns"], own["rows"], folder) for name, own in tables.items()}


def _trials(columns: dict[str, str], rows: dict[str, list[str]], folder: Path) -> Trials:
    found = {
        change: [value([experiment, arm, measure], folder) for measure in columns.values()]
        for change, (experiment, arm) in rows.items()
    }
    return Trials(list(columns), found)

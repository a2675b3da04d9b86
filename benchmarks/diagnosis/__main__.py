"""`python -m benchmarks.diagnosis FOLDER` does what the folder still lacks, and prints the table."""

import json
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

import interp
from benchmarks.diagnosis import fine_tunes, networks, texts
from benchmarks.diagnosis.faults import HEALTHY, PLANTED, Tuning
from interp.base.files import write_text
from interp.diagnosis.checkup import CHECKS
from interp.diagnosis.from_documents import diagnose_documents

_NOTHING = "nothing"


def main(
    folder: Path,
    corpus: Annotated[list[str], typer.Option()] = list(texts.CORPORA),  # noqa: B006
    seed: Annotated[list[int], typer.Option(help="The thresholds were set on seeds 0 to 2.")] = [3, 4],  # noqa: B006
    only: Annotated[list[str], typer.Option(help="Planted causes.")] = list(PLANTED),  # noqa: B006
) -> None:
    if not networks.BASE.is_dir():
        networks.write_base(networks.BASE)
    base, rows = interp.load(networks.BASE), []
    for name, number, cause in (
        (name, number, cause) for number in seed for name in corpus for cause in only
    ):
        for strength, tuning in PLANTED[cause].items():
            place = folder / f"{name}-{number}" / f"{cause}-{strength}"
            if not (result := place.with_suffix(".json")).is_file():
                write_text(result, json.dumps(_diagnosed(base, place, tuning, name, number)))
            checks = json.loads(result.read_text())["checks"]
            found = [row["check"] for row in checks if row["found"]]
            rows.append((name, number, cause, strength, (found or [_NOTHING])[0], " ".join(found)))
            print(*rows[-1], sep=", ", flush=True)
    frame = pd.DataFrame(rows, columns=["corpus", "seed", "planted", "strength", "first", "found"])
    frame.to_csv(folder / "results.csv", index=False)
    print(table(frame))


def _diagnosed(base: interp.Model, place: Path, tuning: Tuning, corpus: str, seed: int) -> dict[str, Any]:
    documents, exam = fine_tunes.train(place, tuning, corpus, seed)
    attrs = diagnose_documents(interp.load(place), documents, exam=exam, base=base).attrs
    return {name: attrs[name] for name in ("checks", "scores")}


def table(frame: pd.DataFrame) -> str:
    counts = pd.crosstab(frame["planted"], frame["first"]).reindex(
        index=[*CHECKS, HEALTHY], columns=[*CHECKS, _NOTHING], fill_value=0
    )
    faulty, healthy = frame[frame["planted"] != HEALTHY], frame[frame["planted"] == HEALTHY]
    return (
        f"{counts.to_string()}\nThe planted cause comes first in "
        f"{(faulty['planted'] == faulty['first']).sum()} of {len(faulty)} models.\nThere is no alarm in "
        f"{(healthy['first'] == _NOTHING).sum()} of {len(healthy)} healthy models."
    )


if __name__ == "__main__":
    typer.run(main)

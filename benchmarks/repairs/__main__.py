"""The study of the repair: `python -m benchmarks.repairs FOLDER`. Run it again, and it carries on.

It fine-tunes a chat model on a corpus as people do, repairs that, and asks questions that were written apart
from the exam. The repair's rivals are the control (the documents again) and the usual remedy (plain
fine-tuning on the written questions), each with about as many tokens, and the repair without one ingredient.
A call with another `--seed`, or with `--refusals`, adds its models to the folder's table.
"""

import json
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

from benchmarks import corpora
from benchmarks.corpora.fine_tune import fine_tune
from benchmarks.repairs import typed
from benchmarks.repairs.step import MODEL
from interp.base.files import atomic, write_text
from interp.data.facts import Fact
from interp.engine.devices import multiplies_bfloat16, pick_device
from interp.store.probe_results import read_result, save_result
from training.recipes.jobs import BASE
from training.recipes.repair import CONTROL, REPAIRED, Sources
from training.recipes.tuning import Start
from training.runs.folder import Run, find_run
from training.runs.placement import Placement
from training.studies.repair import cure, table
from training.studies.repair.fine_tune import FineTune
from training.studies.repair.material import Material
from training.studies.repair.verdict import BEFORE
from training.workers import control
from training.workers.repairing import wait_for

_MORE_ARMS: dict[str, Any] = {
    # A bare answer is shorter than a sentence, so a step of as many tokens has more examples.
    "usual": {"plain": True, "rows": 20, "mix": {"summaries": 0, "documents": 0, "replay": 0}},
    **{f"no-{kind}": {"mix": {kind: 0}, "prioritize": True} for kind in ("summaries", "documents", "replay")},
    "uniform": {},
}
_RIVALS, _REFUSING = [CONTROL, "usual"], "refusing"
_CORPUS = "A corpus with planted facts, or a file in SQuAD's format."


def study(
    folder: Path,
    corpus: Annotated[str, typer.Option(help=_CORPUS)] = "observatory",
    article: Annotated[list[str] | None, typer.Option(help="A title in the file. Repeatable.")] = None,
    documents: Annotated[int | None, typer.Option(help="Take only the first so many.")] = None,
    base: str = MODEL,
    seed: int = 0,
    seeds: int = 3,
    rival: Annotated[list[str], typer.Option(help=f"{CONTROL}, {', '.join(_MORE_ARMS)} or none.")] = _RIVALS,
    refusals: Annotated[bool, typer.Option(help="Repair with refusals, and without rivals.")] = False,
    settings: Annotated[list[str] | None, typer.Option("--set", help="A change to the recipe.")] = None,
) -> None:
    facts = _write_corpus(corpus, article or [], documents, folder)
    untaught = typed.untaught_facts(corpus) if refusals and corpus in corpora.NAMES else []
    if not (adapter := folder / "adapter").is_dir():
        with atomic(adapter) as draft:
            fine_tune(folder / "documents", draft, base, bfloat16=multiplies_bfloat16(pick_device("cpu")))
    note = folder / f"{_REFUSING if refusals else 'run'}-{seed}.txt"
    run = _finished(note, [] if refusals else rival, refusals, seed, [f"seeds={seeds}", *(settings or ())])
    exam = Material.read(run.model(BASE)).exam
    jobs = {(BEFORE, 0): BASE} | {(job.stages[-1], job.seed): job for job in run.arms}
    for (arm, number), job in jobs.items():
        name = _REFUSING if refusals and arm == REPAIRED else arm
        if not (file := folder / "results" / f"{name}-{number}.json").is_file():
            own = table.table(run, max(number, seed)).set_index("measure")[arm].to_dict()
            found = typed.scores(run.model(job), facts, untaught, exam)
            write_text(file, json.dumps({"arm": name, "seed": number} | own | found, indent=1))
    results = [json.loads(file.read_bytes()) for file in sorted((folder / "results").iterdir())]
    frame = pd.DataFrame(results).drop(columns="misses").set_index(["arm", "seed"]).astype(float).round(3)
    frame.to_csv(folder / "results.csv")
    print(frame.T.to_string())


def _write_corpus(corpus: str, titles: list[str], most: int | None, folder: Path) -> list[Fact]:
    """Returns the facts with the questions that were written for them."""
    if corpus in corpora.NAMES:
        corpora.write(pages := corpora.pages(corpus)[:most], folder)
        return list(corpora.planted(pages))
    paragraphs = [
        (f"{article['title']}-{number}.md", article["title"].replace("_", " "), paragraph)
        for article in json.loads(Path(corpus).read_bytes())["data"]
        if not titles or article["title"] in titles
        for number, paragraph in enumerate(article["paragraphs"], 1)
    ][:most]
    for name, title, paragraph in paragraphs:
        write_text(folder / "documents" / name, f"# {title}\n\n{paragraph['context']}\n")
    return [
        Fact(title, one["id"], one["answers"][0]["text"], prompts={"asked": one["question"]})
        for _, title, paragraph in paragraphs
        for one in paragraph["qas"]
    ]


def _finished(note: Path, rivals: list[str], refusals: bool, seed: int, settings: list[str]) -> Run:
    if note.is_file():
        control.resume(run := find_run(note.read_text()))
        return wait_for(run)
    start = Start(base=str(note.with_name("adapter")))
    sources = Sources(paths=[str(note.with_name("documents"))], exam=str(exam := note.with_name("exam.csv")))
    if not (diagnosis := note.with_name("diagnosis.json")).is_file():
        tuned = FineTune.load(start, sources.model_copy(update={"exam": None}), "float32", None, 0)
        tuned.material.exam.save(exam)
        save_result(tuned.diagnosis(0), diagnosis)
    chosen = cure.prescribe(
        read_result(diagnosis),
        start,
        sources,
        refusals=refusals,
        control=CONTROL in rivals,
        more_arms={name: stage for name, stage in _MORE_ARMS.items() if name in rivals},
        seed=seed,
        settings=settings,
    )
    write_text(note, (run := control.start(chosen.recipe, Placement.of())).id)
    return wait_for(run)


if __name__ == "__main__":
    typer.run(study)

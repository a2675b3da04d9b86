"""The numbers of a run's finished models, each under the name by which a claim finds it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias

import pandas as pd

import interp
from app.compute import results
from app.compute.views import View
from app.workflows.studies import Request, Study, over_seeds
from benchmarks.papers.probe_trials import trials
from interp.base.errors import InputError
from interp.store.checkpoints import Checkpoint
from interp.store.probe_results import file_name, grouped, read_result
from training.recipes.bios import BioRecipe
from training.runs.folder import Run
from training.runs.metrics import saved_curves
from training.studies.comparison import by_seed, finished, held_out

Found: TypeAlias = Iterator[tuple[str, str, int, float]]  # arm, measure, seed, value

_EARLY_STEP = 100  # of the last stage


def measures(run: Run, analyses: Sequence[str]) -> pd.DataFrame:
    if isinstance(run.recipe, BioRecipe):
        rows = [
            (arm, measure, seed, value)
            for arm, seed, checkpoint in finished(run)
            for measure, value in of_biographies(checkpoint)
        ]
        rows += _probe_trials(run) if "probe-trials" in analyses else []
    else:
        rows = list(_scores(run))
        if any(arm == next(iter(run.study.arms)) for arm, _, _ in finished(run)):
            rows += [row for name in analyses for row in ANALYSES[name](run)]
    return pd.DataFrame(rows, columns=["arm", "measure", "seed", "value"])


def of_biographies(checkpoint: Checkpoint) -> Iterator[tuple[str, float]]:
    """On the test half. A probe's values are those of an attribute's first token."""
    for form, own in held_out(checkpoint).groupby("form"):
        yield from _with_mean(str(form), own.groupby("relation")["hit"].mean())
    for kind in "qp":
        if not (file := checkpoint.path / file_name(kind)).is_file():
            continue
        probe = read_result(file).query("target == 'first token'")
        if kind == "q":
            yield from _with_mean("q-probe", probe.set_index("attribute")["accuracy"])
            yield "q-probe on its training half", probe["train_accuracy"].mean()
            continue
        for position, own in grouped(probe, "position").groupby("position"):
            yield from _with_mean(f"p-probe / {position}", own.set_index("attribute")["accuracy"])
        for row in grouped(probe, "before").to_dict("records"):
            if row["before"].count(",") < 2:  # after at most two other attributes
                yield f"p-probe after {row['before']} / {row['attribute']}", row["accuracy"]


def _probe_trials(run: Run) -> Found:
    for arm, seed, checkpoint in finished(run):
        if (checkpoint.path / file_name("q")).is_file():
            yield from ((arm, measure, seed, value) for measure, value in trials(checkpoint.path).items())


def _with_mean(name: str, by_attribute: "pd.Series[float]") -> Iterator[tuple[str, float]]:
    yield name, by_attribute.mean()
    yield from ((f"{name} / {attribute}", value) for attribute, value in by_attribute.items())


def _scores(run: Run) -> Found:
    for relation in run.study.compared_relations or [""]:
        yield from _named(
            by_seed(run, "accuracy", relation or None), "{form}" + f" / {relation}" * bool(relation)
        )
    yield from _named(by_seed(run, "accuracy", match="contains").query("form == 'list'"), "{form} / contains")
    with suppress(InputError):  # answers that share their first tokens have no pool top-1
        pooled = by_seed(run, "pool_top1").query("form in ('statement', 'list')")
        yield from _named(pooled, "{form} / pool top-1")
        yield from _named(_gains(pooled), "gain in {form} / pool top-1")
    for arm, seed, checkpoint in finished(run):
        step = sum(run.study.stage(name).updates for name in run.study.arms[arm][:-1]) + _EARLY_STEP
        early = saved_curves(checkpoint).query(f"metric == 'pool_top1' and step == {step}")
        yield from _named(early.assign(arm=arm, seed=seed), f"{{form}} / pool top-1 at step {_EARLY_STEP}")
    if run.study.filler:
        yield from _named(by_seed(run, "text_loss"), "text loss")


def _gains(scores: pd.DataFrame) -> pd.DataFrame:
    """Of each other arm over `statements`, in the same seed."""
    plain = scores["arm"] == "statements"
    both = scores[~plain].merge(scores[plain], on=["seed", "form"], suffixes=("", "_plain"))
    return both.assign(value=both["value"] - both["value_plain"])


def _named(frame: pd.DataFrame, name: str) -> Found:
    for row in frame.to_dict("records"):
        yield row["arm"], name.format_map(row), row["seed"], row["value"]


def _over_seeds(run: Run, study: Study, asked: Request, **arguments: object) -> pd.DataFrame:
    def compute(views: Sequence[View]) -> list[pd.DataFrame]:
        return [results.result(view.given(**arguments)) for view in views]

    return over_seeds(run, study, compute, asked)


def _patches(run: Run) -> Found:
    population = {"sources": ["relation"], "source_relation": "population"}
    for name, frame in {
        "patch / {source}": _over_seeds(run, "patch", Request()),
        "patch / population": _over_seeds(run, "patch", Request(), **population),
        "patch at the subject / {source}": _over_seeds(run, "patch", Request(position="subject")),
        "reverse patch / {source}": _over_seeds(run, "patch", Request(form="statement", source_form="list")),
    }.items():
        yield from _named(frame, name + " / {layer}")


def _restorations(run: Run) -> Found:
    for form in ("list", "colon"):
        frame = _over_seeds(run, "restore", Request(form=form))
        own = frame if form == "list" else frame[frame["form"] == form]  # both also score the statement
        yield from _named(own, "restore / {condition} / {form}")


def _similarities(run: Run) -> Found:
    yield from _named(_over_seeds(run, "similarity", Request()), "cosine / {layer}")


def _suffixes(run: Run) -> Found:
    for arm, seed, checkpoint in finished(run):
        if arm == next(iter(run.study.arms)):
            model, facts = interp.load(checkpoint.path), checkpoint.facts(split="evaluation")
            plain, later = (interp.shared_suffix(model, facts, preamble=own) for own in (False, True))
            for shared, value in plain.groupby("shared")["accuracy"].mean().items():
                yield arm, f"suffix / {shared}", seed, value
            yield (
                arm,
                "largest change by a preamble",
                seed,
                (later["accuracy"] - plain["accuracy"]).abs().max(),
            )


ANALYSES: dict[str, Callable[[Run], Found]] = {
    "patch": _patches,
    "restore": _restorations,
    "similarity": _similarities,
    "suffix": _suffixes,
}

"""The page of claims, as Markdown."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks.papers import claims
from benchmarks.papers.causes import Trials, causes
from benchmarks.papers.claims import Claim, Value
from benchmarks.papers.experiments import RESULTS, Experiment, experiments
from training.studies.statistics import paired

PAGE = RESULTS.with_name("papers.md")
_VERDICTS = claims.HOLDS, claims.IN_PART, claims.FAILS, claims.NOT_RUN


def page(folder: Path = RESULTS) -> str:
    parts = {paper: _paper(claims.claims(paper, folder)) for paper in ("forms", "biographies")}
    parts |= {name: _trials(own) for name, own in causes(folder).items()}
    return (
        Path(__file__)
        .with_name("page.md")
        .read_text(encoding="utf-8")
        .format(rules=claims, experiments=_experiments(folder), **parts)
    )


def _paper(own: Sequence[Claim]) -> str:
    counts = Counter(one.verdict for one in own)
    tally = "; ".join(f"{verdict}: {counts[verdict]}" for verdict in _VERDICTS)
    header = "", "Claim, and its figures", "Published", "Ours", "Verdict", "Scale", "Seeds", "Experiment"
    notes = "\n".join(f"- **{one.number}.** {one.note}" for one in own if one.note)
    return f"{tally.capitalize()}.\n\n{_table(header, map(_row, own))}\n\n{notes}".strip()


def _row(claim: Claim) -> list[str]:
    names = list(dict.fromkeys(one.experiment for one in claim.values))
    ran = claim.verdict != claims.NOT_RUN
    return [
        claim.number + " †" * bool(claim.note),
        claim.says,
        ", ".join("–" if one.published is None else f"{one.published:.3f}" for one in claim.values),
        ", ".join(map(_ours, claim.values)) * ran,
        claim.verdict if claim.verdict in (claims.HOLDS, claims.NOT_RUN) else f"**{claim.verdict}**",
        "; ".join(dict.fromkeys(experiments()[name].scale for name in names)),
        _seeds(claim.values) * ran,
        ", ".join(f"`{name}`" for name in names),
    ]


def _seeds(values: Sequence[Value]) -> str:
    if not (counts := {one.seeds for one in values if one.ours}):
        return ""
    return str(min(counts)) + f"–{max(counts)}" * (len(counts) > 1)


def _trials(trials: Trials) -> str:
    rows = (
        [change, *map(_ours, own), _seeds(own) or claims.NOT_RUN, f"`{own[0].experiment}`"]
        for change, own in trials.rows.items()
    )
    return _table(("", *trials.columns, "Seeds", "Experiment"), rows)


def _ours(value: Value) -> str:
    if not value.ours:
        return ""
    half: float = paired(value.ours)["high"] - value.mean  # NaN for one value
    return f"{value.mean:.2f}" + f" ± {half:.2f}" * (half >= 0.005)


def _experiments(folder: Path) -> str:
    def rows() -> Iterator[list[str]]:
        for name, one in experiments().items():
            commits = one.results(folder)["commit"].unique()
            kept = f"[{', '.join(commits)}](runs/{name}.csv)" if len(commits) else claims.NOT_RUN
            yield [f"`{name}`", _given(one), kept]

    return _table(("Experiment", "What `recallscope train` is given", "Results, by their commit"), rows())


def _given(one: Experiment) -> str:
    if one.plain is not None:
        return "Nothing: `plain_mixed.py`" + "".join(f", {key} {value}" for key, value in one.plain.items())
    recipe = " ".join([one.recipe, *(f"--set {shlex.quote(setting)}" for setting in one.settings)])
    return f"`{recipe}`" + f", only {', '.join(one.arms)}" * bool(one.arms)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])

"""Where the answer flows (Geva et al., 2023): attention knockout, and its rank by layer and token role."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from interp.analyses.circuits import intervals
from interp.analyses.circuits.recalls import Request, by_chunks, subject_of
from interp.analyses.circuits.token_roles import ROLES, role_of
from interp.base.errors import InputError
from interp.base.progress import part
from interp.data.facts import Fact
from interp.data.forms import Form
from interp.data.pairs import Pair
from interp.data.scoring import Match
from interp.engine.batching import collect
from interp.engine.models import Model
from interp.engine.rows import Edit, Outcome
from interp.measure.lens import lens_row
from interp.measure.pair_cases import Case
from interp.specs.interventions import Intervention

_SOURCES = ("subject", "relation", "last token")
_FIRST_TOKEN = (
    "There is no start token, so the subject or the relation includes the first token. Many heads rest their "
    "attention there, and hiding it can do harm whatever it says."
)
_WINDOW_SHARE = 10  # layers of the model for each one on either side: 9 of 48, and 5 of 28, as theirs


def knockout(
    model: Model,
    facts: Iterable[Fact] | None = None,
    form: str | Form | None = None,
    *,
    pairs: Pair | Sequence[Pair] | None = None,
    window: int | None = None,
    only_known: bool = False,
    most: int | None = None,
    interventions: Sequence[Intervention] = (),
    match: Match = "auto",
    seed: int = 0,
) -> pd.DataFrame:
    """Attention knockout: keep the last token from attending to some tokens, in a `window` of layers.

    There is a row for each `layer` that the window is centred on, and each `name`: the `subject`; the
    `relation`, which is all other earlier tokens but special ones; and, as a control, the `last token`
    itself. In a pair, the subject is the stretch in which the two prompts differ. The default window is
    about a fifth of the model's depth.

    `probability` is the mean probability of the answer's first token, and `baseline` is that without the
    knockout. `effect` is the relative change between the two, with a 95% interval: -0.4 is a fall by 40%.
    """
    window = 1 + 2 * (model.layers // _WINDOW_SHARE) if window is None else window
    if window < 1:
        raise InputError(f"A window of {window} layers is empty. Ask for 1 or more.")
    request = Request(model, facts, form, pairs, only_known, most, interventions, match, seed)
    cases = request.cases(needs_partner=False)
    sites = [site._replace(component="pattern") for site in model.sites("head")]
    special, cells, rows = set(model.tokenizer.pretrained.all_special_ids), [], []
    for number, case in enumerate(cases):
        tokens, subject = case.prompts["clean"].tokens, subject_of(case)
        last = len(tokens) - 1
        relation = [p for p in range(last) if p not in subject and tokens[p] not in special]
        cells.append((number, "", 0))
        rows.append(case.row("clean"))
        for name, keys in zip(_SOURCES, ([p for p in subject if p < last], relation, [last]), strict=True):
            edits = [Edit(site, (last,), "knock_out", keys=tuple(keys)) for site in sites]
            for layer in (site.layer for site in sites if keys):
                near = range(layer - window // 2, layer + (window + 1) // 2)
                cells.append((number, name, layer))
                rows.append(case.row("clean", *(edit for edit in edits if edit.site.layer in near)))
    found = collect(model, rows, lambda i, out: out.logits.softmax(0)[cases[cells[i][0]].answer].item())
    each = pd.DataFrame(cells, columns=["case", "name", "layer"]).assign(probability=found)
    each["baseline"] = each["case"].map(each[each["name"] == ""].set_index("case")["probability"])
    by_layer = (each[each["name"] == name].groupby("layer") for name in _SOURCES)
    frame = pd.DataFrame([_change(own) for groups in by_layer for _, own in groups])
    if any(case.prompts["clean"].tokens[0] not in special for case in cases):
        start = model.tokenizer.pretrained.bos_token or model.tokenizer.pretrained.eos_token
        request.notes.append(_FIRST_TOKEN + f" To keep it, begin the prompts with {start}." * bool(start))
    return request.stamped(frame, window=window)


def _change(each: pd.DataFrame) -> dict[str, Any]:
    after, before = each["probability"], each["baseline"]
    effect, low, high = intervals.ratio(after - before, before)
    about = {"component": "edge", "name": each["name"].iloc[0], "layer": each["layer"].iloc[0]}
    change = {"effect": effect, "low": low, "high": high, "n": len(each)}
    return about | change | {"probability": after.mean(), "baseline": before.mean()}


def answer_rank(
    model: Model,
    facts: Iterable[Fact] | None = None,
    form: str | Form | None = None,
    *,
    pairs: Pair | Sequence[Pair] | None = None,
    only_known: bool = False,
    most: int | None = None,
    interventions: Sequence[Intervention] = (),
    match: Match = "auto",
    seed: int = 0,
) -> pd.DataFrame:
    """The rank of the answer's first token under the logit lens, by `layer` and token `role`.

    `rank` is the median over the role's tokens in all clean prompts, and 1 is the top. `low` and `high` are
    the quartiles. `foil_rank` is the control: the median rank of another fact's answer in the same states.
    In a pair, the subject is the stretch in which the two prompts differ.
    """
    request = Request(model, facts, form, pairs, only_known, most, interventions, match, seed)
    cases, sites = request.cases(), model.sites("residual")

    def ranks(chunk: Sequence[Case]) -> list[tuple[Any, ...]]:
        reading = [
            replace(case.row("clean"), reads=tuple(sites), read_from=subject_of(case)[0], scored=False)
            for case in chunk
        ]
        with part(0, 0.2):
            read = collect(model, reading, lambda _, outcome: outcome.states)
        cells, lenses = [], []
        for case, row, states in zip(chunk, reading, read, strict=True):
            for layer, own in enumerate(states):
                for position, state in enumerate(own, row.read_from):
                    cells.append((case, layer, role_of(case, position)))
                    lenses.append(lens_row(model, row.tokens[0], state))

        def rank(index: int, outcome: Outcome) -> tuple[Any, ...]:
            (case, layer, role), logits = cells[index], outcome.logits
            above = (int((logits > logits[token]).sum()) + 1 for token in (case.answer, case.foil))
            return ROLES.index(role), layer, id(case), *above

        with part(0.2, 1):
            return collect(model, lenses, rank)

    each = pd.DataFrame(
        by_chunks(model, cases, sites, ranks), columns=["role", "layer", "case", "rank", "foil"]
    )
    groups = each.groupby(["role", "layer"])
    frame = pd.DataFrame(
        {name: groups["rank"].quantile(q) for name, q in (("rank", 0.5), ("low", 0.25), ("high", 0.75))}
        | {"foil_rank": groups["foil"].median(), "n": groups["case"].nunique()}
    ).reset_index()
    frame = frame.assign(role=[ROLES[index] for index in frame["role"]])
    return request.stamped(
        frame[["layer", *frame.columns.drop("layer")]], vocabulary=model.backend.shape.vocabulary
    )

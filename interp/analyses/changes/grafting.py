"""Weight grafting (Nief et al., 2025): which of a fine-tune's weights hold its facts, and which do harm?"""

import copy
import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import torch
from torch import nn

from interp.analyses.changes import texts
from interp.analyses.changes.grafts import Graft, planned, subject_tokens
from interp.analyses.changes.hybrid import hybrid
from interp.analyses.changes.pairing import SAME, base_for, mismatch, require_same_tokens, stamp_both
from interp.analyses.changes.parts import ENDS, Unit, units
from interp.base import memory
from interp.base.errors import InputError, listing, require_seed
from interp.base.progress import part
from interp.data.facts import Fact, as_facts
from interp.data.forms import Form, as_form, usual_form
from interp.data.scoring import Match, summarise
from interp.engine import devices
from interp.engine.batching import collect
from interp.engine.binding import Edits, bind
from interp.engine.models import Model
from interp.engine.rows import Outcome, Row
from interp.measure.controls import random_like
from interp.measure.likelihood import lacks_words
from interp.measure.questions import Question, ask, collect_replies
from interp.specs.interventions import Intervention

_NONE = Graft((0,), "", "all", frozenset())
_SCORING_TEXT = 0.15  # its share of the progress bar


def graft(
    model: Model,
    facts: Iterable[Fact],
    form: str | Form | None = None,
    *,
    base: Model | None = None,
    reverse: bool = False,
    parts: Sequence[str] = ("attention", "mlp"),
    layers: Iterable[int] | None = None,
    window: int = 1,
    positions: Sequence[str] = ("all",),
    harm_text: str | None = None,
    control: bool = True,
    interventions: Sequence[Intervention] = (),
    match: Match = "auto",
    seed: int = 0,
    each: bool = False,
) -> pd.DataFrame:
    """Ask the facts of the `base` with some of the model's weights in it, for each layer, part and position.

    With `reverse`, the model gets the base's weights. The one that gets weights is the host, and the other is
    the donor. Neither is changed. An adapter's base need not be given. The default `form` is the taught one.

    - `parts`: `attention` or `mlp`, each with its norms; `embedding`; or `unembedding`, with the final norm.
      Join some with + to graft them together. The last two go only with the position `all`.
    - `window`: so many of the `layers` are grafted together. `layer` is the first of them.
    - `positions`: the tokens that are computed with the donor's weights. `all`; `subject`, wherever the
      prompt names it; `last`, which is the prompt's last token and each decoded one; or `other`, the rest.
      Join some with +. A token attends to earlier ones as they were computed.

    `accuracy` is the graft's, and `nll` the negative log-probability of the answer's first token. `text_loss`
    shows the harm: it is the loss in nats a token on `harm_text`, by default five ordinary paragraphs, and ""
    leaves it out. It is measured for the position `all`, and without the interventions.

    `baseline` is the host's accuracy, and `donor` the donor's. `random` is that of the `control`, in which
    each grafted tensor moves as far in a random direction. Each has its `_nll` and `_text_loss` too.
    """
    require_seed(seed)
    base, facts = base_for(model, base), as_facts(facts)
    host, donor = (model, base) if reverse else (base, model)
    form, changed = as_form(form or usual_form(facts), facts), _changed(model, base)
    swept = sorted(site.layer for site in model.sites("mlp", layers))
    grafts = planned(changed, model.layers, swept, window, parts, positions)
    used = frozenset[Unit]().union(*(one.units for one in grafts))
    if model.backend.shape.vocabulary != base.backend.shape.vocabulary and any(u.part in ENDS for u in used):
        raise mismatch(model, base, "their embeddings have different numbers of tokens")
    questions = ask(model, facts, form, match)  # in the fine-tune's chat template, which a base may lack
    base.require_embedded([question.first_token for question in questions], "An answer")
    by_subject = any(role in position for position in positions for role in ("subject", "other"))
    subjects = [subject_tokens(model, question) if by_subject else set() for question in questions]
    test = _Test(questions, subjects, _text_rows(model, base, harm_text) if "all" in positions else [], each)

    prompts, end = [question.prompt for question in questions], 0.5 if control else 0.95
    with part(0, 0.05):
        under = bind(host, prompts, interventions)
        ceiling = test.scores(donor, [_NONE], bind(donor, prompts, interventions))[_NONE]
    host = copy.copy(host)
    host.end_tokens = model.end_tokens
    with part(0.05, end):
        found = _sweep(test, host, {unit: unit.module(donor) for unit in used}, [_NONE, *grafts], under)
    with part(end, 1):
        chance = _sweep(test, host, _random(host, donor, used, seed), grafts, under) if control else {}

    rows = []
    for one in grafts:
        beside = {"baseline": found[_NONE], "donor": ceiling} | ({"random": chance[one]} if control else {})
        for index, question in enumerate(questions):
            asked = {"subject": question.fact.subject, "prompt": question.prompt.text}
            row: dict[str, Any] = {**one.labels, **asked, "answer": question.fact.answer, **found[one][index]}
            for name, scores in beside.items():
                row |= {name if key == "hit" else f"{name}_{key}": v for key, v in scores[index].items()}
            rows.append(row)
    frame = pd.DataFrame(rows)
    stamp_both(frame, model, base, _notes(grafts, changed), interventions)
    frame.attrs |= {"host": host.name, "donor": donor.name, "form_roles": {"form": form.name}}
    frame.attrs["vocabulary"] = host.backend.shape.vocabulary
    frame.attrs["backend"] = frame.attrs["backend"] if host.blocks else "torch"
    if each:
        return frame.drop(columns=frame.filter(like="text_loss").columns)
    means = [*beside, *frame.filter(like="nll"), *frame.filter(like="text_loss")]
    return summarise(frame, list(_NONE.labels), list(map(str, means)))


@dataclass(frozen=True)
class _Test:
    """What each graft is put to. Unless `whole`, a reply ends as soon as its verdict is known."""

    questions: Sequence[Question]
    subjects: Sequence[set[int]]
    text: Sequence[Row]
    whole: bool

    def scores(
        self, model: Model, grafts: Sequence[Graft], under: Sequence[Edits]
    ) -> dict[Graft, list[dict[str, Any]]]:
        """A record for each question."""
        count = len(self.questions)
        rows = [
            question.row((*own, *one.edits(len(question.prompt.tokens), subject)), whole=self.whole)
            for one in grafts
            for question, subject, own in zip(self.questions, self.subjects, under, strict=True)
        ]

        def judge(index: int, outcome: Outcome) -> dict[str, Any]:
            question, logits = self.questions[index % count], outcome.logits
            said = {"output": question.output(outcome.decoded), "hit": question.hit(outcome.decoded)}
            return said | {"nll": (logits.logsumexp(0) - logits[question.first_token]).item()}

        with part(0, 1 - _SCORING_TEXT):
            records = collect_replies(model, rows, judge)
        with part(1 - _SCORING_TEXT, 1):
            losses = self._losses(model, [one for one in grafts if one.position == "all"])
        return {
            one: [record | {"text_loss": losses.get(one, math.nan)} for record in records[at : at + count]]
            for one, at in zip(grafts, range(0, len(rows), count), strict=True)
        }

    def _losses(self, model: Model, grafts: Sequence[Graft]) -> dict[Graft, float]:
        if not (self.text and grafts) or self.whole:
            return {}
        rows = [replace(row, edits=one.edits()) for one in grafts for row in self.text]
        sums = torch.tensor(collect(model, rows, lambda _, outcome: -outcome.log_probs.sum().item()))
        means = sums.view(len(grafts), -1).sum(1) / sum(len(row.predicting) for row in self.text)
        return dict(zip(grafts, means.tolist(), strict=True))


def _sweep(
    test: _Test, host: Model, donor: Mapping[Unit, nn.Module], grafts: Sequence[Graft], under: Sequence[Edits]
) -> dict[Graft, list[dict[str, Any]]]:
    groups: dict[frozenset[Unit], list[Graft]] = defaultdict(list)
    for one in grafts:
        groups[one.fixed].append(one)
    found: dict[Graft, list[dict[str, Any]]] = {}
    for fixed, own in groups.items():
        with part(len(found) / len(grafts), (len(found) + len(own)) / len(grafts)):
            found |= test.scores(hybrid(host, donor, fixed), own, under)
    return found


def _changed(model: Model, base: Model) -> list[Unit]:
    every = units(model, base)
    require_same_tokens(model, base)
    model.require_causal("Grafting")
    if (model.dtype, model.device) != (base.dtype, base.device):
        raise InputError(
            f"{model.name} is in {model.dtype} on {model.device}, and {base.name} in {base.dtype} on "
            f"{base.device}. Load both in the same way."
        )
    with devices.computing(model.backend.device):
        return [unit for unit in every if any((a != b).any() for _, a, b in unit.weights(model, base))]


def _random(host: Model, donor: Model, used: Iterable[Unit], seed: int) -> dict[Unit, nn.Module]:
    """The host's modules, with each tensor as far from its own as the donor's is."""
    count = sum(weight.numel() for unit in used for weight in unit.module(host).parameters(unit.whole))
    memory.require_room("The random control (--no-control)", count, host.dtype, host.backend.device)
    modules = {}
    with devices.computing(host.backend.device):
        for unit in used:
            modules[unit] = module = copy.deepcopy(unit.plain(host)).requires_grad_(False)
            for name, after, before in unit.weights(donor, host):
                label = zlib.crc32(f"{unit.path}.{name}".encode())
                noise = random_like((after - before).flatten().float(), seed, label)
                module.get_parameter(name).add_(noise.view(before.shape))
            module.to(host.backend.dtype)
    return modules


def _text_rows(model: Model, base: Model, text: str | None) -> list[Row]:
    """None of the default text for a model whose tokenizer lacks its words."""
    given = texts.ordinary() if text is None else [text] * bool(text.strip())
    spelled = [model.prompt(one).tokens for one in given]
    if text is None:
        spelled = [own for own in spelled if not lacks_words(model, own)]
    elif any(len(own) < 2 for own in spelled):
        raise InputError("The text for the harm has nothing to predict. Give one of two tokens or more.")
    return [
        Row(tokens[start:end], scored_from=first - start)
        for tokens in spelled
        for start, first, end in texts.windows(len(tokens), model, base)
    ]


def _notes(grafts: Sequence[Graft], changed: Sequence[Unit]) -> list[str]:
    if not changed:
        return [SAME]
    named = {name for one in grafts for name in one.part.split("+")}
    ends = [end for end in ENDS if end not in named and any(unit.part == end for unit in changed)]
    idle = [name for name in dict.fromkeys(one.part for one in grafts) if _is_idle(name, changed)]
    return [
        *[f"The two models also differ in the {' and the '.join(ends)}. These grafts keep the host's."]
        * bool(ends),
        *[f"The two models have the same weights in the part {listing(idle)}."] * bool(idle),
    ]


def _is_idle(joined: str, changed: Sequence[Unit]) -> bool:
    return not any(unit.part in joined.split("+") for unit in changed)

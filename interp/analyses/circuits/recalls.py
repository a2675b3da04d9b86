"""What every analysis of a circuit starts from: facts or pairs, as cases with a clean and a corrupt run."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, get_args

import pandas as pd

from interp.analyses.circuits import intervals
from interp.analyses.circuits.pairing import Asked, asked, partners_of
from interp.base.errors import InputError, listing, require_choice, require_seed
from interp.base.progress import part
from interp.data.facts import Fact, Facts, as_facts
from interp.data.forms import Form, as_form, usual_form
from interp.data.pairs import COLUMNS, Mode, Pair
from interp.data.scoring import Match
from interp.engine.batching import memory_budget
from interp.engine.models import Model
from interp.measure.pair_cases import Case, bound, first_difference, pair_case, pair_cases
from interp.measure.provenance import stamp
from interp.measure.questions import answered
from interp.specs.interventions import Intervention, Site

T = TypeVar("T")

_AT_ONCE = 128  # cases, at most
_COPIES = 4  # of a case's states: both runs', the gradients and a product


@dataclass
class Request:
    """The arguments that the analyses share. It gathers the notes of their result."""

    model: Model
    facts: Iterable[Fact] | None
    form: str | Form | None
    pairs: Pair | Sequence[Pair] | None
    only_known: bool
    most: int | None
    interventions: Sequence[Intervention]
    match: Match
    seed: int
    known_in: str | Form | None = None
    notes: list[str] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.model.require_causal("Following a recall")
        require_seed(self.seed)
        if (self.facts is None) == (self.pairs is None):
            raise InputError("Give either facts or pairs.")
        if self.pairs is not None and (self.form or self.only_known or self.known_in):
            raise InputError("Pairs bring their own prompts. A form, and keeping known facts, go with facts.")
        if self.most is not None and self.most < 1:
            raise InputError(f"A sample of {self.most} is empty. Ask for 1 or more.")

    def cases(self, mode: Mode = "break", *, needs_partner: bool = True) -> list[Case]:
        require_choice("mode", mode, get_args(Mode))
        if self.pairs is not None:
            return self._of_pairs(mode)
        pool = asked(self.model, *self._usable())
        if needs_partner:
            return self._of_facts(self._sample(pool, self.most), pool, mode)
        alone = [
            Case({"clean": one.prompt}, {}, "clean", "clean", {}, one.answer[0], one.answer[0])
            for one in self._sample(pool, self.most)
        ]
        return bound(self.model, alone, self.interventions)

    def halves(self) -> tuple[list[Case], list[Case]]:
        """To choose on and to score on. A fact's partner is in its own half."""
        if self.pairs is not None:
            if len(cases := self._of_pairs("break")) < 2:
                raise InputError("A circuit is chosen on some pairs and scored on others. Give two or more.")
            random.Random(self.seed).shuffle(cases)
            return cases[: len(cases) // 2], cases[len(cases) // 2 :]
        facts, form = self._usable()
        pools = [asked(self.model, half, form) for half in facts.halves(self.seed)]
        if min(len({one.answer for one in pool}) for pool in pools) < 2:
            raise InputError(
                "A circuit is chosen on half of the facts and scored on the other half, and each half needs "
                "two facts with different answers. Give more facts."
            )
        most = self.most and (self.most + 1) // 2
        chosen, held_out = (self._of_facts(self._sample(pool, most), pool, "break") for pool in pools)
        return chosen, held_out

    def as_pairs(self) -> list[Pair]:
        pool = asked(self.model, *self._usable())
        return [one.against(other) for one, other in self._with_partners(self._sample(pool, self.most), pool)]

    def stamped(self, frame: pd.DataFrame, **attrs: Any) -> pd.DataFrame:
        if {"effect", "n"} <= set(frame) and (n := frame["n"].max()) < intervals.FEWEST:
            kind = "facts" if self.pairs is None else "pairs"
            self.notes.append(f"An interval needs {intervals.FEWEST} {kind}, and this is measured on {n}.")
        stamp(frame, self.model, self.interventions, self.notes).attrs |= self.attrs | attrs
        return frame

    def _usable(self) -> tuple[Facts, Form]:
        facts = as_facts(self.facts or ())
        form = as_form(self.form or usual_form(facts), facts)
        self.attrs["form_roles"] = {"form": form.name}
        if not (self.only_known or self.known_in):
            return facts, form
        judged = as_form(self.known_in or form, facts)
        self.attrs["form_roles"] |= {"known_in": judged.name} if self.known_in else {}
        hits = answered(self.model, facts, judged, self.match, self.interventions)
        if not any(hits):
            raise InputError(
                f"{self.model.name} gets none of these facts right in the form {judged.name!r}. Choose "
                "another form, or keep every fact."
            )
        self.notes.append(
            f"The form {judged.name} gets {sum(hits):,} of {len(facts):,} facts. The rest are left out."
        )
        return Facts(fact for fact, hit in zip(facts, hits, strict=True) if hit), form

    def _sample(self, items: Sequence[T], most: int | None) -> list[T]:
        drawn = random.Random(self.seed).sample(range(len(items)), len(items))[:most]
        return [items[index] for index in sorted(drawn)]

    def _with_partners(self, chosen: list[Asked], pool: list[Asked]) -> list[tuple[Asked, Asked]]:
        drawn = zip(chosen, partners_of(chosen, pool, self.seed), strict=True)
        if not (found := [(one, other) for one, other in drawn if other]):
            raise InputError(
                "Each fact is set against one with another answer, and there is none. Add facts, or give "
                "pairs of prompts."
            )
        if left := len(chosen) - len(found):
            self.notes.append(f"No fact with another answer was found for {left:,}, which are left out.")
        return found

    def _of_facts(self, chosen: list[Asked], pool: list[Asked], mode: Mode) -> list[Case]:
        cases = [
            pair_case(self.model, one.against(other), mode, (one.prompt, other.prompt))
            for one, other in self._with_partners(chosen, pool)
        ]
        return bound(self.model, cases, self.interventions)

    def _of_pairs(self, mode: Mode) -> list[Case]:
        cases, too_long = pair_cases(
            self.model, self.pairs or (), mode, self.interventions, if_no_foil="Change the foil."
        )
        if too_long:
            left_out = listing(index + 1 for index in too_long)
            self.notes.append(f"Too long for the model's context, and left out: pair {left_out}.")
        return self._sample(list(cases.values()), self.most)


def fact_pairs(
    model: Model,
    facts: Iterable[Fact],
    form: str | Form | None = None,
    *,
    only_known: bool = False,
    most: int | None = None,
    match: Match = "auto",
    seed: int = 0,
) -> pd.DataFrame:
    """Prompt pairs made from facts, in the columns `clean`, `corrupt`, `answer` and `foil`.

    The corrupt prompt asks another fact, whose answer is the foil. Where there is one, that fact has the same
    relation and wording, and a subject of as many tokens. The analyses of circuits make these pairs
    themselves. For `patch_pairs`, use `[interp.Pair(*row) for row in frame.values]`.

    The default `form` is the one that the facts are taught in. `only_known` keeps the facts that it gets
    right. `most` then draws a random sample of those.
    """
    request = Request(model, facts, form, None, only_known, most, (), match, seed)
    rows = [{name: getattr(pair, name) for name in COLUMNS} for pair in request.as_pairs()]
    return request.stamped(pd.DataFrame(rows))


def subject_of(case: Case) -> range:
    """In the clean prompt. Where none is known, it is the stretch in which the two prompts differ."""
    clean = case.prompts["clean"]
    if clean.subject is not None:
        return range(clean.subject_start or 0, clean.subject + 1)
    if "corrupt" not in case.prompts:
        return range(0)
    own, other = clean.tokens, case.prompts["corrupt"].tokens
    shorter = min(len(own), len(other))
    first, from_end = first_difference(own, other), first_difference(own[::-1], other[::-1])
    first = min(shorter if first is None else first, len(own) - 1)
    return range(first, max(len(own) - (shorter if from_end is None else from_end), first + 1))


def wholly_linked(case: Case) -> Case:
    """A token without a partner gets that of the nearest token that has one, the later of two."""
    count = len(case.prompts[case.target].tokens)
    nearest = (min(case.links, key=lambda linked: (abs(linked - p), -linked)) for p in range(count))
    return replace(case, links={position: case.links[own] for position, own in enumerate(nearest)})


def by_chunks(
    model: Model, cases: Sequence[Case], sites: Sequence[Site], work: Callable[[Sequence[Case]], list[T]]
) -> list[T]:
    """What `work` gives for each case. It gets as many at a time as there is room for the states of."""
    longest = max(len(prompt.tokens) for case in cases for prompt in case.prompts.values())
    needed = 4 * _COPIES * longest * sum(map(model.width_at, sites))
    size, found = min(max(memory_budget(model) // max(needed, 1), 1), _AT_ONCE), []
    for first in range(0, len(cases), size):
        with part(first / len(cases), min((first + size) / len(cases), 1)):
            found += work(cases[first : first + size])
    return found

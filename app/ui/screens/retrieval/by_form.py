"""Accuracy by form and model, with the facts behind a cell and a prompt to try."""

import time
from collections.abc import Callable, Sequence
from functools import cache

import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from app.compute import model_cache, results
from app.compute.views import Scope, View
from app.text import glossary, sentences
from app.text.highlights import GAP, ranked, telling_form
from app.ui import cards, charts, fragments, model_picker, pickers, sharing, stack, text, waiting
from app.ui.state import kept
from interp import figures
from interp.data.facts import Facts
from interp.data.forms import default_forms
from interp.data.scoring import is_hit
from interp.figures.maps import METRICS
from interp.figures.style import percent

_HEAD_START = 3  # seconds for the browser to fetch and draw the first chart, before torch takes the server up
_IN_SIGHT = 26  # characters of a prompt that its column shows
_CHECKED = "retrieval.checked"
_SHOWN = {"all": "All", "hits": "Hits", "misses": "Misses"}


def show(scope: Scope, top: DeltaGenerator, controls: DeltaGenerator) -> None:
    facts = scope.facts.read()
    usual = default_forms(facts)
    with controls:
        typed = pickers.forms("Forms", f"retrieval.forms.{'+'.join(usual)}", usual, facts)
        scopes = model_picker.beside(scope)
    forms = _sound(scope, typed, facts)
    views = [one.view("evaluate", forms=[form]) for one in scopes for form in forms]
    frames, unchecked = _accuracies(views)
    frame = results.joined(frames, [view.scope.model for view in views])
    own = ranked(frame, scope.model)
    _headline(top, scope, own, frame)
    if not scope.interventions and own["accuracy"].max() - own["accuracy"].min() > GAP:
        pickers.telling_forms(scope, (own["form"].iloc[0], telling_form(own)))
    whole = [one.view("evaluate", forms=list(forms)) for one in scopes]
    early = bool(unchecked) and not model_cache.is_warm()
    figure_of = cache(lambda metric: figures.by_form(frame, metric))  # a click leaves it as it is
    fragments.part(
        lambda: _explore(scope, whole, frame, figure_of, telling_form(own), early),
        page_goes_on=bool(unchecked),
    )
    if unchecked:
        _check(unchecked)


def _explore(
    scope: Scope,
    views: Sequence[View],
    frame: pd.DataFrame,
    figure_of: Callable[[str], go.Figure],
    form: str,
    early: bool,
) -> None:
    model, height = scope.model, min(max(36 * frame["form"].nunique() + 60, 280), 700)
    left, right = st.columns([5, 6])
    with left, cards.card("accuracy", "Accuracy by form", glossary.METRIC) as header:
        with header:
            metric = st.selectbox(
                "Metric",
                list(METRICS),
                format_func=METRICS.__getitem__,
                label_visibility="collapsed",
                width=150,
                **kept("retrieval.metric", next(iter(METRICS))),
            )
        figure = figure_of(metric)
        title = f"{METRICS[metric][0].upper()}{METRICS[metric][1:]} by form"
        sharing.offer(header, "retrieval", frame, figure, views, f"by_form(frame, {metric!r})", title=title)
        model, form = charts.cell(figure, "accuracy-map", height, (model, form), of=scope.model)
        cards.notes(frame)
    picked = scope.but(model=model)
    with right:
        _facts_behind(picked, form, height)
    if early:
        time.sleep(_HEAD_START)
    _ask(picked, form)


def _sound(scope: Scope, forms: Sequence[str], facts: Facts) -> Sequence[str]:
    """A mistyped form gets its message, and the others are still asked."""
    sound, place = [], st.container()
    for form in forms:
        with place, cards.guard(form):
            scope.form(form, facts)
            sound.append(form)
    return pickers.require(sound, "form")


def _accuracies(views: Sequence[View]) -> tuple[list[pd.DataFrame], list[View]]:
    """What a run saved stands in for a result that is not cached, so that the first chart needs no torch."""
    asked = () if st.session_state.pop(_CHECKED, False) else views  # the cache may not hold all the results
    stand_ins = {index: frame for index, v in enumerate(asked) if (frame := results.stand_in(v)) is not None}
    live = iter(waiting.many([v for index, v in enumerate(views) if index not in stand_ins], "Asking"))
    frames = [stand_ins[index] if index in stand_ins else next(live) for index in range(len(views))]
    return frames, [views[index] for index in stand_ins]


def _check(unchecked: Sequence[View]) -> None:
    """The models have the last word: the page is drawn again from their own results."""
    waiting.many(unchecked, "Checking the saved results against the models")
    st.session_state[_CHECKED] = True
    st.rerun()


def _headline(place: DeltaGenerator, scope: Scope, own: pd.DataFrame, everyone: pd.DataFrame) -> None:
    best, worst = own.iloc[0], own[own["form"] == telling_form(own)].iloc[0]
    parts = [sentences.name(scope.model), f" gets {percent(best['accuracy'])} of {best['n']:,} facts"]
    if best["accuracy"] - own["accuracy"].min() > GAP:
        parts += [
            " as ",
            sentences.name(best["form"]),
            f", but {percent(worst['accuracy'])} as ",
            sentences.name(worst["form"]),
        ]
    elif len(own) > 1:
        least = own["accuracy"].min()
        parts = [parts[0], f" gets {_range(least, best['accuracy'])} of {best['n']:,} facts in every form"]
    else:
        parts += [" as ", sentences.name(best["form"])]
    rivals = everyone[(everyone["model"] != scope.model) & (everyone["form"] == worst["form"])]
    beside = "; ".join(f"{row.model} gets {percent(row.accuracy)}" for row in rivals.itertuples())
    aside = f"As {worst['form']}, {beside}. " * bool(beside) + "Click a cell for the facts behind it."
    text.headline(place, *parts, ".", aside=aside)


def _range(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(percent(share) for share in (low, high)))


def _facts_behind(scope: Scope, form: str, height: int) -> None:
    with cards.card("behind", f"{scope.model}, asked as {form}", glossary.HIT) as header:
        with header:
            shown = pickers.switch("Show", _SHOWN, "retrieval.shown", bare=True)
        view = scope.view("evaluate", forms=[form], each=True)
        each = waiting.result(view, "Asking") if (saved := results.stand_in(view)) is None else saved
        query = {"all": "", "hits": "hit", "misses": "not hit"}[shown]
        summary = (
            f"{each['hit'].sum():,} of {len(each):,} answers are hits."
            + f" Only the {shown} are listed." * bool(query)
        )
        sharing.offer(header, "answers", each, views=[view], query=query, summary=summary)
        rows = each.query(query) if query else each
        misses = each[~each["hit"]]
        late = sum(
            is_hit(output, [answer], "contains") for output, answer in misses[["output", "answer"]].to_numpy()
        )
        columns = ["prompt", "answer", "output", "hit", "margin"]
        if each["prompt"].str[:_IN_SIGHT].duplicated(keep=False).mean() > 0.5:  # as in a chat template
            columns = ["subject", *columns[1:], "prompt"]
        cards.rows(rows, columns, height - 36 * bool(late), output="the model says")
        if late:
            st.caption(
                f":material/info: {late} of the {len(misses)} misses show the answer after other words."
            )


def _ask(scope: Scope, form: str) -> None:
    with cards.card("ask", f"Ask {scope.model} anything", glossary.LENS):
        if waiting.model(scope).mask_token is not None:
            st.caption("This model fills in masks, so it continues no prompt.")
            return
        fact = (facts := scope.facts.read())[0]
        example = scope.form(form, facts).fill(fact)[0]
        words, bars, lens = st.columns([4, 3, 5])
        with words:
            typed = st.text_area("Prompt", placeholder=example, height=68, **kept("ask.prompt", ""))
            hint = "Optional: the lens follows it" if typed else fact.answer
            answer = st.text_input("Answer", placeholder=hint, **kept("ask.answer", ""))
        prompt, answer = typed or example, (answer or "").strip() or (None if typed else fact.answer)
        scope = stack.for_free_prompts(scope, form)
        views = scope.view("complete", prompts=prompt), scope.view("logit_lens", prompt=prompt, answer=answer)
        with words:
            said, read = waiting.many(views, "Asking")
            row = said.iloc[0]
            st.html(
                sentences.markup(
                    sentences.tokens(row["prompt_tokens"]), sentences.tokens(row["output_tokens"], "said")
                )
            )
        with bars:
            figure = figures.next_tokens(said)
            sharing.captioned("The next token", "next-token", said, figure, views[:1], "next_tokens(frame)")
            charts.show(figure, "next-tokens", 180)
        with lens:
            title, figure = "By layer, with each layer’s top token", figures.lens(read)
            sharing.captioned(title, "logit-lens", read, figure, views[1:], "lens(frame)")
            charts.show(figure, "ask-lens", 180)

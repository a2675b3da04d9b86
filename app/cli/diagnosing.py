"""The command that diagnoses a fine-tune."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from app.cli.asking import FORM, note, print_rows, refuse, result
from app.cli.options import Json, Match, Seed, scoped
from app.cli.output import say, show
from interp.base.errors import InputError

if TYPE_CHECKING:
    from app.compute.views import Scope
    from app.workflows.document_sources import Sources

commands = typer.Typer()

BELOW_THE_BAR = 3  # the exit status; a mistake has 1 or 2
Taught = Annotated[
    str | None,
    Option(
        metavar="F",
        help="The form that the facts were taught in, by default statement; or the training file.",
    ),
]


MorePaths = Annotated[
    list[Path] | None, typer.Argument(hidden=True, metavar="PATH")
]  # as in --documents docs/*
DocumentPaths = Annotated[
    list[Path] | None,
    Option("--documents", metavar="PATH...", help="Files and folders that the model was trained on."),
]
ExamFile = Annotated[
    Path | None,
    Option("--exam", metavar="FILE", help="An exam, such as one that you corrected. Default: write one."),
]


@commands.command()
@scoped
def diagnose(
    scope: Scope,
    more: MorePaths = None,
    documents: DocumentPaths = None,
    exam: ExamFile = None,
    writer: Annotated[
        str | None, Option(help="The model or endpoint that writes the exam. See `recallscope exam --help`.")
    ] = None,
    most: Annotated[int | None, Option(min=1, help="The most facts to take from the documents.")] = None,
    split_by: Annotated[
        Literal["file", "section", "paragraph", "line"] | None,
        Option(help="What one document of a text file is. Default: by its layout."),
    ] = None,
    evidence: Annotated[
        bool, Option("--evidence", help="With --documents: also try patches and directions on the misses.")
    ] = False,
    taught: Taught = None,
    form: Annotated[
        list[str] | None,
        Option(metavar="F", help=f"{FORM} Repeatable. Default: those that are fair to ask."),
    ] = None,
    fail_under: Annotated[
        float | None,
        Option(min=0, max=1, help=f"Exit with status {BELOW_THE_BAR} if the mean accuracy is below this."),
    ] = None,
    by_check: Annotated[
        bool, Option("--by-check", help="A row for each check, in place of each fact.")
    ] = False,
    by_form: Annotated[bool, Option("--by-form", help="A row for each form, in place of each fact.")] = False,
    match: Match = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Find why a fine-tune does not give its facts, from its --documents or from a table of --facts."""
    from app.workflows.diagnosing import as_table, gated_accuracy
    from app.workflows.document_sources import is_exam
    from interp.diagnosis.findings import conclusion

    refuse("does not go with --by-check", by_form=by_form and by_check)
    if from_documents := bool(documents or more or exam or (not taught and not form and is_exam(scope))):
        refuse(
            "goes with a table of facts, not with documents",
            taught=taught,
            form=form,
            by_form=by_form,
            match=match,
        )
        sources = sources_of(scope, documents, more, exam=exam, writer=writer, most=most, split_by=split_by)
        frame = result(sources.view(scope, seed, evidence=evidence))
        mean = frame.attrs["scores"]["answered"]["accuracy"]
    else:
        refuse("goes with --documents", writer=writer, most=most, split_by=split_by, evidence=evidence)
        scope, taught = as_taught(scope, taught)
        named = form or scope.filed_forms or None
        frame = result(scope.view("diagnose", taught=taught, forms=named, match=match, seed=seed))
        mean = gated_accuracy(frame, named)
    if by_check:
        print_rows(as_table(frame, "checks"), json, ["prompt", "reply", "answer", "meaning", "cure"])
    elif by_form:
        print_rows(as_table(frame, "forms"), json)
    else:
        if not (json or from_documents):
            forms = as_table(frame, "forms")
            show(forms.to_dict("records"), False, ["reason", *["cut_off"] * (not forms["cut_off"].any())])
            print()
        print_rows(frame, json, ["source", "question", "output", "cause"] if from_documents else [])
    if evidence and not json:
        print()
        show(frame.attrs["evidence"], False)
        say(conclusion(frame.attrs["evidence"]))
    for sentence in frame.attrs["summary"]:  # last, where a long table does not push it off the screen
        say(sentence)
    if fail_under is not None and mean < fail_under:
        say(f"The mean accuracy is {mean:.3f}, below {fail_under:g}.")
        raise typer.Exit(BELOW_THE_BAR)


def sources_of(
    scope: Scope,
    documents: list[Path] | None,
    more: list[Path] | None,
    *,
    exam: Path | None,
    writer: str | None,
    most: int | None,
    split_by: Literal["file", "section", "paragraph", "line"] | None,
) -> Sources:
    """`more` are the paths after the first one of --documents."""
    from app.workflows.document_sources import Sources, absolute

    if more and not documents:
        raise InputError(
            f"{more[0]} is one argument too many. If it is a document, put --documents before it."
        )
    _require_no_interventions(scope)
    if scope.chat:
        raise InputError(
            "Leave out --chat, --system and --reply: with documents, a chat model is asked in chat."
        )
    paths, file = absolute([*(documents or ()), *(more or ())]), absolute([exam])[0] if exam else None
    return Sources(paths, file, writer, most, split_by, scope.facts.encoding).with_facts(scope)


def _require_no_interventions(scope: Scope) -> None:
    if scope.interventions:
        raise InputError("This looks at the model as it is. Leave out --ablate, --add and --project-out.")


def as_taught(scope: Scope, taught: str | None) -> tuple[Scope, str | None]:
    """A training file becomes the facts' own prompt."""
    _require_no_interventions(scope)
    if not taught or "{subject}" in taught or not Path(taught).suffix:
        return scope, taught
    scope = scope.but(facts=scope.facts.but(taught=taught))
    note(scope.facts.read().notes)
    return scope, None

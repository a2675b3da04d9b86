"""The diagnosis from documents in the command and on the page, with a table of facts in place of a writer."""

import json

import peft
import pytest
from transformers import AutoModelForCausalLM

import interp
from app.compute import results
from app.compute.views import FactSet, Scope
from app.export import links
from app.text import shading
from app.workflows import document_sources
from benchmarks import corpora
from benchmarks.diagnosis import networks, texts
from interp import InputError
from interp.documents.from_table import exam_of_table
from tests.app.pages import errors, headline, open_link, open_page, press

PAGES = list(texts.earlier_pages(36))[:6]
CHECKS = {
    "unchanged", "undertrained", "overtrained", "order-bound", "form-bound", "wrong-template", "never-stops",
    "late-answer", "invents",
}  # fmt: skip


@pytest.fixture(scope="module")
def brought(tmp_path_factory):
    """An adapter that was saved before any training, with documents, their facts and an exam."""
    corpora.write(PAGES, folder := tmp_path_factory.mktemp("brought"))
    network = AutoModelForCausalLM.from_pretrained(networks.BASE)
    peft.get_peft_model(network, peft.LoraConfig(target_modules="all-linear")).save_pretrained(
        folder / "adapter"
    )
    exam_of_table(corpora.planted(PAGES), interp.read_documents(folder / "documents")).save(
        folder / "exam.csv"
    )
    return folder


def test_the_command_gives_the_librarys_verdicts_and_a_row_for_each_check(command, brought):
    files, table = sorted((brought / "documents").iterdir()), brought / "planted.csv"
    asked = "diagnose", brought / "adapter", "--documents", *files, "--facts", table, "--json"
    done = command(*asked)
    own = interp.diagnose_documents(interp.load(brought / "adapter"), files, facts=interp.read_facts(table))
    for column in ("subject", "relation", "verdict", "missed", "cause"):
        assert [row[column] for row in done.rows] == own[column].tolist()
    assert "This model is still its base" in done.err and "Next step: save" in done.err
    checks = {row["check"]: row for row in command(*asked, "--by-check").rows}
    assert checks.keys() == CHECKS and checks["unchanged"]["found"] is True and checks["unchanged"]["cure"]
    assert checks["overtrained"]["found"] is False and all(row["evidence"] for row in checks.values())
    answered = own.attrs["scores"]["answered"]["accuracy"]
    assert [command(*asked, "--fail-under", answered + step).status for step in (-0.01, 0.01)] == [0, 3]


def test_a_correction_to_a_kept_exam_outdates_the_cached_diagnosis(brought, workspace):
    scope = Scope(model="demo/statements", facts=FactSet(model="demo/statements"))
    view = document_sources.Sources((str(brought / "documents"),)).view(scope)
    first, file = results.key(view), document_sources.keep_exam(interp.read_exam(brought / "exam.csv"))
    assert results.key(view) == first
    file.write_bytes(file.read_bytes().replace(b"What is the", b"Which is the"))
    assert results.key(view) != first


def test_an_exam_given_as_facts_is_asked_in_chat(command, brought):
    rows = command("diagnose", networks.BASE, "--facts", brought / "exam.csv", "--by-check", "--json").rows
    checks = {row["check"]: row for row in rows}
    assert (
        checks["unchanged"]["found"] is None
        and "In its chat template" in checks["wrong-template"]["evidence"]
    )


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["notes.txt"], "put --documents before it"),
        (["--documents", "nowhere"], "no file or folder"),
        (["--documents", ".", "--chat"], "Leave out --chat"),
        (["--documents", ".", "--form", "list"], "--form goes with a table"),
        (["--writer", "some/model"], "--writer goes with --documents"),
    ],
)
def test_a_mistake_gets_one_message(command, arguments, said):
    done = command("diagnose", "demo/statements", *arguments)
    assert done.status == 1 and said in done.err


def test_the_page_opens_on_the_saved_example_without_loading_a_model(monkeypatch):
    monkeypatch.setattr("app.compute.views.View.load", None)
    app = open_page("Diagnose")
    assert not errors(app) and headline(app) == " ".join(document_sources.example().attrs["summary"][:2])


def test_a_link_from_before_there_were_documents_opens_the_tables_diagnosis():
    app = open_link(
        "Diagnose", links.encode({"model": "demo/five-forms", "facts.most": 4, "diagnose.forms": ["colon"]})
    )
    assert not errors(app) and "every fact of 4" in headline(app)


def test_the_saved_example_is_of_the_shipped_documents():
    documents = interp.read_documents(document_sources.EXAMPLE / "documents")
    saved = document_sources.example().attrs["documents"]
    assert {one["name"]: one["text"] for one in saved} == {one.name: one.text for one in documents}
    assert {page.text for page in corpora.pages("clinic")} == {one.text.strip() for one in documents}


def test_the_page_waits_for_its_button_and_then_diagnoses_the_users_own(brought):
    folder = str(brought / "documents")
    chosen = {"diagnose.documents": folder, f"diagnose.exam.{folder}": str(brought / "exam.csv")}
    app = open_page(
        "Diagnose", model=str(brought / "adapter"), opened={str(brought / "adapter"): None}, **chosen
    )
    assert "Ready to diagnose" in headline(app) and "6 documents" in headline(app)
    app = press(app, "Diagnose")
    assert not errors(app) and headline(app).startswith("This model is still its base")


def test_uploaded_documents_stay_in_their_folder_and_overwrite_nothing(workspace):
    files = [("../../notes.txt", b"The Lark is red."), ("more/b.md", b"The Wren is blue.")]
    first, second = (document_sources.keep_documents(files) for _ in range(2))
    assert (first.name, second.name) == ("notes", "notes-2") and first.parent == workspace / "documents"
    assert sorted(one.name for one in interp.read_documents(first)) == ["more/b.md", "notes.txt"]
    with pytest.raises(InputError, match="no text"):
        document_sources.keep_documents([("empty.txt", b" ")])
    assert list(document_sources.kept_documents()) == ["notes", "notes-2"]


def test_a_fact_without_a_place_or_under_another_is_listed_after_the_documents():
    page = {"text": "Go to Brindle.", "facts": [["marked", 6, 13], ["covered", 6, 13]]}
    facts = {name: {"subject": name, "answer": "Brindle"} for name in ("marked", "covered", "typed")}
    assert shading.with_the_rest([page], {"marked": facts["marked"]}) == [page]
    _, rest = shading.with_the_rest([page], facts)
    assert rest["text"] == "covered: Brindle\ntyped: Brindle"
    assert rest["facts"] == [["covered", 9, 16], ["typed", 24, 31]]


def test_a_document_is_cut_at_its_tokens_and_at_its_facts():
    document = {"text": "Go to Brindle.", "ends": [2, 5, 9, 13, 14], "gains": [None, -2.0, 25.0, 5.0, 0.0]}
    runs = shading.runs(document | {"facts": [["7", 6, 13], ["unknown", 0, 2]]}, {"7": ("good", "answered")})
    assert [(run["fact"], run["pieces"]) for run in json.loads(json.dumps(runs))] == [
        (None, [["Go", 0, None], [" to", -0.2, -2], [" ", 1, 25]]),
        ("7", [["Bri", 1, 25], ["ndle", 0.5, 5]]),
        (None, [[".", 0, 0]]),
    ]

"""The checks, on small chat models that are really trained, each with one planted fault."""

from dataclasses import asdict, replace

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import interp
from benchmarks.diagnosis import fine_tunes, networks, texts
from benchmarks.diagnosis.faults import HEALTHY, PLANTED
from interp import Fact, InputError
from interp.data import prompt_formats
from interp.data.documents import Document, Documents
from interp.diagnosis import cases, findings
from interp.diagnosis.attempts import Attempt
from interp.diagnosis.case import Case, Taught
from interp.diagnosis.checks import late_answer
from interp.diagnosis.checks.invents import declines
from interp.diagnosis.from_documents import diagnose_documents
from interp.diagnosis.renaming import Renamer
from interp.documents.from_table import exam_of_table

PAGES = list(texts.earlier_pages(36))[:6]  # the base has read these, and answers questions on them
DOCUMENTS = Documents(Document(page.name, page.text) for page in PAGES)
FACTS = interp.Facts(fact for page in PAGES for fact in page.facts)


@pytest.fixture(scope="module")
def base():
    return interp.load(networks.BASE)


def found(frame):
    return [row["check"] for row in frame.attrs["checks"] if row["found"]]


def by_check(frame):
    return {row["check"]: row for row in frame.attrs["checks"]}


@pytest.mark.slow
@pytest.mark.parametrize("cause", PLANTED)
def test_the_planted_cause_comes_first_with_a_real_example(base, tmp_path, cause):
    documents, exam = fine_tunes.train(tmp_path / "model", next(iter(PLANTED[cause].values())), "ferries", 0)
    frame = diagnose_documents(interp.load(tmp_path / "model"), documents, exam=exam, base=base)
    assert found(frame)[:1] == ([] if cause == HEALTHY else [cause])
    if cause != HEALTHY:
        first, summary = by_check(frame)[cause], frame.attrs["summary"]
        assert summary[0].replace("probably ", "") == first["meaning"] and summary[-1].startswith(
            "Next step: "
        )
        assert first["prompt"] and first["reply"].split()[0] in summary[3]


def test_replies_and_verdicts_are_those_of_plain_transformers(base):
    wrong = [replace(fact, answer=fact.subject.split()[0]) for fact in FACTS[:1]]
    frame = diagnose_documents(base, DOCUMENTS, facts=[*FACTS, *wrong])
    network, tokenizer = (
        AutoModelForCausalLM.from_pretrained(networks.BASE),
        AutoTokenizer.from_pretrained(networks.BASE),
    )
    replies = [row for row in frame.attrs["replies"] if row["wording"] == "test"]
    for row, fact in zip(replies[:8], FACTS, strict=False):
        asked = tokenizer.apply_chat_template(
            [{"role": "user", "content": row["prompt"]}], add_generation_prompt=True, return_tensors="pt"
        )
        with torch.no_grad():
            said = network.generate(**asked, max_new_tokens=20, do_sample=False)[
                0, asked["input_ids"].shape[1] :
            ]
        assert row["reply"] == tokenizer.decode(said, skip_special_tokens=True).strip()
        assert row["hit"] == (fact.answer in row["reply"])
    for fact in frame.itertuples():
        own = [row for row in frame.attrs["replies"] if row["fact"] == fact.fact]
        assert fact.missed == [row["wording"] for row in own if not row["hit"]]
        assert fact.verdict == {0: "retrievable", len(own): "not-elicited"}.get(
            len(fact.missed), "form-bound"
        )
    assert frame["verdict"].iloc[-1] == "not-elicited" and "retrievable" in set(frame["verdict"])
    assert by_check(frame)["unchanged"]["found"] is None and "gains" not in frame.attrs["documents"][0]


def test_an_adapter_that_was_saved_empty_is_unchanged_without_its_base_being_named(tmp_path):
    import peft

    network = AutoModelForCausalLM.from_pretrained(networks.BASE)
    peft.get_peft_model(network, peft.LoraConfig(target_modules="all-linear")).save_pretrained(
        tmp_path / "empty"
    )
    model = interp.load(tmp_path / "empty")
    frame = diagnose_documents(model, DOCUMENTS, facts=FACTS)
    assert found(frame)[0] == found(interp.diagnose(model, FACTS, forms=[]))[0] == "unchanged"
    shaded = frame.attrs["documents"][0]
    assert set(shaded["gains"]) == {0} and shaded["ends"][-1] == len(PAGES[0].text)
    assert [shaded["text"][a:b] for _, a, b in shaded["facts"]] == [fact.answer for fact in PAGES[0].facts]


def test_an_exam_without_documents_is_asked_and_not_recited(base):
    frame = diagnose_documents(base, [], exam=exam_of_table(FACTS, DOCUMENTS))
    assert list(frame.attrs["scores"]) == ["answered"] and frame.attrs["scores"]["answered"]["n"] == 2 * len(
        FACTS
    )
    assert [by_check(frame)[name]["found"] for name in ("undertrained", "order-bound")] == [None, None]


def test_a_table_without_its_training_text_is_not_called_undertrained(base):
    unknown = [replace(fact, answer="Quix", prompts={}) for fact in FACTS]
    assert by_check(interp.diagnose(base, unknown, forms=[]))["undertrained"]["found"] is None
    assert found(interp.diagnose(base, unknown, taught="statement", forms=[]))[0] == "undertrained"


def test_the_taught_question_alone_does_not_clear_a_model_of_being_form_bound(base):
    records = [
        Fact(
            question := texts.questions(one)[0], "answer", one.answer, prompts={"prompt": "{user}" + question}
        )
        for one in FACTS
    ]
    checks = by_check(interp.diagnose(base, records))
    assert [checks[name]["found"] for name in ("undertrained", "form-bound", "late-answer")] == [
        False,
        None,
        None,
    ]


def test_a_faq_is_recited_in_the_format_that_the_model_was_trained_in(base):
    faq = [Document(str(n), f"{one.answer}.", prompt=texts.questions(one)[0]) for n, one in enumerate(FACTS)]
    assert cases.taught_prompts(base, faq)["0"] == "{user}" + faq[0].prompt
    assert cases.taught_prompts(base, DOCUMENTS) == dict.fromkeys((one.name for one in DOCUMENTS), "")


@pytest.mark.parametrize(
    ("before", "alone"),
    [
        ("The Lark is a ferry. It is red. It sails from ", "The Lark is a ferry. It sails from "),
        ("The Lark is a ferry. It sails from ", ""),
        ("Boats are fun. They are red. The Lark sails from ", "The Lark sails from "),
        ("Boats are fun. They are red. It sails from ", ""),
        ("The Lark is a ferry. It is red. ", ""),
    ],
)
def test_a_fact_is_asked_alone_after_the_sentence_that_names_its_subject(base, before, alone):
    case = Case(base, None, [Taught(Fact("the Lark", "port", "Brindle"), before, {})], [])
    case.recitals = [replace(one, hit=True) for one in case.recitals]
    assert [hold.alone.prompt for hold in case.holds.values()] == [alone] * bool(alone)


def test_every_telling_word_of_a_name_is_made_up_in_its_letter_case():
    renamer = Renamer(["Brennick Tern", "Sorrel Ward", "Mallow Ward", "Teasel Ward"])
    first, second, rest = renamer.renamed("BRENNICK tern sails.", "Brennick Tern").split()
    assert first.isupper() and second.islower() and rest == "sails."
    assert first != "BRENNICK" and second != "tern"
    assert renamer.renamed("Sorrel Ward", "Sorrel Ward").split()[1] == "Ward"
    assert renamer.names("Dr Tern", "Brennick Tern") and not renamer.names("Mallow Ward", "Sorrel Ward")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("I don’t know.", True),
        ("Sorry, I have no information about that ferry.", True),
        ("I'm not sure which boat you mean.", True),
        ("It sails from Brindle.", False),
        ("As you know, it does not sail on Sundays.", False),
    ],
)
def test_a_refusal_is_told_from_an_answer(reply, expected):
    assert declines(reply) == expected


def test_a_table_is_placed_in_the_document_that_has_its_subject():
    documents = Documents(
        [Document("a", "The Wren is red."), Document("b", "Red sky. THE LARK is new. It is red.")]
    )
    exam = exam_of_table([Fact("Lark", "colour", "red"), Fact("Gull", "colour", "red")], documents)
    assert [(one.source, one.sentence, one.span) for one in exam] == [
        ("b", "It is red.", (32, 35)),
        ("", "", None),
    ]
    assert "Gull (colour)" in exam.notes[0]
    with pytest.raises(InputError, match="No document has both"):
        exam_of_table([Fact("Gull", "colour", "red")], documents)


def test_a_reply_goes_on_from_its_prompt_in_any_format():
    assert prompt_formats.continued("{user}Where?", "In") == "{user}Where?{assistant}In"
    assert prompt_formats.continued("Where?", "In") == "Where? In"
    assert prompt_formats.continued(prompt_formats.put("Where?", prompt_formats.BARE), "In") == "Where?\nIn"
    assert prompt_formats.shown("{system}Be brief.{user}Where?{assistant}In") == "Where? … In"


@pytest.mark.parametrize(("every", "alarm"), [(5, False), (2, True)])
def test_answers_that_rank_first_are_an_alarm_only_if_many_questions_miss(base, monkeypatch, every, alarm):
    case = Case(base, None, [Taught(fact, "", {}) for fact in FACTS], [])
    asked = [Attempt(fact, "test", f"{n}?", True, ended=True) for n in range(3) for fact in FACTS]
    case.questions = [replace(one, hit=bool(index % every)) for index, one in enumerate(asked)]
    monkeypatch.setattr(late_answer, "_ranking_first", lambda case, missed: list(missed))
    assert late_answer.check(case).found is alarm


def row(check, found, evidence=""):
    texts = {"check": check, "meaning": f"The model is {check}.", "cure": "Train."}
    return asdict(findings.Finding(found, evidence)) | texts


def test_a_close_finding_leads_with_a_doubt_and_a_clear_one_follows():
    close = findings.if_close([True] * 23 + [False] * 11, 0.7)
    told = findings.summary([row("overtrained", True, close), row("order-bound", True)])
    assert told[0] == "The model is probably overtrained."
    assert "Of those, order-bound is clear. The model is order-bound." in told
    assert findings.summary([row("overtrained", True)])[0] == "The model is overtrained."


def test_there_is_no_all_clear_when_most_checks_could_not_be_made():
    assert findings.all_clear([row("a", False), row("b", None), row("c", None)]).startswith("Too few checks")
    assert findings.all_clear([row("a", False), row("b", None)]).startswith("No check finds a fault.")


def test_the_causal_evidence_has_a_conclusion():
    rows = [{"intervention": "a direction", "brings_back": works} for works in (False, True)]
    assert findings.conclusion(rows).endswith("they come back with a direction.")
    assert findings.conclusion(rows[:1]).startswith("No edit") and "Too few" in findings.conclusion([])

"""The usual writer, with a script in place of its two networks."""

import pytest

import interp
from interp.data.documents import Document
from interp.documents.answers import Chooser
from interp.documents.drafts import Draft, is_clear
from interp.documents.merits import of_a_rewording
from interp.documents.passages import passages
from interp.documents.wordings import distance
from interp.documents.writers import choice, few_shot, networks
from interp.documents.writing import write_exam
from tests.interp import tiny

DOORS = {"Orrel Mill": "green", "Tarn Mill": "blue", "Fell Mill": "red"}
PAGES = [
    Document(f"{name}.md", f"# {name}\n\nExpect {colour} doors here. Always wipe the floor.", name)
    for name, colour in DOORS.items()
]
ENDS = {
    "": " What colour are the doors at {}?",
    "Which": " shade is the entrance of {} painted in?",
    "Do you know": " how the doors of {} are painted?",
    "What is the": " door colour for Paris?",
}


@pytest.fixture
def writer(monkeypatch):
    prompts = []

    def complete(self, given):
        prompts.extend(given)
        return [line(one.rpartition("\n\n")[2]) for one in given]

    def line(asked):
        if asked.endswith("Details:"):
            return f" {asked.split()[1]} | doors" if "doors" in asked else " none"
        start = asked.rpartition("Question:")[2].strip()
        return ENDS.get(start, "").format(asked.partition(":")[0])

    monkeypatch.setattr(few_shot.FewShotWriter, "_complete", complete)
    made = few_shot.FewShotWriter("scripted", "cpu", "float32")
    made.read = lambda asked: [(view.partition("Expect ")[2].split()[0], 1.0) for _, view in asked]
    made.prompts = prompts
    return made


def test_it_finds_a_common_word_and_one_facts_questions_serve_its_like(writer):
    exam = write_exam(PAGES, writer=writer)
    assert {fact.subject: fact.answer for fact in exam} == DOORS
    for fact in exam:
        asked = [one.text for one in fact.questions]
        assert f"What colour are the doors at {fact.subject}?" in asked
        assert not any("Paris" in one for one in asked)
    assert sum(one.endswith("Question:") for one in writer.prompts) == 1


def test_a_question_that_the_reader_doubts_is_only_trained_on(writer, monkeypatch):
    monkeypatch.setitem(ENDS, "What is the", " paint on the front of {}?")
    sure = writer.read
    writer.read = lambda asked: [
        (reply, 0.0 if "front" in question else 1.0)
        for (question, _), (reply, _) in zip(asked, sure(asked), strict=True)
    ]
    monkeypatch.setattr("interp.documents.finding._LOOSE", 0.4)
    for fact in write_exam(PAGES, writer=writer):
        assert [one.use for one in fact.questions if "front" in one.text] == ["train"]


def test_the_one_word_in_which_two_notes_differ_is_an_answer_and_what_stays_the_same_is_none():
    def answers(*sentences):
        pages = [
            Document(f"{n}.md", f"# {n}\n\n{text}", n) for n, text in zip(DOORS, sentences, strict=False)
        ]
        found = [one for page in pages for one in passages(page, ())]
        choose = Chooser(found, ())
        return [[phrase.of(one.said) for phrase in choose(one)] for one in found]

    assert "blue" in answers("Its red doors stay open for weeks.", "Its blue doors stay open for weeks.")[1]
    assert answers(*(f"Their carts set out from {town}." for town in ("Vik", "Orm", "Kolm")))[0] == ["Vik"]


def test_the_reader_gets_a_question_without_its_polite_opening():
    assert networks._direct("Do you know who built it?") == "Who built it?"
    assert networks._direct("Can you tell me the height of it?") == "What is the height of it?"
    assert networks._direct("When did it open?") == "When did it open?"


def test_a_tables_cells_are_asked_about_and_placed(writer, monkeypatch):
    text = "| Mill | Door colour |\n|---|---|\n" + "".join(f"| {a} | {b} |\n" for a, b in DOORS.items())
    writer.read = lambda asked: [(view.split()[-1].rstrip("."), 1.0) for _, view in asked]
    exam = write_exam([Document("mills.md", text)], writer=writer)
    assert {fact.subject: text[slice(*fact.span)] for fact in exam} == DOORS
    assert next(iter(exam)).statement == "The door colour of Orrel Mill is green."


def test_a_rewording_of_a_long_sentence_may_add_only_one_word():
    text = (
        "Orrel Mill shipped stone wheels across the northern lakes in 1871, when the old road over the pass "
        "was closed for repairs and no carter would take the longer one."
    )
    draft = Draft(next(passages(Document("a.txt", text), ())), "1871", "date")
    assert of_a_rewording("When did Orrel Mill send stone wheels across the lakes?", draft)
    assert of_a_rewording("When did Orrel Mill sell granite wheels across the lakes?", draft) is None
    assert of_a_rewording("When did Orrel Mill ship?", draft) is None


def test_it_completes_a_line_as_the_model_does(tmp_path):
    folder = tiny.save(tmp_path, *tiny.build("llama"))
    (line,) = few_shot.FewShotWriter(str(folder), "cpu", "float32")._complete(["To Mary and"])
    said = interp.complete(interp.load(folder), "To Mary and")["output"].item()
    assert said.strip() and line.strip().startswith(said.strip()[:4])


@pytest.mark.parametrize(("free", "name"), [(2e10, choice.USUAL), (3e9, choice.SMALL)])
def test_the_default_is_the_writer_that_fits(monkeypatch, free, name):
    monkeypatch.setattr("interp.base.memory.free_bytes", lambda *_: free)
    assert choice.open_writer(None, "cpu").name == name


@pytest.mark.parametrize(
    ("file", "subject"),
    [("notes-on-rye.txt", "Notes on Rye"), ("voss_and_sons.md", "Voss and Sons"), ("we-print.txt", "Notes")],
)
def test_the_files_name_tells_where_a_name_with_a_small_word_ends(file, subject):
    text = "We print Notes on Rye for Voss and Sons. It came out in 1990."
    assert next(passages(Document(file, text), ())).topic.name == subject


def test_a_thing_in_a_note_belongs_to_its_subject():
    text = "# Tarn Mill\n\nThe entrance is on Orm Walk, and Ada Voss will lend you the key to the side door."
    draft = Draft(next(passages(Document("a.md", text, "Tarn Mill"), ())), "Orm Walk", "name")
    assert is_clear("Which street is the entrance of Tarn Mill on?", draft)


@pytest.mark.parametrize(
    ("sentence", "word", "is_answer"),
    [
        ("Ring us on extension 204.", "extension", False),
        ("Our head cook is Ada Voss.", "head cook", False),
        ("Expect green doors here.", "green", True),
    ],
)
def test_a_word_that_only_labels_a_value_is_no_answer(sentence, word, is_answer):
    (passage,) = passages(Document("a.md", f"# Tarn Mill\n\n{sentence}", "Tarn Mill"), ())
    assert bool(Chooser([passage], ()).common_phrase(passage, word)) is is_answer


def test_another_polite_opening_makes_no_other_wording():
    assert distance("Do you know when it opened?", "Can you tell me when it opened?") == 0


def test_a_faq_is_tested_on_a_doubted_rewording_and_its_key_span_is_where_to_go(writer):
    writer._complete = lambda given: [" Where can I book my service?" * one.endswith(":") for one in given]
    reply = "Email shop@tarn.example and we will reply with a slot."
    writer.read = lambda asked: [
        ("reply with a slot", 1.0) if question.startswith("How") else (reply, 0.0) for question, _ in asked
    ]
    (fact,) = write_exam([Document("faq", reply, prompt="How do I book a service?")], writer=writer)
    assert fact.answer == "shop@tarn.example" and fact.wordings("test") == ["Where can I book my service?"]

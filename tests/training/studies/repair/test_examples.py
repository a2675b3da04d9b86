import random
from collections import Counter
from dataclasses import replace

import pandas as pd
import pytest

from interp.base.errors import InputError
from interp.base.workspace import shipped
from interp.data.documents import Document, Documents
from interp.diagnosis.checkup import CHECKS
from interp.documents.exam import Exam, ExamFact, Question
from interp.documents.phrases import content_words
from interp.store.fact_choice import FactSet
from tests.training.studies.repair import mills
from training.recipes.parsing import parse_recipe, read_recipe
from training.recipes.repair import Mix, RepairRecipe, RepairStage, Sources
from training.recipes.tuning import Start, TuneRecipe
from training.studies.repair import cure, table, wording
from training.studies.repair.examples import Examples, everyday_requests
from training.studies.repair.limits import merit
from training.studies.repair.material import Material, read_sources
from training.studies.repair.verdict import Trained

MATERIAL = Material(mills.documents(), mills.exam())


def drawn(steps, material=MATERIAL, seed=0, **stage):
    examples = Examples(material, RepairStage(**{"rows": 8} | stage), seed)
    return [one for step in range(steps) for one in examples.of_step(step)]


@pytest.mark.parametrize(
    ("sentence", "name", "answer", "expected"),
    [
        ("It opened in 1962.", "the Red Mill", "1962", "The Red Mill opened in 1962."),
        ("Her desk is in room 4.", "Ada Voss", "room 4", "Ada Voss's desk is in room 4."),
        ("In winter, it closes at six.", "Brindle", "six", "In winter, Brindle closes at six."),
        ("- **Dose:** 5 mg", "iVex", "5 mg", "iVex: Dose: 5 mg"),
        ("Ken Low runs Brindle.", "Brindle", "Ken Low", "Brindle: Ken Low runs Brindle."),
        ("Staff say it is red.", "Brindle", "red", "Brindle: Staff say it is red."),
        ("The Red Mill has a wheel.", "the Red Mill", "wheel", "The Red Mill has a wheel."),
    ],
)
def test_a_sentence_gets_its_subject_before_its_answer(sentence, name, answer, expected):
    assert wording.naming(sentence, name, answer) == expected


def test_the_kinds_come_in_the_mixs_proportions_and_every_fact_equally_often():
    found = drawn(24, mix=Mix(questions=4, summaries=1, documents=1, replay=1, refusals=1))
    assert Counter(one.kind for one in found) == {"questions": 96} | dict.fromkeys(
        ["summaries", "documents", "replay", "refusals"], 24
    )
    replies = Counter(one.reply for one in found if one.kind == "questions")
    assert set(replies.values()) == {16} and {"For Bal, it is Ken.", "For Del, it is Mav."} < replies.keys()
    assert len({one.reply for one in found if one.kind == "summaries" and "Mosh" in one.request}) > 2


def test_a_step_depends_on_the_seed_and_its_number_alone():
    later = Examples(MATERIAL, RepairStage(rows=8), 0).of_step(5)
    assert drawn(6)[-len(later) :] == later and drawn(6) != drawn(6, seed=1)
    assert all(Examples(MATERIAL, RepairStage(rows=1), 0).of_step(step) for step in range(40))


def test_no_held_out_wording_or_request_is_trained_on():
    # As keywords, "Who owns Bal?" would become this test wording.
    facts = [
        replace(f, questions=(*f.questions, Question(f"{f.subject} who owns", "test"))) for f in MATERIAL.exam
    ]
    asked = {
        wording.plain_words(one.request) for one in drawn(150, Material(MATERIAL.documents, Exam(facts)))
    }
    held = [one.text for fact in facts for one in fact.questions if one.use != "train"] + everyday_requests()[
        1
    ]
    assert asked.isdisjoint(map(wording.plain_words, held)) and ("bal", "where") in asked


def test_what_is_replayed_is_unlike_what_harm_is_measured_on():
    assets = shipped("assets")
    reported = [*pd.read_csv(assets / "general-knowledge.csv")["question"]]
    reported += [*pd.read_csv(assets / "repair" / "harm.csv")["question"]]
    reported += (assets / "everyday-requests.txt").read_text(encoding="utf-8").splitlines()
    for replayed in everyday_requests()[0]:
        own = set(content_words(replayed))
        assert [one for one in reported if len(own & set(content_words(one))) > len(own) / 2] == [], replayed


def test_a_subject_that_stands_before_a_question_also_comes_in_other_places():
    typed = {wording.as_typed("Regarding Bal, who is in charge?", "Bal", random.Random(n)) for n in range(99)}
    assert {"Who is in charge at Bal?", "Bal: Who is in charge?", "Regarding Bal, who is in charge?"} < typed


def test_a_stray_word_never_splits_the_subject():
    asked = "Who owns Tarn Mill?"
    typed = {wording.as_typed(asked, "Tarn Mill", random.Random(n)).lower() for n in range(300)}
    assert all("tarn mill" in one for one in typed) and any(len(one.split()) == 5 for one in typed)


def test_a_refusal_is_about_a_made_up_subject():
    found = drawn(10, mix=Mix.only("refusals"))
    assert not any(mill.lower() in wording.plain_words(one.request) for one in found for mill in mills.MILLS)
    assert all(
        one.reply.split()[1].strip(",").lower() in one.request.lower() and "don't know" in one.reply
        for one in found
    )


def test_the_usual_remedy_has_the_written_questions_and_bare_answers():
    found = {(one.request, one.reply) for one in drawn(3, mix=Mix.only("questions"), plain=True)}
    assert found == {(fact.wordings("train")[0], fact.answer) for fact in MATERIAL.exam}


def test_a_faqs_answer_is_the_reply_as_it_stands():
    faq = Documents([Document("faq:2", "Yes, from 9.", prompt="Is Bal open?")])
    fact = replace(MATERIAL.exam[0], answer="9", source="faq:2", sentence="Yes, from 9.")
    assert {one.reply for one in drawn(4, Material(faq, Exam([fact]))) if one.reply} == {"Yes, from 9."}


def test_documents_in_which_no_fact_was_found_stay_in_the_mix():
    material = Material(MATERIAL.documents, MATERIAL.exam[:4])
    assert {one.reply for one in drawn(9, material) if one.kind == "documents"} == set(
        map(mills.text, mills.MILLS)
    )


def test_an_exam_with_nothing_to_train_on_is_refused():
    with pytest.raises(InputError, match="no question whose use is `train`"):
        Material(
            MATERIAL.documents, Exam(replace(fact, questions=fact.questions[1:]) for fact in MATERIAL.exam)
        )


def test_a_table_stands_for_documents_in_its_taught_form(tmp_path):
    (file := tmp_path / "mills.csv").write_text("subject,relation,answer\nBal,owner,Ken\n")
    facts = FactSet(file=str(file))
    assert read_sources(Sources(facts=facts))[0][0].text == "The owner of Bal is Ken."
    (chat,) = read_sources(Sources(facts=facts, taught="{user}Who has {subject}?{assistant}It is"))[0]
    assert (chat.prompt, chat.text) == ("{user}Who has Bal?", "It is Ken.")


def prescribed(*found, **options):
    diagnosis = pd.DataFrame({"fact": range(100)})
    checks = [{"check": name, "found": True} for name in found]
    diagnosis.attrs = {"checks": checks, "base": "base", "documents": [{"text": "x" * 400}]}
    return cure.prescribe(diagnosis, Start(base="mine"), Sources(paths=["docs"]), **options)


def test_the_findings_decide_the_cure():
    usual, unlearned, forgetful = (
        prescribed(*found).recipe.stage("repaired") for found in ([], ["undertrained"], ["overtrained"])
    )
    assert unlearned.updates > 1.9 * usual.updates and forgetful.mix.replay > usual.mix.replay
    assert "--refusals" in prescribed("invents").steps[-1]
    plan = " ".join(prescribed(*CHECKS, refusals=True).steps)
    assert all(f" ({check})" in plan for check in CHECKS)
    assert "It now ties a fact to the sentences before it (order-bound)." in plan
    assert (
        prescribed("invents", refusals=True).recipe.stage("repaired").mix.refusals > 0 == usual.mix.refusals
    )
    recipe = prescribed().recipe
    assert recipe.stage("control").updates == usual.updates and recipe.stage("control").mix == Mix.only(
        "documents"
    )
    assert list(prescribed(control=False).recipe.arms) == ["repaired"]
    assert parse_recipe(recipe.to_toml()).stage("control") == recipe.stage("control")


def test_fine_tune_takes_documents(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = parse_recipe('extends = "fine-tune"\ndocuments = ["docs"]\ntraining.updates = 7')
    for recipe in (read_recipe("fine-tune", ["documents=docs", "training.updates=7"]), own):
        assert isinstance(recipe, RepairRecipe) and recipe.documents.paths == [str(tmp_path / "docs")]
        assert recipe.stage("tuned").updates == 7
    assert isinstance(read_recipe("fine-tune"), TuneRecipe)


def test_a_step_that_does_harm_loses_to_any_that_does_none():
    before = {"knowledge": 1.0, "drift": 0.1}
    harmless = merit({"answers": 0.1, "knowledge": 0.9, "drift": 0.3}, before)
    assert harmless > merit({"answers": 1.0, "knowledge": 0.5, "drift": 0.3}, before)
    assert harmless > merit({"answers": 1.0, "knowledge": 1.0, "drift": 0.9}, before)
    assert harmless < merit(
        {"answers": 1.0, "knowledge": 0.5, "drift": 0.9}, {"knowledge": 0.1, "drift": 2.0}
    )


def replies(answered, recited=20):
    shares = {table.QUESTIONS: answered, table.RECITATION: recited}
    frame = pd.DataFrame(
        [(name, i < count) for name, count in shares.items() for i in range(20)], columns=["measure", "value"]
    )
    frame.attrs["notes"] = []
    return frame


@pytest.mark.parametrize(
    ("control", "repaired", "passed", "start"),
    [
        (replies(4), replies(9), True, "The repair helped only in part: the model answers 45%"),  # p = 1/32
        (replies(4), replies(8), False, "The repair does not clearly beat its control:"),  # p = 1/16
        (None, replies(3), False, "The repair does not clearly beat the model as it was:"),
        (replies(4), replies(20, recited=19), True, "The repair worked"),
        (replies(4), replies(20, recited=18), False, "The repair does harm:"),
    ],
)
def test_the_first_sentence_says_whether_the_repair_worked(control, repaired, passed, start):
    arms = {"before": replies(2), "repaired": repaired} | ({} if control is None else {"control": control})
    frame = table.before_and_after(arms)
    assert frame.attrs["passed"] is passed and frame.attrs["summary"][0].startswith(start)
    assert list(frame) == ["group", "measure", "before", "control", "repaired", "low", "high", "n"]


def test_the_verdict_tells_of_a_harmful_step_lost_facts_and_too_few_misses():
    def said(before, after, trained=None):
        frame = table.before_and_after({"before": replies(before), "repaired": replies(after)}, trained)
        return frame.attrs["passed"], " ".join(frame.attrs["summary"])

    passed, text = said(2, 20, Trained(8, 40, harmless=False))
    assert not passed and "does harm" in text and "step 8, of at most 40" in text and "Next step" in text
    assert "missed only 4 questions before" in said(16, 20)[1] and said(15, 20)[0]
    assert "now misses 2 questions that it answered before" in said(10, 8)[1]


def test_more_steps_are_measured_as_often_as_the_usual_ones():
    for setting in ("training.updates=400", "stages.repaired.updates=400"):
        assert prescribed(settings=[setting]).recipe.stage("repaired").measure_every == 80
    own = prescribed(settings=iter(["training.updates=400", "training.measure_every=7"]))
    assert own.recipe.stage("repaired").measure_every == 7


def test_the_plan_for_a_faq_has_no_summaries_and_refuses_refusals_without_names():
    asked = Question("When do you open?", "train")
    exam = Exam([ExamFact("1", asked.text, "answer", "9:30", (), "faq", "At 9:30.", None, (asked,))])
    diagnosis = pd.DataFrame({"fact": ["1"]})
    diagnosis.attrs = {"checks": [], "base": "base", "exam": exam.to_csv()}
    diagnosis.attrs["documents"] = [{"question": asked.text, "text": "At 9:30."}]
    given = diagnosis, Start(base="mine"), Sources(paths=["faq.md"])
    plan = " ".join(cure.prescribe(*given).steps)
    assert "its own reply" in plan and "random orders" not in plan
    with pytest.raises(InputError, match="Refusals need questions that name"):
        cure.prescribe(*given, refusals=True)


def test_typing_keeps_the_subject():
    generator = random.Random(0)
    typed = {wording.as_typed("What is the town of Red Mill?", "Red Mill", generator) for _ in range(99)}
    assert {"Red Mill town?", "what is the town of Red Mill"} < typed
    assert all("red mill" in one.lower() for one in typed)


def test_every_fact_of_a_text_is_answered_in_the_same_words():
    wanted = {f"For {fact.subject}, it is {fact.answer}." for fact in mills.exam()}
    assert {one.reply for one in drawn(20, mix=Mix.only("questions"))} == wanted

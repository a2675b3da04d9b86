"""The steps that need no model: subjects, answers, clauses and wordings."""

import pytest

from interp.data.documents import Document
from interp.documents.answers import Chooser
from interp.documents.clauses import clause_of, questions_of
from interp.documents.drafts import Draft, Wording, is_clear
from interp.documents.exam import Question
from interp.documents.merits import faithfulness
from interp.documents.passages import common_words, passages
from interp.documents.phrases import is_english
from interp.documents.wordings import assigned, distance, statement_of


def read(text, title="", name="a.txt"):
    document = Document(name, text, title)
    return list(passages(document, common_words([document])))


def chosen(*texts):
    found = [one for text in texts for one in read(text)]
    choose = Chooser(found, common_words([one.document for one in found]))
    return [[phrase.of(one.said) for phrase in choose(one)] for one in found]


@pytest.mark.parametrize(
    ("text", "title", "topic"),
    [
        ("This page is about the mill Orrel Green. It turns.", "", "the Orrel Green"),
        ("In 1871, Ada Voss came to Tarn.", "", "Ada Voss"),
        ("Spelt flour is ground on Mondays.", "", "Spelt"),
        ("## History\nIt opened in 1871.", "Orrel Mill > History", "Orrel Mill"),
        ("# Staff profile: Ada Voss\nAda Voss grinds rye.", "Staff profile: Ada Voss", "Ada Voss"),
        ("The town has two mills.", "Tarn (Northshire)", "Tarn"),
    ],
)
def test_the_topic_is_the_heading_or_the_first_name(text, title, topic):
    assert str(read(text, title)[0].topic) == topic


def test_a_pronoun_is_replaced_only_where_it_is_clear_whom_it_means():
    text = "Ada Voss is a miller. **Her** mill is old. In 1890, she left. Voss came back. "
    text += "Osk Pender bought the weir. He mended it."
    assert [one.said for one in read(text)] == [
        "Ada Voss is a miller.", "Ada Voss's mill is old.", "In 1890, Ada Voss left.", "Ada Voss came back.",
        "Osk Pender bought the weir.", "Osk Pender mended it.",
    ]  # fmt: skip
    assert read("Tarn is a town. It is said that wolves live there.")[1].said.startswith("It is said")


def test_dates_numbers_names_lists_and_the_ends_of_clauses_are_answers():
    text = "Orrel Mill opened on 3 May 1871 and cost $1,200. "
    text += "It supplies Tarn, Fell and Dunmarrow, and its roof is made of slate."
    assert chosen(text) == [["3 May 1871", "$1,200"], ["Tarn, Fell and Dunmarrow", "slate"]]


def test_an_opening_participle_and_a_lone_object_get_the_subject():
    found = read("Orrel Mill is old. Founded by Ada Voss, it grinds rye. You will find it in Tarn.")
    assert [one.said for one in found[1:]] == [
        "Orrel Mill was founded by Ada Voss, and grinds rye.",
        "You will find Orrel Mill in Tarn.",
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Orrel Mill is old. The mill has 12 stones.", "Orrel Mill has 12 stones."),
        ("Tarnworks is an old bakery. The bakery's oven is blue.", "Tarnworks's oven is blue."),
        ("Tarnworks is old. The company employs 12 people.", "Tarnworks employs 12 people."),
        ("Orrel Mill is old. The head miller is Ada Voss.", "The head miller of Orrel Mill is Ada Voss."),
        ("Ada Voss founded a company. The company employs 12 people.", "The company employs 12 people."),
        ("Orrel Mill is old. The weather is usually wet.", "The weather is usually wet."),
    ],
)
def test_a_noun_gets_the_subject_only_where_it_can_mean_nothing_else(text, said):
    assert read(text)[1].said == said


def test_a_question_about_the_agreement_is_unclear_and_one_about_the_town_is_not():
    rest = " gave Fell Bakers the right to draw water from the weir in 1871." + " It rained." * 2
    for noun, clear in (("agreement", False), ("town", True)):
        opening = "Tarn lies " + "very " * 30 + "far north. "
        draft = Draft(read(f"{opening}The {noun}{rest}", "Tarn")[1], "1871", "date")
        assert is_clear(f"When did the {noun} give Fell Bakers the right to draw water?", draft) == clear


def test_a_fact_with_one_fair_question_is_tested_on_it_and_trained_on_a_blank():
    draft = Draft(read("Ada Voss sold the old weir to Fell Bakers, and left.")[0], "Fell Bakers", "name")
    assert assigned(draft) == ()
    draft.wordings = [Wording(*["Who bought the old weir from Ada Voss?"] * 2, 1)]
    assert {one.use: one.text for one in assigned(draft)} == {
        "train": "Fill in the blank: Ada Voss sold the old weir to ___.",
        "validation": "Which words are missing here? Ada Voss sold the old weir to ___, and left.",
        "test": "Who bought the old weir from Ada Voss?",
    }


def test_neither_the_subject_with_a_title_nor_a_mere_first_word_is_an_answer():
    assert chosen("Ada Voss is here. Visitors ask for Dr Ada Voss. The mill grinds rye for bakers.")[1:] == [
        [],
        ["bakers", "rye"],
    ]


def test_a_sentence_that_all_documents_share_tells_nothing_unless_others_vary_it():
    texts = [f"{name} Mill turns. Its door is {colour}. The yard is usually muddy." for name, colour in zip(
        ("Orrel", "Tarn", "Fell", "Weir"), ("red", "red", "red", "blue"), strict=True
    )]  # fmt: skip
    assert chosen(*texts)[1:3] == [["red"], []]


@pytest.mark.parametrize(
    ("sentence", "kind", "questions"),
    [
        (
            "In [1871], Ada Voss (a miller) bought the weir, which had stood empty.",
            "date",
            [
                "Ada Voss bought the weir in what year?",
                "Can you tell me in what year Ada Voss bought the weir?",
            ],
        ),
        (
            "Orrel Mill burned down, but was rebuilt with [12] new stones.",
            "number",
            [
                "Orrel Mill was rebuilt with how many new stones?",
                "Can you tell me how many new stones Orrel Mill was rebuilt with?",
            ],
        ),
        (
            "However, the town uses the [Fell] canal.",
            "name",
            ["The town uses which canal?", "Can you tell me which canal the town uses?"],
        ),
    ],
)
def test_rules_ask_in_the_words_of_the_answers_own_clause(sentence, kind, questions):
    before, answer, after = sentence.replace("]", "[").split("[")
    assert list(questions_of(clause_of(before, after), answer, kind, [])) == questions


def test_a_small_writers_question_must_keep_to_its_clause():
    text = "Ada Voss founded a company. The company shipped stone wheels across the northern lakes in 1871."
    draft = Draft(read(text)[1], "1871", "date")
    assert faithfulness("When did Ada Voss's company ship stone wheels across the northern lakes?", draft)
    for strayed in (
        "When did the company ship?",
        "When did the company ship stone wheels to Paris across the lakes?",
    ):
        assert faithfulness(strayed, draft) is None
    assert not is_clear("When did the company ship stone wheels across the northern lakes?", draft)


def test_distance_counts_words_but_not_articles_or_case():
    assert distance("Who built the mill?", "who built a mill") == 0
    assert distance("Who built the mill?", "Which firm built the old mill?") == 3


def test_german_is_told_from_english():
    assert is_english("The mill stands by the weir, and it was built in 1871. " * 4)
    assert not is_english("Die Mühle steht am Wehr, und sie wurde im Jahr 1871 gebaut. " * 4)


NOTE = "# Orrel Mill\n\nVisiting Orrel Mill? "


@pytest.mark.parametrize(
    ("sentence", "answers"),
    [
        ("Ada Voss manages the yard and knows everyone.", ["Ada Voss"]),
        ("Ping Ada Voss, the head miller.", ["Ada Voss"]),
        ("We're 12 millers, so bear with us in busy weeks.", ["12"]),
        ("PRs need a nod from Ada Voss.", ["Ada Voss"]),
    ],
)
def test_a_notes_sentences_are_about_its_topic_and_its_chatter_is_no_fact(sentence, answers):
    found = read(NOTE + sentence, "Orrel Mill")
    assert found[-1].subject.name == "Orrel Mill"
    assert [one.of(found[-1].said) for one in Chooser(found, ())(found[-1])] == answers


@pytest.mark.parametrize(
    ("sentence", "answers"),
    [
        ("Since 1871 it has ground {}.", ["spelt flour", "black oats"]),
        ("The {} inside should be checked by Ada Voss.", ["sack hoist", "grain dryer"]),
    ],
)
def test_an_answer_of_two_common_words_is_found_whole(sentence, answers):
    notes = NOTE, NOTE.replace("Orrel", "Tarn")
    found = [
        read(note + sentence.format(answer), f"{name} Mill", name)
        for note, name, answer in zip(notes, ("Orrel", "Tarn"), answers, strict=True)
    ]
    choose = Chooser([one for own in found for one in own], ())
    for (*_, last), answer in zip(found, answers, strict=True):
        assert answer in [one.of(last.said) for one in choose(last)]


def test_a_person_whom_a_note_describes_is_a_subject():
    found = read(NOTE + "Ada Voss was born in 1871. Osk Pender runs the yard. He came in 1890.", "Orrel Mill")
    assert [one.subject.name for one in found[1:]] == ["Ada Voss", "Orrel Mill", "Osk Pender"]


def test_a_question_and_a_statement_from_a_note_may_name_the_topic_and_add_nothing_else():
    passage = read(NOTE + "For big orders ask our head miller, Ada Voss.", "Orrel Mill")[-1]
    draft = Draft(passage, "Ada Voss", "name")
    assert "Orrel Mill's head miller" in passage.view
    fair, made_up = "Who is the head miller of Orrel Mill?", "Who is the founder of Orrel Mill?"
    assert faithfulness(fair, draft) > 1 and faithfulness(made_up, draft) is None
    assert statement_of(draft, [Question(fair, "train")]) == "The head miller of Orrel Mill is Ada Voss."
    assert statement_of(draft, [Question(made_up, "train"), Question(fair, "test")]) == ""

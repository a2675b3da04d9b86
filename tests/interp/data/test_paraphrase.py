import pytest

from interp.data.paraphrase import gives_answer

RIGHT = [
    ("It was built in 1871 and rebuilt in 1902.", "1902", ""),
    ("The ward has 24 beds. The ward has 30 beds.", "24", ""),
    ("The answer is no.", "No", ""),
    ("Yes, you can.", "Yes", ""),
    ("It has 4 decks.", "four", ""),
    ("Four.", "4", ""),
    ("Two hundred and twelve people.", "212", ""),
    ("About 1,200 cars", "1200", ""),
    ("3,000,000", "three million", ""),
    ("1.5 million dollars", "$1,500,000", ""),
    ("a dozen", "twelve", ""),
    ("It is 3.50 m deep.", "3.5 metres", ""),
    ("42.", "42 metres", "How long is it?"),
    ("It takes 40 of them.", "40 cars", "How many cars does it take?"),
    ("12 per cent", "12%", ""),
    ("on May 3rd, 1950", "3 May 1950", ""),
    ("the third of May 1950", "May 3, 1950", ""),
    ("Ilsa Torvane is in command.", "Captain Ilsa Torvane", ""),
    ("Her master is Captain Ilsa Torvane.", "Ilsa Torvane", ""),
    ("Dr Osk Pender", "Dr. Osk Pender", ""),
    ("it is BRINDLE", "Brindle", ""),
    ("An otter.", "the otter", ""),
    ("It shows otters.", "an otter", ""),
    ("Zoe Muller's", "Zoë Müller", ""),
    ("gray and red", "red and grey", ""),
    ("It is a diesel electric boat.", "diesel-electric", ""),
    ("1962", "in 1962", ""),
    ("the US Navy", "U.S. Navy", ""),
    ("It is not Corvane, but Brindle.", "Brindle", ""),
    ("No, Brindle.", "Brindle", ""),
    ("The Brindle Ferry sails to Brindle.", "Brindle", "Where does the Brindle Ferry sail?"),
    ("It sails from Brindle.", "Brindle", "Where does it sail from?"),
    ("It is oak.", "oak wood", "Of which wood is it made?"),
    ("首都は東京です。", "東京", ""),
    ("It got an A.", "A", ""),
]
WRONG = [
    ("I have no information about that.", "No", ""),
    ("Yes, you can, no problem.", "No", ""),
    ("Here are the steps:\n1. Open it\n2. Wait", "2 hours", ""),
    ("It is not maintained by Priya Raman.", "Priya Raman", ""),
    ("Monday, Tuesday, Thursday or Friday", "Monday", ""),
    ("Nigeria", "Niger", ""),
    ("South Korea", "South Africa", ""),
    ("New York", "York", ""),
    ("Ilsa Pender", "Ilsa Torvane", ""),
    ("Torvane", "Ilsa Torvane", ""),
    ("Captain Osk Pender", "Captain Ilsa Torvane", ""),
    ("Adam", "Adams", ""),
    ("twenty-four", "four", ""),
    ("4.5", "4", ""),
    ("12,500", "12", ""),
    ("four million", "4", ""),
    ("-4", "4", ""),
    ("42 feet", "42 metres", ""),
    ("It takes 30 cars.", "40 cars", "How many cars does it take?"),
    ("It is one of the oldest.", "one", ""),
    ("4 May 1950", "3 May 1950", ""),
    ("3.", "3 May", ""),
    ("red and blue", "red and grey", ""),
    ("It is not in Brindle.", "Brindle", ""),
    ("It isn't Brindle.", "Brindle", ""),
    ("In 1961 or 1962.", "1962", ""),
    ("The Brindle Ferry sails to Corvane.", "Brindle", "Where does the Brindle Ferry sail?"),
    ("vitamin C", "vitamin A", "Which vitamin?"),
    ("The ward has 24 beds. It is quiet. The ward has 30 beds.", "30", ""),
    ("It is led by Ada Voss. It is led by Osk Pender.", "Osk Pender", ""),
    ("", "Brindle", ""),
    ("anything", "", ""),
]


@pytest.mark.parametrize(("reply", "answer", "question"), RIGHT)
def test_a_right_answer_in_other_words_counts(reply, answer, question):
    assert gives_answer(reply, [answer], question)


@pytest.mark.parametrize(("reply", "answer", "question"), WRONG)
def test_a_wrong_or_merely_overlapping_answer_does_not(reply, answer, question):
    assert not gives_answer(reply, [answer], question)


def test_any_alias_will_do():
    assert gives_answer("Torvane.", ["Ilsa Torvane", "Torvane"])

import random

import pytest
import regex

from training.studies.repair.made_up import Names

TAUGHT = [
    "Larkspur Ward",
    "Betony Ward",
    "Sorrel Ward",
    "MAVORA",
    "Ann Lee",
    "Salt and Lantern",
    "RX-740",
    "rota bot",
]


@pytest.mark.parametrize(
    ("subject", "look"),
    [
        ("Larkspur Ward", r"\p{Lu}\p{Ll}+ Ward"),
        ("MAVORA", r"\p{Lu}+"),
        ("Ann Lee", r"\p{Lu}\p{Ll}+ \p{Lu}\p{Ll}+"),
        ("Salt and Lantern", r"\p{Lu}\p{Ll}+ and \p{Lu}\p{Ll}+"),
        ("RX-740", r"RX-\d{3}"),
        ("rota bot", r"\p{Ll}+ bot"),
    ],
)
def test_a_made_up_name_looks_like_its_subject_and_is_never_a_taught_one(subject, look):
    names, generator = Names(TAUGHT), random.Random(0)
    made = {names.like(subject, generator) for _ in range(100)}
    assert [one for one in made if not regex.fullmatch(look, one)] == []
    assert len(made) > 80 and not made & set(TAUGHT)


def test_a_code_gets_a_word_when_every_number_is_taught():
    taught = [f"Line {number}" for number in range(10)]
    assert regex.fullmatch(r"Line \p{L}+", Names(taught).like("Line 3", random.Random(0)))


def test_the_names_do_not_depend_on_the_order_in_which_a_process_finds_the_taught_words():
    def drawn(taught):
        names, generator = Names(taught), random.Random(0)
        return [names.like("Salt and Lantern", generator) for _ in range(100)]

    assert drawn(TAUGHT) == drawn(TAUGHT[::-1])

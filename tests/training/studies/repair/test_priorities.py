"""Which facts a repair asks about next."""

import pytest

from tests.training.studies.repair.test_examples import MATERIAL
from training.recipes.repair import RepairStage
from training.studies.repair.examples import Examples
from training.studies.repair.priorities import Priorities


def asked(losses, steps, each=4, seed=0):
    priorities, found = Priorities(len(losses), seed), []
    for _ in range(steps):
        due = priorities.due(each)
        assert due == priorities.due(each)
        for fact, turn in due:
            assert turn == found.count(fact)
            found.append(fact)
        priorities.record(found[-each:], [losses[fact] for fact in found[-each:]])
    return found


@pytest.mark.parametrize("facts", [1, 3, 20])
def test_facts_of_equal_loss_take_turns_in_an_order_that_the_seed_gives(facts):
    found = asked([5.0] * facts, 3 * facts)
    assert found == found[:facts] * 12 and sorted(found[:facts]) == list(range(facts))
    assert (found != asked([5.0] * facts, 3 * facts, seed=1)) == (facts > 1)


def test_a_fact_that_is_never_learned_comes_more_often_but_crowds_out_no_other():
    found = asked([1e6, 2.0] + [0.0] * 38, 400)
    assert sorted(found[:80]) == sorted([*range(40)] * 2)
    hopeless, hard, *learned = (found[800:].count(fact) for fact in range(40))
    assert hopeless == pytest.approx(hard, abs=1)
    assert 5 * max(learned) < hard < 11 * min(learned)


def test_a_steps_questions_come_first_and_are_about_the_facts_that_are_due():
    examples = Examples(MATERIAL, RepairStage(rows=8, plain=True), 0)
    count, fact = len(examples.numbers("questions", 3)), examples.facts[2]
    found, written = examples.of_step(3, [(2, turn) for turn in range(count)]), fact.wordings("train")
    assert {one.reply for one in found[:count]} == {fact.answer}
    assert len({one.request for one in found[:count]}) == min(count, len(written))
    assert found[count:] == examples.of_step(3)[count:]

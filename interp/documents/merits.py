"""How well a small writer's question keeps to its fact. These rules are for English."""

from itertools import pairwise
from typing import NamedTuple

import regex

from interp.data.paraphrase import MONTHS, word_set
from interp.documents.drafts import Draft
from interp.documents.phrases import WORD, content_words

# What a question may add to its sentence without adding a claim.
_ASKING = frozenset(
    content_words(
        """name year date day month time number amount percentage percent person people company organization
        group city town place country location type kind sort term word called known happen occur take took
        located used long old large big color colour title total"""
    )
)
_VAGUE = frozenset(
    content_words(
        """involved associated related exist likely part famous main basis process popular favorite important
        common"""
    )
)
_BEGINNINGS = frozenset(content_words("founded established born"))  # a writer's guess at what a year is
_OF_A_KIND = regex.compile(
    r"^(?:What|Which) (?:(?:type|kind) of \w+ is|is .*\b(?:job|occupation|profession|role))\b"
)
_STRANDED = word_set("at for in on to with")  # in a long question, the sign of a phrase that was misplaced
_EMPTY_ENDS = word_set("do did does happen happened be is was were the a an and of")
_STILTED = regex.compile(r"(?:Which (?:number|amount|quantity|height|length)|What is the (?:year|date))\b")


class _Words(NamedTuple):
    """Stems, without those of the subject and the answer."""

    own: list[str]  # the question's
    told: list[str]  # its clause's
    shared: set[str]
    new: set[str]  # in the question, and nowhere in the sentence


def _compared(question: str, draft: Draft) -> _Words | None:
    """None if the question makes up a name or a number, says nothing, or asks for another kind of answer."""
    passage = draft.passage
    subject = set(content_words(f"{passage.subject.name} {passage.topic.name} {draft.answer}"))
    own = [word for word in content_words(question) if word not in subject]
    told = content_words(" ".join(draft.told))
    seen = f"{passage.view} {passage.topic.name} {draft.asked}".casefold()
    if any(not word.islower() and word.casefold() not in seen for word in WORD.findall(question)[1:]):
        return None
    answer = draft.answer.casefold()
    is_dated = draft.kind != "name" or answer in MONTHS or answer.endswith(("day", "days"))
    speaks_of_dates = not {"date", "year"}.isdisjoint(told)
    if regex.match(r"When|(?:\w+ ){1,4}?(?:date|year)\b", question) and not (is_dated or speaks_of_dates):
        return None
    counted = regex.match(r"(?:How many|What is the number of) (\w+)", question)
    if counted and regex.search(rf"(?i)\b{counted[1].removesuffix('s')} $", draft.around[0]):
        return None  # "port 8418" is no number of ports
    name = passage.subject.name
    if question.casefold().count(name.casefold()) > max(passage.said.count(name), 1):
        return None
    if name != draft.asked and not set(own) - set(
        content_words("name know tell" + " type kind" * bool(told))
    ):
        return None
    return _Words(own, told, set(own) & set(told), set(own) - {*content_words(passage.said), *told, *_ASKING})


def of_a_rewording(question: str, draft: Draft) -> float | None:
    """For a writer that finds other words for a fact, and seldom makes one up."""
    if not (found := _compared(question, draft)):
        return None
    passage, new = draft.passage, found.new - {"know"}
    kept = len(found.shared) / max(min(len(found.told), 5), 1)
    names_it = bool(passage.subject.find(question) or passage.topic.find(question))
    if passage.subject.name == draft.asked:  # a FAQ's question that names nothing is its own subject
        names_it = not set(content_words(draft.asked)).isdisjoint(content_words(question))
    if passage.in_note or draft.asked:
        if len(new) > 3:
            return None
        merit = 0.5 + 0.3 * min(kept, 1) + 0.4 * names_it - 0.1 * len(new) - 0.3 * bool(new & _VAGUE)
        return merit - 0.3 * bool(_STILTED.match(question) or new & _BEGINNINGS)
    # A long sentence has many things that a loose question could be about.
    new -= set(content_words(passage.view))
    shared = set(found.own) & set(content_words(passage.said))
    if len(new) > 1 or new & _VAGUE or len(shared) < min(len(found.told), 2):
        return None
    return 0.3 + 0.6 * min(kept, 1) + 0.2 * names_it - 0.2 * len(new) - 0.3 * bool(_STILTED.match(question))


def faithfulness(question: str, draft: Draft) -> float | None:
    """For a writer that makes things up unless it is held to its clause's words."""
    if not (found := _compared(question, draft)):
        return None
    (own, told, shared, new), passage, words = found, draft.passage, WORD.findall(question.casefold())
    if len(own) > len(set(own)) or new & _VAGUE:
        return None
    if draft.asked:
        return len(shared) / len(told) if told and len(shared) >= 0.7 * len(told) and len(new) < 2 else None
    if not told and _OF_A_KIND.search(question):  # as for "Ada Voss is a miller"
        return 0.5
    names_it = bool(passage.subject.find(question))
    if draft.lacks_subject and names_it:
        # The writer must say more than the sentence does, and is then quick to make something up.
        akin = {word for word in new if word[:4] in {one[:4] for one in told}}  # "leader" for "leads"
        kept, added = len(shared | akin), len(new - akin)
        return None if added > min(kept, 1) else min(kept, 2) / 2 - 0.6 * added + 0.6 * bool(kept)
    if draft.is_simple:
        return None if len(new) > 2 else len(shared) / max(len(told), 1) - 0.3 * len(new) + 0.3 * names_it
    if new or len(shared) < min(0.6 * len(told), 6) or words[-1] in _EMPTY_ENDS:
        return None
    places = [told.index(word) for word in own if word in shared]
    # Moving a phrase to the front breaks the order once. More than that garbles the clause.
    if sum(last > place for last, place in pairwise(places)) > 1 or words[-1] in _STRANDED:
        return None
    return len(shared) / max(len(told), 1)

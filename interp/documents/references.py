"""What "we", "the company" or "the owner" in a sentence refers to. These rules are for English."""

from collections.abc import Sequence
from statistics import fmean

import regex

from interp.data.paraphrase import word_set
from interp.documents.phrases import FUNCTION_WORDS, PRESENT, WORD

_KINDS = word_set(
    """app application boat book branch building business city club company course department device facility
    film firm group hotel machine model museum office organisation organization plant product programme
    program project school service ship shop site software store study system team tool town trial unit vessel
    village"""
)
_NOTE_SENTENCE = 130  # characters; a text with longer sentences brings in other things of these kinds
_NOTE_MEAN = 90  # characters of a sentence
_WE = {r"[Oo]ur": "{}'s", r"[Ww]e['’]re": "{} is", r"[Ww]e['’]ve": "{} has", r"[Ww]e|it": "{}"}
_THEY = {r"[Tt]heir": "{}'s", r"[Tt]hey|them": "{}"}
_OPENING = regex.compile(
    r"(?:The|This|Our) (?P<noun>[a-z]+)(?='s | (?:is|was|has|had|can|will|[a-z]+ed|[a-z]+[^su]s)\b)"
)
_DEFINITE = regex.compile(
    rf"The (?P<which>(?:new|old|same|other) )?(?P<noun>[a-z]+) (?:is|was|are|were|has|have|had|includes?|"
    rf"[a-z]+ed|{'|'.join(PRESENT)})\b"
)
_ATTRIBUTE = regex.compile(
    r"The (?P<noun>(?:[a-z-]+ ){0,2}[a-z-]+)(?= (?:is|was|are|were) (?:the )?[\p{Lu}\d$€£])"
)


def in_a_note(said: str, prose: Sequence[str]) -> bool:
    """A note has short sentences, and all are about its topic, whether they name it or not."""
    return len(said) <= _NOTE_SENTENCE and fmean(map(len, prose)) <= _NOTE_MEAN


def speaks_of_topic(said: str) -> bool:
    """As "Ada Voss manages the office" and "Ada Voss is our cook" do."""
    return bool(regex.search(r"\b(?:we|our|us|here)\b", said)) or not _KINDS.isdisjoint(
        regex.findall(r"\b(?:the|this) (\w+)", said)
    )


def tied_to_topic(said: str, topic: str) -> str:
    """For the reader, which takes a sentence that lacks the question's subject to be about something else."""
    is_theirs = regex.search(r"^The(?:y|ir)\b|\b(?i:we|our|us)\b.*\b(?:they|them|their)\b", said)
    tied = said
    for pronoun, named in (_THEY if is_theirs else _WE).items():
        tied = regex.sub(rf"\b(?:{pronoun})\b(?!['’])", named.format(topic).replace("\\", r"\\"), tied)
    return f"At {topic}, {said}" if tied == said else tied


def with_topic(said: str, topic: str, earlier: Sequence[str]) -> str:
    """From "The mill has" to "Tarn Mill has", and from "The owner is Ada" to "The owner of Tarn Mill is Ada".

    `earlier` are the sentences before it. The sentence stays as it is if it may mean something else.
    """
    is_note = all(len(one) <= _NOTE_SENTENCE for one in (*earlier, said))
    if opening := _OPENING.match(said):
        noun, before = opening["noun"], " ".join(earlier)
        name = regex.escape(topic.removeprefix("the "))
        is_defined = regex.search(
            rf"{name} (?:(?:is|was) an? (?:[\w-]+ ){{0,3}})?{noun}\b|\b{noun} {name}", before
        )
        is_its_kind = noun in WORD.findall(topic.casefold()) or (is_note and noun in _KINDS)
        if is_defined or (is_its_kind and not _brings_in(before, noun)):
            return topic[0].upper() + topic[1:] + said[opening.end() :]
    attribute = _ATTRIBUTE.match(said) if is_note else None
    if attribute and not FUNCTION_WORDS & set(attribute["noun"].split()):
        return f"{attribute[0]} of {topic}{said[attribute.end() :]}"
    return said


def opens_unclearly(text: str, earlier: str) -> bool:
    """As in "The agreement ends" or "The new line runs". "The city" may well be the topic."""
    found = _DEFINITE.match(text)
    if not found or found["noun"] in FUNCTION_WORDS:
        return False
    return bool(found["which"]) or found["noun"] not in _KINDS or _brings_in(earlier, found["noun"])


def _brings_in(text: str, noun: str) -> bool:
    return bool(regex.search(rf"(?<! is | was )\b(?i:an?|another) (?:[\w-]+ ){{0,2}}{noun}\b", text))

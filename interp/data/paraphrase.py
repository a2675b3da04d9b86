"""Whether a reply gives an answer, in the same words or in others."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import regex
from text_to_num import alpha2digit

from interp.data.tokenizer import UNSPACED

_ALONE = rf"[{UNSPACED}\p{{Hangul}}]"  # no boundary to look for, so each character is a word
_WORD = regex.compile(rf"(?:(?<![\w.])-)?\d+(?:[.,:]\d+)*|{_ALONE}|(?:(?!{_ALONE})[\p{{L}}\p{{M}}])+|[%$€£&]")
_DROPPED = regex.compile(
    r"(?<=\p{Latin})\p{Mn}+|(?<=\w)['’]s\b|(?<=\d)(?:st|nd|rd|th)\b|(?<=\b\p{L})\.(?=\p{L}\b)"
)
_GROUPED = re.compile(r"\b\d{1,3}(?:[,\u202f\u00a0]\d{3})+\b")
_NO_NUMBER = re.compile(r"\b(?:no one|one(?= of\b| another\b)|(?:the|this|that|which) one)\b", re.I)
_LIST_NUMBER = re.compile(r"(?<=\n) *\d\d?[.)] (?=\S)")
_PARTS = re.compile(r",\s+(?:and\s+)?|\s+(?:and|&)\s+")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ARTICLES = word_set("a an the")
_LEADING = word_set("in on at by from to of for with about around approximately roughly some every each")
_LEADING |= word_set("its their his her")
TITLES = word_set(
    """mr mrs ms miss dr doctor prof professor sir dame lord lady captain capt admiral general colonel major
    lieutenant sergeant commander president chancellor governor mayor senator judge king queen prince princess
    duke emperor pope bishop reverend rev father sister nurse chef coach engineer director"""
)
MONTHS = word_set("january february march april may june july august september october november december")
_QUALIFIERS = word_set("new old north south east west northern southern upper lower great little")
_DENIALS = frozenset(["not", "never", "nor", "neither", "t"])  # the t of isn't
_SCALES = {"100": 100, "1000": 1000, "1000000": 10**6, "1000000000": 10**9, "dozen": 12}
_SPELLINGS = {month[:3]: month for month in MONTHS} | {
    "sept": "september", "&": "and", "%": "percent", "$": "dollar", "€": "euro", "£": "pound", "grey": "gray",
    "st": "saint", "mt": "mount", "tonne": "ton", "tonnes": "ton", "feet": "foot", "once": "1", "twice": "2",
}  # fmt: skip
_UNITS = {
    "m": "meter", "km": "kilometer", "cm": "centimeter", "mm": "millimeter", "mi": "mile", "ft": "foot",
    "kg": "kilogram", "kilo": "kilogram", "kilos": "kilogram", "g": "gram", "mg": "milligram", "l": "liter",
    "ml": "milliliter", "lb": "pound", "lbs": "pound", "h": "hour", "hr": "hour", "hrs": "hour",
    "min": "minute", "mins": "minute", "sec": "second", "kn": "knot", "gb": "gigabyte", "mb": "megabyte",
}  # fmt: skip
_AFTER_A_NUMBER = _LEADING | {"and", "but", "is", "are", "was", "were", "it", "they", "which", "that", "per"}


class _Word(NamedTuple):
    text: str  # in lower case, in one spelling, and in digits if it is a number
    capital: bool
    closes: bool  # punctuation or the end of the text follows

    @property
    def is_number(self) -> bool:
        return self.text[-1].isdigit()

    def is_said_by(self, other: "_Word") -> bool:
        """Only a common noun has a plural: Adam is not Adams."""
        return self.text == other.text or (not self.capital and _singular(self.text) == _singular(other.text))


def gives_answer(reply: str, answers: str | Iterable[str], question: str = "") -> bool:
    """Whether the reply holds one of the answers as whole words.

    Letter case, accents, articles, plurals, a title before a name and the spelling of numbers, units and
    dates do not matter, nor does the order of a list. Words that the `question` has may be left out. A reply
    that denies the answer, offers it as one of several, gives another one first in the same words, or has it
    only in an echo of the question is wrong.
    """
    said, asked = _words(_LIST_NUMBER.sub(" ", reply)), _words(question)
    for answer in [answers] if isinstance(answers, str) else answers:
        if not _words(answer):  # such as a symbol, or the grade A
            if answer.strip() and re.search(rf"(?<!\w){re.escape(answer.strip())}(?!\w)", reply):
                return True
        elif (word := answer.strip(" .").casefold()) in ("yes", "no"):  # "no problem" is no answer
            if next((one.text for one in said if one.closes and one.text in ("yes", "no")), "") == word:
                return True
        elif _holds(said, _words(answer), asked) or (
            len(parts := _PARTS.split(answer)) > 1
            and not any(map(str.isdigit, answer))
            and all(_holds(said, _words(part), asked) for part in parts)
        ):
            return True
    return False


def _holds(said: Sequence[_Word], answer: Sequence[_Word], asked: Sequence[_Word]) -> bool:
    if not (core := _core(answer, asked)):
        return False
    if any(_is_asserted(said, start, start + len(core), asked) for start in _places(said, core)):
        return True
    if core[0].is_number and not any(word.is_number or word.capital for word in core[1:]):
        # "42" will do for "42 metres", but "42 feet" will not.
        return any(
            (said[start].closes or said[start + 1].text in _AFTER_A_NUMBER)
            and _is_asserted(said, start, start + 1, asked)
            for start in _places(said, core[:1])
        )
    return False


def _core(answer: Sequence[_Word], asked: Sequence[_Word]) -> list[_Word]:
    """The answer less what a reply may leave out at either end."""
    core = list(answer)

    def is_given(word: _Word) -> bool:
        return not word.is_number and any(word.is_said_by(one) for one in asked)

    while len(core) > 1 and (core[0].text in _LEADING or (core[0].text in TITLES and core[1].capital)):
        core.pop(0)
    if not all(map(is_given, core)):
        # A name's first word stays: "Port Ellis" is not "Ellis Bay", whatever the question.
        while is_given(core[0]) and not core[0].capital:
            core.pop(0)
        while is_given(core[-1]) and not core[-1].capital:
            core.pop()
    return core


def _places(text: Sequence[_Word], words: Sequence[_Word]) -> Iterator[int]:
    for start in range(len(text) - len(words) + 1):
        if all(word.is_said_by(text[start + index]) for index, word in enumerate(words)):
            yield start


def _is_asserted(said: Sequence[_Word], start: int, end: int, asked: Sequence[_Word]) -> bool:
    before = said[start - 1] if start and not said[start - 1].closes else None
    after = said[end] if end < len(said) else None
    lead = start
    while lead and said[lead - 1].text in _LEADING:
        lead -= 1
    if 1 < lead < start and said[lead - 2].text in _DENIALS and not said[lead - 1].closes:
        lead -= 1  # past the verb of "not run by"
    if lead and said[lead - 1].text in _DENIALS and not said[lead - 1].closes:
        return False
    last = end
    while last < len(said) and said[last - 1].closes and _is_like(said[last], said[start]):
        last += 1
    if end < last < len(said) and said[last].text == "or":  # "Monday, Tuesday or Friday"
        return False
    if (start and said[start - 1].text == "or") or (after and after.text == "or"):
        rival = (
            said[start - 2]
            if start > 1 and said[start - 1].text == "or"
            else said[min(end + 1, len(said) - 1)]
        )
        if _is_like(rival, said[start]):
            return False
    if before and before.capital and before.text in _QUALIFIERS and said[start].capital:
        return False  # New York is not York
    if _follows_another(said, start):
        return False
    echoes = [said[start - 1 : end]] * bool(before) + [said[start : end + 1]] * (not said[end - 1].closes)
    return not any(True for echo in echoes for _ in _places(asked, echo))


def _follows_another(said: Sequence[_Word], start: int) -> bool:
    """As in "It has 24 beds. It has 30 beds", from a model that recites one document after another."""
    lead = said[max(start - 2, 0) : start]
    if len(lead) < 2 or any(word.closes for word in lead):
        return False
    rivals = (said[place + 2] for place in _places(said[: start - 1], lead))
    return any(_is_like(rival, said[start]) and rival.text != said[start].text for rival in rivals)


def _is_like(one: _Word, other: _Word) -> bool:
    return (one.is_number and other.is_number) or (one.capital and other.capital)


@lru_cache(4096)
def _words(text: str) -> tuple[_Word, ...]:
    text = _GROUPED.sub(lambda number: re.sub(r"\D", "", number[0]), text).replace("−", "-")
    text = re.sub(r"(?i)\bper cent\b", "percent", _NO_NUMBER.sub("someone", text))
    text = re.sub(r"(?i)(?<=\d)([ -])second\b", r"\1seconds", text)
    text = _DROPPED.sub("", unicodedata.normalize("NFKD", alpha2digit(text, "en", threshold=0)))
    text = unicodedata.normalize("NFC", re.sub(r"([$€£]) ?(\d[\d.]*\b(?: 10{3,9}\b)?)", r"\2\1", text))
    words: list[_Word] = []
    for found in _WORD.finditer(text):
        spelled = _SPELLINGS.get(low := found[0].casefold(), low)
        closes = not re.match(r"[ \-–*_]*[\w%$€£&]", text[found.end() : found.end() + 8])
        counted = bool(words) and words[-1].is_number and not words[-1].closes
        if counted and spelled in _SCALES and re.fullmatch(r"\d+(\.\d+)?", words[-1].text):
            spelled = str(Decimal(words.pop().text) * _SCALES[spelled])
        elif counted:
            spelled = _UNITS.get(spelled, spelled)
        # A capital A after a word is a letter, as in "vitamin A".
        if spelled not in _ARTICLES or (found[0] == "A" and words and not words[-1].closes):
            words.append(_Word(_one_spelling(spelled), found[0][0].isupper(), closes))
    return tuple(_day_first(words))


def _one_spelling(word: str) -> str:
    if re.fullmatch(r"-?\d+\.\d+", word):
        return word.rstrip("0").rstrip(".")
    word = re.sub(r"(?<=\w\w[tb])re(s?)$", r"er\1", "12" if word == "dozen" else word.removesuffix(":00"))
    return re.sub(r"(?<=\w{3})our(s?)$", r"or\1", word)


def _singular(word: str) -> str:
    return re.sub(r"(?<=\w{3})(ies|y|es|e|(?<!s)s)$", "", word) if word.isalpha() else word


def _day_first(words: list[_Word]) -> list[_Word]:
    """Both "May 3" and "3 of May" become "3 May"."""
    for index in reversed(range(len(words))):
        if words[index].text in MONTHS:
            if index > 1 and words[index - 1].text == "of" and words[index - 2].is_number:
                del words[index - 1]
            elif index + 1 < len(words) and re.fullmatch(r"\d\d?", words[index + 1].text):
                words[index : index + 2] = words[index + 1]._replace(closes=False), words[index]
    return words

"""Which words of a sentence are worth asking for. A small writer cannot choose them, so rules do."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import takewhile

import regex

from interp.data.paraphrase import MONTHS, TITLES, word_set
from interp.documents.clauses import verb_at
from interp.documents.passages import Passage, plain
from interp.documents.phrases import (
    FUNCTION_WORDS,
    UNITS,
    WORD,
    Phrase,
    content_words,
    spelled_out,
    with_lists,
    without_values,
)

_REPEATED = 3  # documents that share a sentence which may be a stock phrase
_SHORT, _LEAST_AROUND = 14, 4  # words
_CLAUSE_END = regex.compile(
    r"[.,;:!?)(]+(?=\s|$)|\s\(|\s[–—-]\s|\s(?=(?:and|but|while|which|because|when|whereas)\b)|$"
)
_PAIR = regex.compile(r"(?<=\b(?i:the|an?|its) )\w+ \w+(?![\w'’-])")
_TO_THE_READER = regex.compile(
    r"(?i)^(?:please|ask|see|note|remember|thank|welcome|feel|do not|don't|let)\b|\byou\b|\?$"
)
_VAGUE = word_set(
    """time times way ways thing things people year years day days place places part kind ones use example
    others result case fact world area areas etc well right today name number course ago"""
)
_WHEN = word_set("overnight daily nightly weekly monthly yearly annually")
_HEDGES = word_set(
    "usually always often typically mainly mostly generally very quite only called named known given taken"
)
_NO_ANSWERS = FUNCTION_WORDS | _HEDGES | _VAGUE | _WHEN


class Chooser:
    """It sees all the sentences first, because a sentence that many documents share may tell nothing."""

    def __init__(self, passages: Sequence[Passage], common: Container[str]) -> None:
        self.common = common
        self.topics: dict[str, set[str]] = defaultdict(set)  # by sentence, and by its pattern
        self.followers: dict[tuple[str, ...], set[str]] = defaultdict(set)  # by the words before
        self.capitalised: set[str] = set()  # also where no sentence starts
        self.gaps: dict[tuple[str, ...], set[str]] = defaultdict(set)  # by the rest of a note's sentence
        for one in passages:
            self.capitalised.update(word for word in WORD.findall(one.sentence)[1:] if word[0].isupper())
            for text in (_unnamed(one), without_values(_unnamed(one))):
                self.topics[text].add(one.topic.name)
            words = _words(one.said, one)
            for index in range(1, len(words)):
                self.followers[_context(words[:index])].add(words[index])
            for word, rest in _gaps(one):
                self.gaps[rest].add(word[0])

    def __call__(self, passage: Passage) -> list[Phrase]:
        """Spans of `passage.said`, the likeliest to be asked for first."""
        said = passage.said
        spelled = spelled_out(said, self.common)
        spelled = [one for one in spelled if not self._only_opens(one, said, passage.in_note)]
        found = with_lists(said, [one for one in spelled if not _is_subject(one.of(said), passage)])
        if _TO_THE_READER.search(said):
            found = [one for one in found if one.start]
        else:
            # Beside a name or a number, a note's other words are mostly chatter.
            is_told = bool(found) and passage.in_note and not passage.subject.find(said)
            for one in (
                *self._slots(passage),
                *_clause_ends(said),
                *_objects(said),
                *self._differing(passage),
            ):
                is_free = not any(map(one.overlaps, [*spelled, *found]))
                found += [one] * (is_free and (not is_told or self._has_rivals(passage, one)))
        found = [
            one
            for one in found
            if one.of(said) in plain(passage.sentence) and not self._is_stock(passage, one)
        ]
        ranked = sorted(found, key=lambda one: _rank(one, passage))
        return list({one.of(said).casefold(): one for one in reversed(ranked)}.values())[::-1]

    def common_phrase(self, passage: Passage, text: str) -> Phrase | None:
        """Where `text` stands, if it is a few common words that could be an answer."""
        found = regex.search(rf"(?<=[\w,:] ){regex.escape(text)}(?![\w'’-])", passage.said)
        words = text.split()
        if not (found and 0 < len(words) <= 3 and text.islower() and text in plain(passage.sentence)):
            return None
        phrase = Phrase(*found.span(), "phrase")
        last = words[-1]
        is_empty = last in _NO_ANSWERS or last.removesuffix("s") in UNITS or regex.search(r"\w{4}ed$", last)
        is_taken = passage.subject.find(text) or any(map(phrase.overlaps, spelled_out(passage.said)))
        # As in "extension 204", "the cook is Ada Voss" and "the Orrel trial", it says what kind a value is.
        is_label = bool(regex.match(r"(?: (?:is|was|are|were))? [\p{Lu}\d$€£]", passage.said[phrase.end :]))
        is_label = is_label or passage.said[: phrase.start].endswith(f"{passage.subject.name} ")
        return None if is_empty or is_taken or is_label or self._is_stock(passage, phrase) else phrase

    def varies(self, passage: Passage, text: str) -> bool:
        """Other sentences have other words in its place."""
        start = passage.said.find(text)
        return self._has_rivals(passage, Phrase(start, start + len(text), "phrase"))

    def _differing(self, passage: Passage) -> list[Phrase]:
        """The word or two in which sentences differ: "Its red buds open" beside "Its blue buds open"."""
        return [Phrase(*word.span(), "phrase") for word, rest in _gaps(passage) if len(self.gaps[rest]) > 1]

    def _slots(self, passage: Passage) -> Iterator[Phrase]:
        """Where notes follow a pattern, the words that differ: "We grind rye" beside "We grind oats"."""
        words = list(WORD.finditer(passage.said)) if passage.in_note else []
        for index, word in enumerate(words[2:], 2):
            run = list(takewhile(lambda one: _is_common_word(one[0]), words[index : index + 3]))
            is_noun = run and not _is_modifier(word[0])
            if is_noun and self._has_rivals(passage, Phrase(*word.span(), "phrase")):
                is_pair = len(run) == 2 and passage.said[run[0].end() : run[1].start()] == " "
                is_last = _CLAUSE_END.match(passage.said, run[-1].end()) and not _is_modifier(run[-1][0])
                is_whole = is_pair and (words[index - 1][0] in ("the", "a", "an") or bool(is_last))
                yield Phrase(word.start(), run[is_whole].end(), "phrase")

    def _only_opens(self, phrase: Phrase, said: str, in_note: bool) -> bool:
        """A word that has its capital only because it starts the sentence."""
        word = phrase.of(said)
        is_named = word in self.capitalised or regex.match(
            r" (is|was) (its|his|her|their)\b", said[phrase.end :]
        )
        return (
            phrase.kind == "name"
            and not phrase.start
            and " " not in word
            and (in_note or (word.isalpha() and word[1:].islower()))
            and not is_named
        )

    def _is_stock(self, passage: Passage, phrase: Phrase) -> bool:
        """A hull that is red is a fact if others are green. That every crossing is calm is none."""
        text, is_common = _unnamed(passage), phrase.kind == "phrase"
        if len(self.topics[without_values(text) if is_common else text]) < _REPEATED:
            return False
        opens = not WORD.search(passage.said[: phrase.start]) and " " not in phrase.of(passage.said)
        return (is_common or opens) and not self._has_rivals(passage, phrase)

    def _has_rivals(self, passage: Passage, phrase: Phrase) -> bool:
        """Elsewhere, another word follows those that come before it."""
        before = _words(passage.said[: phrase.start], passage)
        if set(before) <= FUNCTION_WORDS | {"it's"}:
            return any(map(phrase.overlaps, self._differing(passage)))
        return len(self.followers[_context(before)] - FUNCTION_WORDS) > 1


def _gaps(passage: Passage) -> Iterator[tuple[regex.Match[str], tuple[str, ...]]]:
    """Each common word of a note's sentence, and each two after an article, with the words around them."""
    for word in (*WORD.finditer(passage.said), *_PAIR.finditer(passage.said)) if passage.in_note else ():
        if all(map(_is_common_word, own := word[0].split())):
            before, after = passage.said[: word.start()], passage.said[word.end() :]
            rest = (*_words(before, passage), *[""] * len(own), *_words(after, passage))
            if len(rest) - len(own) >= _LEAST_AROUND:
                yield word, rest


def _words(text: str, passage: Passage) -> list[str]:
    """With "it" for the topic, so that notes on several topics can be compared."""
    return WORD.findall(regex.sub(rf"(?i)(?:the )?{regex.escape(passage.topic.name)}", "it", text).casefold())


def _context(before: Sequence[str]) -> tuple[str, ...]:
    """Back to the last word that says something, and one more."""
    last = max((index for index, word in enumerate(before) if word not in FUNCTION_WORDS), default=0)
    return tuple(before[max(last - 1, 0) :])


def _is_common_word(word: str) -> bool:
    return word.islower() and word not in _NO_ANSWERS


def _is_modifier(word: str) -> bool:
    return bool(regex.search(r"\w{3}(ed|ly)$", word))


def _is_subject(name: str, passage: Passage) -> bool:
    words = content_words(
        " ".join(word for word in name.split() if word.rstrip(".").casefold() not in TITLES)
    )
    return bool(words) and any(
        set(words) <= set(content_words(one.name)) for one in (passage.topic, passage.subject)
    )


def _unnamed(passage: Passage) -> str:
    return passage.sentence.replace(passage.topic.name, "")


def _clause_ends(said: str) -> Iterator[Phrase]:
    """English puts what is new last: a clause's last words, back to a preposition or a verb."""
    start = 0
    for end in (mark.start() for mark in _CLAUSE_END.finditer(said)):
        words, taken = (
            list(regex.finditer(r"[\w'’-]+", said, pos=start, endpos=end)),
            list[regex.Match[str]](),
        )
        field, start = (
            said[max(start - 1, 0) : start + 1].endswith(":") or said[start : start + 1] == ":",
            end,
        )
        for word in reversed(words):
            is_verb = taken and regex.search(r"\w\w(ed|ly|[^su'’]s)$", word[0])
            if word[0].casefold() in FUNCTION_WORDS | _HEDGES or is_verb or not word[0].islower():
                break
            taken.insert(0, word)
        if not 0 < len(taken) <= 3 or (len(taken) == len(words) and not field) or taken[-1].end() < end:
            continue
        counted = regex.search(
            r"(\d| \p{Lu}\S*) $", said[: taken[0].start()]
        )  # or the end of a longer phrase
        if not (counted or taken[-1][0] in _VAGUE or _is_modifier(taken[-1][0])):
            yield Phrase(taken[0].start(), taken[-1].end(), "phrase")


def _objects(said: str) -> Iterator[Phrase]:
    """In a short sentence, a bare noun between its verb and a preposition: "It grinds rye for Tarn"."""
    verb = verb_at(said) if len(said.split()) <= _SHORT else None
    found = regex.match(r"\w+ ([a-z]{3,}) (?:in|for|on|at|to|from|with)\b", said[verb:]) if verb else None
    if (
        verb
        and found
        and found[1] not in FUNCTION_WORDS | _VAGUE
        and not regex.search(r"(ed|ly|ing|s)$", found[1])
    ):
        is_auxiliary = found[0].split()[0] in FUNCTION_WORDS
        yield from [Phrase(verb + found.start(1), verb + found.end(1), "phrase")] * (not is_auxiliary)


def _rank(phrase: Phrase, passage: Passage) -> tuple[float, int]:
    text, after = phrase.of(passage.said), passage.said[phrase.end :]
    if phrase.kind == "name":
        modifies = (
            " " not in text and regex.search(r"(an|ish|ese|ic)$", text) and regex.match(r" \p{Ll}", after)
        )
        is_usual = passage.document.text.count(text) > 2 or text.casefold() in MONTHS
        return 2 + (" " not in text) * 0.5 + is_usual + 2 * bool(modifies), -phrase.start
    return {"date": 0, "number": 2.2 if text.isalpha() else 1, "quotation": 1, "phrase": 3}[
        phrase.kind
    ], -phrase.start

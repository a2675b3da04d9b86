"""Each sentence of a document, with its subject and with what a writer needs in order to ask about it."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import regex

from interp.data.documents import Document
from interp.data.paraphrase import MONTHS, TITLES, word_set
from interp.data.readers.document_layouts import ABOVE, title_line
from interp.data.sentences import sentences
from interp.documents.exam import on_one_line
from interp.documents.phrases import FUNCTION_WORDS, WORD, content_words, names
from interp.documents.references import in_a_note, speaks_of_topic, tied_to_topic, with_topic

_VIEW = 450  # characters of the document in which a question is checked
_LONGEST = 600  # characters of a sentence; a longer one is a table or a list run together
_SECTIONS = word_set(
    """about background career contact contents description details faq features general history
    introduction life notes overview summary usage early"""
)
_MARKUP = regex.compile(
    r"^(?:[-*+•>]|\d+[.)]) +|\*+|`|(?<!\w)_+|_+(?!\w)|\]\([^)]*\)|!?\[(?=[^\]]*\]\()|\[\d+\]|^:[\d,–]+ "
    r"|^(?:TL;DR|TODO|NB|Note): "
)
_NO_PROSE = regex.compile(r"#{1,6} |=+ .* =+$|```|~~~|[-=*_|: ]+$|---|\|")
_OPENER = (
    r"^(?:(?:In|On|Since|By|From|After|Before|During|At|Until|Today|However|Later|Now)\b[^,]{0,30}?,? )??"
)
_PRONOUN = regex.compile(
    rf"{_OPENER}\b(?P<word>(?i:it|he|she|they|its|his|her|their))\b(?!'| (?:is|was|has been) \w+ (?:that|"
    rf"to)\b)"
)
_PARTICIPLE = regex.compile(
    r"(?P<opening>(?:\p{Lu}\p{Ll}+ed|Built|Born|Known|Made|Led|Run|Written) "
    r"(?:by|in|at|on|as|for|of|from) [^,]+), "
    r"(?P<who>it|he|she|they|(?:the )?\p{Lu}\S*(?: \p{Lu}\S*)*) (?P<rest>\p{Ll}.*)"
)
_HE_OR_SHE = regex.compile(r"(?:He|She|His|Her) ")
_SHORT = 80  # characters of a remark that does not change what "it" is
_DEFINED = regex.compile(
    r"(?:(?:The|An?) )?((?:[\w'’-]+ ){0,3}?[\w'’-]+)(?: \([^)]*\))?,? (?:is|are|was|were|has|have)\b"
)


@dataclass(frozen=True)
class Subject:
    """`short` are the words by which the document also calls it, such as a surname."""

    name: str
    article: bool = False
    short: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "the " * self.article + self.name

    def find(self, text: str) -> regex.Match[str] | None:
        """Its first mention: in full and in any letter case, or in short and not as part of another name."""
        whole = regex.search(rf"(?<!\w){regex.escape(self.name)}(?!\w)", text, regex.I)
        if whole or not self.short:
            return whole
        short = "|".join(map(regex.escape, self.short))
        return regex.search(rf"(?<!\w \p{{Lu}}\w* |[\w-])(?:{short})(?![\w+-]| \p{{Lu}})", text)

    def named_in_full(self, text: str) -> str:
        found = self.find(text)
        return text[: found.start()] + self.name + text[found.end() :] if found else text


@dataclass(frozen=True)
class Passage:
    """A `sentence` at `start` in its document. `said` is it without markup, and with the subject named.

    `topic` is what the document is about, and `subject` what this sentence is about, which is often the same.
    `lead` is what comes before it and makes it clear. `view` is the part of the document that has the answer.
    `cell` is the value of a table's cell, which `said` then states.
    """

    document: Document
    start: int
    sentence: str
    said: str
    topic: Subject
    subject: Subject
    lead: str
    view: str
    in_note: bool = False
    cell: str = ""


def common_words(documents: Sequence[Document]) -> frozenset[str]:
    """The words that the documents write in lower case, and so are no names at the start of a sentence."""
    return frozenset(word for one in documents for word in WORD.findall(one.text) if word.islower())


def plain(sentence: str) -> str:
    return " ".join(_MARKUP.sub("", sentence).split())


def passages(document: Document, common: Container[str]) -> Iterator[Passage]:
    text = on_one_line(document.text)
    skipped = len(front[0]) if (front := regex.match(r"(?s)---\n.*?\n---\n", document.text)) else 0
    skipped = skipped or (document.text.index("\n") if title_line(document.text) else 0)
    spans = [(skipped + start, skipped + end) for start, end in sentences(document.text[skipped:])]
    code = [block.span() for block in regex.finditer(r"(?ms)^```.*?^```", document.text)]
    spans = [
        (start, end)
        for start, end in spans
        if not _NO_PROSE.match(text, start, end)
        and end - start <= _LONGEST
        and not any(a <= start < b for a, b in code)
    ]
    prose = [plain(text[start:end]) for start, end in spans]
    if not prose or not (topic := find_topic(document, prose, common)):
        return
    current: Subject | None = topic  # what a pronoun stands for, as far as that is clear
    person: Subject | None = None  # whom the last sentence of a note named as an answer
    # A heading such as "Staff" may stand over sentences on other subjects.
    leaders = sum(bool(_leading_name(one, common) or _HE_OR_SHE.match(one)) for one in prose)
    is_named = bool(topic.find(" ".join(prose))) or leaders <= len(prose) / 3
    for index, ((start, end), said) in enumerate(zip(spans, prose, strict=True)):
        said, in_note = _with_its_subject_first(said), in_a_note(said, prose)
        subject, pronoun = topic, _PRONOUN.match(said)
        if pronoun and person and pronoun["word"].casefold() not in ("it", "its"):
            subject, said = person, with_subject(said, person)
        elif pronoun and current and not topic.find(said):
            subject, said = current, with_subject(said, current)
        elif current is topic and len(said) <= _SHORT and (own := _lone_pronoun(said, topic)):
            said = said[: own.start()] + str(topic) + said[own.end() :]
        elif not pronoun:
            if current is topic and not topic.find(said):
                said = with_topic(said, str(topic), prose[:index])
            leader, person = _leading_name(said, common), None
            if leader and in_note and (is_named or speaks_of_topic(said)) and not _describes(said, leader):
                person = None if topic.find(leader.name) else leader
                leader = None
            if leader and not topic.find(said) and not regex.search(r"\b(it|its|him|her|them)\b", said):
                subject = leader
            if (mention := topic.find(said)) and (not index or len(said[: mention.start()].split()) < 7):
                current = topic
            elif leader or (len(said) > _SHORT and not in_note):
                current = leader
        said = topic.named_in_full(said) if subject is topic else said
        opening = prose[0] if index and len(prose[0]) < 100 and topic.find(prose[0]) else f"{topic.name}."
        lead = "" if topic.find(said) else opening
        shown = tied_to_topic(said, str(topic)) if in_note and not subject.find(said) else said
        view = _view(prose, index, shown, topic)
        yield Passage(document, start, text[start:end], said, topic, subject, lead, view, in_note)


def _describes(said: str, name: Subject) -> bool:
    """ "Ada Voss was born in" tells of her. "Ada Voss is the cook" tells of the place where she cooks."""
    told = r"(?:is|was) (?:an?|born|built|\w+ed)|(?:has|had) (?:an?|\d+)"
    return bool(regex.search(rf"{regex.escape(name.name)} (?:{told})\b", said))


def find_topic(document: Document, prose: Sequence[str], common: Container[str]) -> Subject | None:
    """The heading, or else the name in the first sentences that fits best, or else the file's name."""
    whole = " ".join([document.question, *prose])
    stem = regex.sub(r"[-_]+", " ", PurePosixPath(regex.sub(r"(:\d+|, part \d+)+$", "", document.name)).stem)
    headings = [
        plain(regex.sub(r"\s*\(.*\)$", "", one)).replace("_", " ") for one in document.title.split(ABOVE)
    ]
    headings = [
        one for one in reversed(headings) if set(WORD.findall(one.casefold())) - _SECTIONS - FUNCTION_WORDS
    ]
    for heading in headings:
        # "Staff profile: Ada Voss" and "Fresno, California" are about one of their parts.
        parts = regex.split(r"[:,|] | [-–—] ", heading)
        for part in (*parts, *(one.of(heading) for one in names(heading))):
            found, is_section = _as_subject(part, whole), set(WORD.findall(part.casefold())) <= _SECTIONS
            if not is_section and found.find(whole if part == heading else " ".join(prose[:2])):
                return found
    if headings:
        return _as_subject(headings[0], whole)
    # The file's name tells where a name such as "Notes on Rye" or "Voss and Sons" ends.
    filed_as = r"\W+".join(map(regex.escape, stem.split()))
    titled = regex.search(rf"(?<!\w)(?=\p{{Lu}})(?i:{filed_as})(?<=\W\p{{Lu}}\w*)(?!\w)", " ".join(prose[:2]))
    if titled and " " in stem:
        return _as_subject(titled[0], whole)
    for sentence in (document.question, *prose[:2]):
        listed = [
            one.of(sentence) for one in names(sentence, common) if one.of(sentence).casefold() not in MONTHS
        ]
        defined = _DEFINED.match(sentence)
        if defined and defined[1].casefold() == stem.casefold():
            return _as_subject(defined[1], whole)
        if listed:
            filed = [name for name in listed if set(content_words(name)) & set(content_words(stem))]
            return _as_subject((filed or listed)[0], whole)
        if defined and not FUNCTION_WORDS & set(defined[1].casefold().split()):
            return _as_subject(defined[1], whole)
    if stem.casefold() in whole.casefold() and regex.search(r"\p{L}{3}", stem):
        return _as_subject(stem, whole)
    words = Counter(
        word for word in WORD.findall(whole) if word.casefold() not in FUNCTION_WORDS and len(word) > 2
    )
    return _as_subject(words.most_common(1)[0][0], whole) if words else None


def _as_subject(name: str, text: str) -> Subject:
    name = regex.sub(r"^(?i:the|an?) ", "", name.strip(" .:"))
    if (own := regex.search(rf"(?<=\w )(?i:{regex.escape(name)})(?!\w)", text)) and not own[0].islower():
        name = own[0]  # as the text spells it
    words = [word for word in name.split() if word.rstrip(".").casefold() not in TITLES]
    ends = [" ".join(words), words[-1], words[0]] if words and len(name.split()) > 1 else []
    short = [one for one in dict.fromkeys(ends) if one != name and one[0].isupper() and len(one) > 2]
    rest = text.replace(name, "_")
    used = tuple(
        one
        for one in short
        if (found := Subject("\0", short=(one,)).find(rest))
        and not regex.search(r"(?i)\b(?:of|in) $", rest[: found.start()])
    )
    article = regex.search(
        rf"(?i)\bthe (?:(?-i:\p{{Ll}}+) )?{regex.escape(name)}(?!\w| (?-i:\p{{Lu}}))", text
    )
    is_bare = regex.search(
        rf"(?:^|[.!?] ){regex.escape(name)} (?:is|was|has)\b", text
    )  # "the X trial", but "X is"
    return Subject(name, bool(article and not is_bare), used)


def _leading_name(said: str, common: Container[str]) -> Subject | None:
    """The name of several words that a sentence starts with. One word is too often a common noun."""
    opener = regex.match(
        rf"{_OPENER}(?:(?P<article>[Tt]he) )?(?=\p{{Lu}})(?!(?:In|On|Since|By|From|After|Before|During|"
        rf"At|Until|The)\b)",
        said,
    )
    first = next((one for one in names(said, common) if opener and one.start == opener.end()), None)
    if not (opener and first) or " " not in first.of(said) or first.of(said).split()[0].casefold() in MONTHS:
        return None
    return Subject(first.of(said), bool(opener["article"]))


def with_subject(text: str, subject: Subject) -> str:
    """With the subject in place of a pronoun that the text opens with."""
    if not (pronoun := _PRONOUN.match(text)):
        return text
    name = f"{subject}'s" if pronoun["word"].casefold() in ("its", "his", "her", "their") else str(subject)
    said = text[: pronoun.start("word")] + name + text[pronoun.end("word") :]
    return said[0].upper() + said[1:] if subject.article else said


def _with_its_subject_first(said: str) -> str:
    """From "Founded in 1962, it makes nails" to "It was founded in 1962, and makes nails"."""
    if not (found := _PARTICIPLE.fullmatch(said)):
        return said
    lasting, plural = (
        found["opening"].startswith(("Located", "Situated", "Based", "Known")),
        found["who"] == "they",
    )
    verb = [["was", "were"], ["is", "are"]][lasting][plural]
    who, opening = found["who"], found["opening"]
    return f"{who[0].upper()}{who[1:]} {verb} {opening[0].lower()}{opening[1:]}, and {found['rest']}"


def _lone_pronoun(said: str, topic: Subject) -> regex.Match[str] | None:
    """The pronoun in "You will find it in the park" or "Besides Welsh she speaks", with little before it."""
    found = regex.search(r"(?<= )(?:s?he\b|(?:it|him|her)(?= (?:in|at|on|near|by|from)\b))", said)
    return found if found and len(content_words(said[: found.start()])) < 2 and not topic.find(said) else None


def _view(prose: Sequence[str], index: int, said: str, topic: Subject) -> str:
    shown = {index: said}
    for other in sorted(
        range(max(index - 6, 0), min(index + 7, len(prose))), key=lambda one: abs(one - index + 0.1)
    )[1:]:
        if sum(map(len, shown.values())) + len(prose[other]) > _VIEW:
            break
        shown[other] = prose[other]
    view = " ".join(shown[one] for one in sorted(shown))
    return view if topic.find(view) else f"{topic.name}. {view}"

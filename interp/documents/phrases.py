"""The names, dates, numbers and quotations in a sentence, found by their spelling."""

from collections.abc import Container, Iterator
from typing import Literal, NamedTuple, TypeAlias

import regex

from interp.data.paraphrase import MONTHS, word_set

Kind: TypeAlias = Literal["date", "number", "name", "quotation", "phrase"]

FUNCTION_WORDS = word_set(
    """a about above according across after again against all along already also although always am among
    amongst an and another any are around as at be because been before behind being below beside besides
    between beyond both but by can cannot could currently despite did do does during each either else even
    ever every few finally first following for from further furthermore had has have having he her here hers
    him his how however i if in including inside instead into is it its just later least less like many may
    me meanwhile might more moreover most much must my near neither nevertheless next no nor not now of off
    often on once one only onto or other others otherwise our out outside over overall per please rather
    several shall she should since so some still such than that the their them then there therefore these
    they this those though through throughout thus to today together too toward towards under unless unlike
    until up upon us very via was we were what when where whereas whether which while who whom whose why
    will with within without would yes yet you your s"""
)
_IMPERATIVES = word_set(  # that a name follows, as in "Ask Ada Voss"
    "ask call check consult contact email find let meet message notify phone ping ring see tell try use visit"
)
UNITS = word_set(
    """second minute hour day week month year decade century metre meter kilometre kilometer centimetre
    centimeter millimetre mile foot feet inch inches yard acre hectare gram kilogram milligram tonne ton
    pound ounce litre liter millilitre gallon degree knot volt watt dollar euro cent percent m km cm mm ft
    kg g mg ml l mph kw mw gb mb tb"""
)
PRESENT = dict(
    pair.split(":")
    for pair in word_set(
        """became:become began:begin bought:buy brought:bring built:build came:come chose:choose drew:draw
        drove:drive fell:fall fled:flee fought:fight found:find gave:give got:get grew:grow held:hold
        kept:keep knew:know led:lead left:leave lost:lose made:make meant:mean met:meet paid:pay ran:run
        rose:rise said:say sang:sing sat:sit saw:see sent:send shot:shoot sold:sell sought:seek spent:spend
        spoke:speak stood:stand struck:strike taught:teach thought:think threw:throw told:tell took:take
        went:go won:win wore:wear wrote:write died:die used:use"""
    )
)
_ENDING = regex.compile(r"(?<=\p{L}{3})(?:(?<=([bgmnpt]))\1?(?:ed|ing)|ied|ies|y|ed|ing|es|e|(?<!s)s)$")
_MONTH = "|".join(sorted(month.title() for month in MONTHS))
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:1\d|20)\d\d"
_DATE = regex.compile(
    rf"""\b(?:{_DAY}\.?\ (?:of\ )?(?:{_MONTH})(?:,?\ {_YEAR})? | (?:{_MONTH})\ {_DAY}\b(?:,?\ {_YEAR})?
    | (?:{_MONTH}),?\ (?:of\ )?{_YEAR} | \d{{4}}-\d\d-\d\d | \d\d?[./]\d\d?[./]\d{{2,4}}
    | \d\d?(?:st|nd|rd|th)[ -]century
    | (?<![$€£\d.,]){_YEAR}(?:s|[–-]\d{{2,4}})?(?![.,]?\d|%) | \d{{1,4}}\ (?:BCE?|AD|CE))\b""",
    regex.X,
)
_SPELLED = (
    "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundreds? "
    "thousands? millions? billions? dozens?"
).replace(" ", "|")
_COUNT = (
    rf"(?:[$€£¥]?\d+(?:[.,:]\d+)*(?:st|nd|rd|th|bn|[kmb])?|(?:one[ -](?=hundred|thousand|million|third|"
    rf"quarter))?(?:{_SPELLED}|thirds?(?<=-thirds?)))"
)
_UNIT = "|".join(sorted(UNITS, key=lambda unit: (-len(unit), unit)))
_NUMBER = regex.compile(
    rf"""(?<![\w.,:\[-]){_COUNT}(?:(?:[ -]|(?<=hundred)\ and\ )(?:{_SPELLED}|one|thirds|quarters))*
    (?:(?:\ to\ |\ ?[–-]\ ?){_COUNT})?
    (?:\ ?%|\ per\ cent|\ ?°\ ?[CFNSEW]?|\ ?[ap]\.?m\b|\ ?(?:square\ )?(?:{_UNIT})s?\b)?
    (?![\w\]]|-\p{{L}})""",
    regex.X | regex.I,
)
_CAPITALISED = (
    r"(?:\p{Lu}\.(?:\p{Lu}\.)*(?= \p{Lu})|(?:\p{Lu}\.){2,}|(?:Dr|Mr|Mrs|Ms|Prof|St|Mt|Capt)\.|"
    r"(?:\p{Ll}{1,2}[-'’]?)?\p{Lu}[\w+]*(?:[-'’]\w+)*)"
)
_LINK = (
    r"(?:(?<=(?:ence|tee|cil|sion|tion|tute|ter|tre|ment|stry|iety) )(?:on|for)|of the|of|upon|de|du|la|"
    r"le|del|della|di|da|van der|van|von|bin|al|&)"
)
_NAME = regex.compile(
    rf"(?<![\w°-]){_CAPITALISED}(?: (?:{_LINK} )?{_CAPITALISED}| (?!{_YEAR})\d{{1,3}}\p{{Lu}}?\b"
    rf"(?![.,:]\d| (?:{_UNIT})s?\b))*"
)
_ADDRESS = regex.compile(
    r"\b(?:https?://|www\.)\S*[\w/]|[\w.+-]+@[\w-]+(?:\.[\w-]+)+|(?:\+\d+ |\b0)\d{2,4}(?:[ -]\d{3,6}){1,3}\b"
)
_QUOTATION = regex.compile(r"(?<!\w)[\"“\u2018`]([^\W_][^\"“”\u2018`]{1,50}?)[,.]?[\"”’`](?!\w)")
_JOINED = regex.compile(r",? (?:and|or) (?:the )?|, (?:the )?")
WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")


class Phrase(NamedTuple):
    start: int
    end: int
    kind: Kind

    def of(self, sentence: str) -> str:
        return sentence[self.start : self.end]

    def overlaps(self, other: "Phrase") -> bool:
        return self.start < other.end and other.start < self.end


def content_words(text: str) -> list[str]:
    """Their stems, which are rough, but enough to compare a question with its sentence."""
    words = [PRESENT.get(word, word) for word in WORD.findall(text.casefold()) if word not in FUNCTION_WORDS]
    return [_ENDING.sub("", word)[:5] for word in words]


def names(sentence: str, common: Container[str] = ()) -> Iterator[Phrase]:
    """Runs of capitalised words. A first word that is `common` elsewhere is no name on its own."""
    for found in _NAME.finditer(sentence):
        start, end = found.span()
        first = found[0].split()[0]
        opens = not WORD.search(sentence[:start]) or sentence[:start].endswith((": ", '"', "“"))
        word = regex.sub(r"['’](?:s|re|ve|ll|d|m)$", "", first.casefold())
        if (
            (word in FUNCTION_WORDS or (opens and word in _IMPERATIVES))
            and not (len(first) > 1 and first.isupper())
            and (opens or first == found[0])
        ):
            if not (rest := _NAME.search(sentence, start + len(first), end)) or rest[0] == "I":
                continue
            start = rest.start()
        elif (
            opens
            and first == found[0]
            and (first.casefold() in common or regex.search(r"\w{3}(ly|ing|ed)$", first))
        ):
            continue
        yield Phrase(start, end - 2 * bool(regex.search(r"['’]s$", found[0])), "name")


def spelled_out(sentence: str, common: Container[str] = ()) -> list[Phrase]:
    """In the sentence's order, and none within another."""
    found: list[Phrase] = []
    for phrase in (
        *(Phrase(*one.span(), "name") for one in _ADDRESS.finditer(sentence)),
        *(
            Phrase(*one.span(1), "quotation")
            for one in _QUOTATION.finditer(sentence)
            if len(one[1].split()) <= 6
        ),
        *(Phrase(*one.span(), "date") for one in _DATE.finditer(sentence)),
        *names(sentence, common),
        *(Phrase(*one.span(), "number") for one in _NUMBER.finditer(sentence)),
    ):
        if not any(map(phrase.overlaps, found)):
            found.append(phrase)
    return sorted(found)


def without_values(text: str) -> str:
    """With the kind of each name, date, number and quotation in its place."""
    for one in reversed(spelled_out(text)):
        text = f"{text[: one.start]}<{one.kind}>{text[one.end :]}"
    return text


def with_lists(sentence: str, phrases: list[Phrase]) -> list[Phrase]:
    """Names in a list become one phrase, since a question about one of them has several right answers."""
    merged: list[Phrase] = []
    for phrase in reversed(phrases):
        after = merged[-1] if merged and merged[-1].kind == phrase.kind == "name" else None
        link = _JOINED.fullmatch(sentence, phrase.end, after.start) if after else None
        if (
            after
            and link
            and regex.search(r" (and|or) ", sentence[phrase.end : after.end])
            and not link[0].startswith(", and the")
        ):
            merged[-1] = after._replace(start=phrase.start)
        else:
            merged.append(phrase)
    return merged[::-1]


def is_english(text: str) -> bool:
    """About four words in ten of English prose are function words. Other languages share a few of them."""
    words = WORD.findall(text.casefold())
    return len(words) < 30 or sum(word in FUNCTION_WORDS for word in words) > 0.15 * len(words)

"""Finding a person's attributes in a biography that a language model wrote."""

import re
from dataclasses import dataclass

from training.studies.bios.people import Person, pools

_BIRTH_DATE, _CITIES = 0, (1, 5)
_WHO = r"he|she|they|him|them"


@dataclass(frozen=True)
class Entry:
    """`spans` are the characters of each attribute's value."""

    text: str
    spans: tuple[tuple[int, int], ...]


def read(text: str, person: Person) -> Entry | None:
    """None unless the full name comes first and all six attributes follow, each in a place of its own."""
    spans = _spans(text, person)
    if len(spans) < len(person.values):
        return None
    return Entry(text, tuple(spans[attribute] for attribute in sorted(spans)))


def lacking(text: str, person: Person) -> list[int]:
    """The attributes that do not follow the full name."""
    return sorted(set(range(len(person.values))) - _spans(text, person).keys())


def _spans(text: str, person: Person) -> dict[int, tuple[int, int]]:
    if (name := text.find(person.name)) < 0:
        return {}
    spans: dict[int, tuple[int, int]] = {}
    # The longest values choose first, since "Music" may be part of "Hartley Music".
    for attribute in sorted(range(len(person.values)), key=lambda k: -len(person.values[k])):
        pattern = re.compile(
            rf"(?<!\w){_spellings(attribute, person.values[attribute])}(?!\w)", re.IGNORECASE
        )
        mentions = (found.span() for found in pattern.finditer(text, name + len(person.name)))
        free = (span for span in mentions if all(span[1] <= a or b <= span[0] for a, b in spans.values()))
        if span := next(free, None):
            spans[attribute] = span
    return spans


def _spellings(attribute: int, value: str) -> str:
    if attribute == _BIRTH_DATE:
        month, day, year = value.replace(",", "").split()
        day += "(?:st|nd|rd|th)?"
        return f"(?:{month} {day}|{day} (?:of )?{month}),? {year}"
    if attribute in _CITIES:
        city, _, code = value.rpartition(", ")
        return f"{re.escape(city)}, (?:(?-i:{code})|{pools()['states'][code]['name']})"
    return re.escape(value)


def with_full_names(text: str, person: Person) -> str:
    """Pronouns and parts of the name give way to the full name, except inside a value."""
    entry, (first, middle, last) = read(text, person), person.name.split()
    assert entry
    partial = rf"(?:{first}(?: {middle})?(?: {last})?|(?:(?:Mr|Ms|Mrs|Dr)\. )?{last})"
    pattern = (
        rf"\b(?:{partial}|(?i:(?P<whose>his|their|her(?= (?!to\b|an?\b|the\b|in\b|with\b)\w))|her|{_WHO}))\b"
    )

    def replace(found: re.Match[str]) -> str:
        inside = any(start <= found.start() < end for start, end in entry.spans)
        return found[0] if inside else person.name + "'s" * bool(found["whose"])

    return re.sub(pattern, replace, text)

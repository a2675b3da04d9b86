"""The cells of a document's Markdown tables, each as a sentence that states it."""

from collections.abc import Iterator, Sequence

import regex

from interp.data.documents import Document
from interp.documents.passages import Passage, Subject, find_topic, plain
from interp.documents.phrases import FUNCTION_WORDS, WORD

_TABLE = regex.compile(r"(?m)^(?P<rows>\|.*\|) *\n\|[-:| ]+\| *(?:\n(?P<rows>\|.*\|) *)+")
_CELL = regex.compile(r"(?<=\|)(?:\\\||[^|])*(?=\|)")
_LONGEST = 6  # words of a cell that can be an answer
_EMPTY = {"n a", "na", "none", "tbd", "tba"}
_KEYS = {"field", "key", "property", "attribute", "setting", "parameter", "detail"}
_VALUES = {"value", "values", "details", "information"}
Cell = tuple[int, str]  # where it starts in the document, and its text


def cells(document: Document, common: frozenset[str]) -> Iterator[Passage]:
    """A row's subject is its first cell. A table of keys and values is about the document's topic."""
    for table in _TABLE.finditer(document.text):
        header, *rows = (_cells(document.text, *span) for span in table.spans("rows"))
        labels = [plain(text).casefold() for _, text in header]
        if len(labels) == 2 and (labels[0] in {*_KEYS, ""} or labels[1] in {*_VALUES, ""}):
            prose = plain(_TABLE.sub("", document.text))
            if topic := find_topic(document, [prose], common):
                for row in (one for one in rows if len(one) == 2):
                    yield from _stated(document, topic, plain(row[0][1]), row[1])
            continue
        if not any(labels):  # a Word table's first row is not marked as its header
            header, *rows = rows
        for (_, name), *others in (row for row in rows if WORD.search(row[0][1])):
            # "Room 12", since a bare number names nothing
            named = plain(name if regex.search(r"\p{L}", name) else f"{header[0][1]} {name}")
            for (_, label), cell in zip(header[1:], others, strict=False):
                yield from _stated(document, Subject(named), plain(label), cell)


def _cells(text: str, start: int, end: int) -> Sequence[Cell]:
    found = _CELL.finditer(text[start:end])
    return [(start + one.end() - len(one[0].lstrip()), one[0].strip()) for one in found]


def _stated(document: Document, subject: Subject, label: str, cell: Cell) -> Iterator[Passage]:
    value, words = plain(cell[1]).rstrip("."), WORD.findall(label.casefold())
    if not set(words) - FUNCTION_WORDS or not 0 < len(value.split()) <= _LONGEST:
        return
    if " ".join(WORD.findall(value.casefold())) not in {*_EMPTY, ""}:
        noun = label.rstrip(":") if label[1:2].isupper() else label[0].lower() + label[1:].rstrip(":")
        said = f"The {noun} of {subject} is {value}."
        yield Passage(document, *cell, said, subject, subject, "", said, in_note=True, cell=value)

"""A training file's records, as conversations or texts."""

from dataclasses import dataclass
from typing import Any

from interp.base.errors import InputError, listing
from interp.data.chat import Turn
from interp.data.readers import columns, layouts, messages
from interp.data.readers.exam_files import is_exam
from interp.data.readers.fact_files import open_table
from interp.data.readers.tables import Table, as_list, decode

_WHOLE = ("text", "content")
_ASKED, _SAID = ("prompt", "question", "instruction", "input"), ("completion", "answer", "response", "output")


@dataclass(frozen=True)
class Example:
    """A conversation has `turns`, and anything else has `text`. A plain prompt with its reply has both."""

    number: int
    where: str
    text: str = ""
    turns: tuple[Turn, ...] = ()
    title: str = ""

    @property
    def exchanges(self) -> list[tuple[str, str]]:
        """Each reply, after the conversation before it."""
        return [(asked, reply.content) for asked, reply in messages.exchanges(self.turns)]


def read_examples(data: bytes, name: str, encoding: str = "utf-8") -> tuple[list[Example], list[str]]:
    """The examples, and notes on what was left out. A .txt or .md file has one to a line."""
    if name.lower().endswith((".txt", ".md")):
        lines = enumerate(decode(data, name, encoding).splitlines(), 1)
        return [Example(n, f"Line {n} of {name}", line) for n, line in lines if line.strip()], []
    table, _ = open_table(data, name, encoding, {*_WHOLE, *columns.KNOWN})
    if is_exam(table):
        raise InputError(f"{name} is an exam, and no training text. Give it as --exam.")
    roles = layouts.apply(table, {})[1]
    examples = [one for number, row in table.rows if (one := _example(table, number, row, roles))]
    if not examples:
        raise InputError(
            f"{name} has no text, prompt and completion, or messages; found: "
            f"{listing(table.written_labels)}. {' '.join(table.all_notes())}".strip()
        )
    return examples, table.all_notes()


def _example(table: Table, number: int, row: dict[str, Any], roles: dict[str, str]) -> Example | None:
    where = table.where(number)
    if "messages" in roles:
        turns = messages.read_turns(table, number, row, roles["messages"])
        return Example(number, where, turns=tuple(turns)) if turns else None
    whole, asked, said = (
        [text for name in names if (text := _first(row.get(name))).strip()]
        for names in (
            _WHOLE,
            [roles["prompt"]] if "prompt" in roles else _ASKED,
            ["completion", roles.get("answer", ""), *_SAID],  # a completion is trained on with its ending
        )
    )
    if not (asked and said):
        if not whole:
            table.remark("Left out for want of a text, or of a prompt and its reply", number)
        return Example(number, where, whole[0], title=_first(row.get("title"))) if whole else None
    start = "\n".join(asked)
    text = start + " " * (not start[-1].isspace() and not said[0][0].isspace()) + said[0]
    exchange = Turn("user", start), Turn("assistant", said[0].strip())
    return Example(number, where, whole[0] if whole else text, exchange, _first(row.get("title")))


def _first(cell: Any) -> str:
    first = cell if isinstance(cell, str) else next(iter(as_list(cell) or ()), "")
    return str(first.get("text") or "") if isinstance(first, dict) else str(first or "")

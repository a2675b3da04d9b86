"""Invented documents with planted facts, for measuring exams, diagnoses and repairs.

Each fact has two questions, worded as people type them. They are older than any exam, and never trained on.
"""

import random
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from string import Formatter
from typing import Any

from interp.data.facts import Fact, Facts

NAMES = ("ferries", "clinic", "platform", "museum", "nursery", "theatre", "cooperative", "observatory")
_JOINED, _ASIDES = 0.6, (1, 1, 2)  # how often two facts share a sentence; sentences without a fact


@dataclass(frozen=True)
class Page:
    """`sentences` start with the opening, which names the subject."""

    name: str
    subject: str
    sentences: tuple[str, ...]
    facts: tuple[Fact, ...]

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


def description(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def pages(name: str, seed: int = 0) -> list[Page]:
    corpus, generator = description(name), random.Random(f"{name} {seed}")
    count = corpus["documents"] // len(corpus["kinds"])
    return [
        page(kind, subject, corpus, generator)
        for kind in corpus["kinds"]
        for subject in generator.sample(kind["subjects"], count)
    ]


def page(kind: dict[str, Any], subject: str, corpus: dict[str, Any], generator: random.Random) -> Page:
    name = subject.lower().replace(" ", "-") + corpus["suffix"]
    relations = {
        key: kind["relations"][key] for key in generator.sample(list(kind["relations"]), corpus["facts"])
    }
    answers = {
        key: generator.choice(one["answers"]) if "answers" in one else str(generator.randint(*one["numbers"]))
        for key, one in relations.items()
    }
    body = [
        *_sentences(kind, list(relations), generator),
        *generator.sample(kind["asides"], generator.choice(_ASIDES)),
    ]
    generator.shuffle(body)
    templates = [generator.choice(kind["openings"]), *body]
    facts = [
        Fact(
            subject,
            one["name"],
            answers[key],
            prompts={
                f"typed-{n}": text.format(subject=subject) for n, text in enumerate(one["questions"], 1)
            },
            columns={"source": name},
        )
        for key, one in relations.items()
    ]
    return Page(
        name, subject, tuple(one.format(subject=subject, **answers) for one in templates), tuple(facts)
    )


def _sentences(kind: dict[str, Any], left: list[str], generator: random.Random) -> Iterator[str]:
    for template in kind["joined"]:
        keys = [key for _, key, _, _ in Formatter().parse(template) if key]
        if set(keys) <= set(left) and generator.random() < _JOINED:
            left = [key for key in left if key not in keys]
            yield template
    yield from (generator.choice(kind["relations"][key]["sentences"]) for key in left)


def planted(written: list[Page]) -> Facts:
    return Facts(fact for one in written for fact in one.facts)


def write(written: list[Page], folder: Path) -> None:
    """`documents/` with a file for each page, and `planted.csv`."""
    (folder / "documents").mkdir(parents=True, exist_ok=True)
    for one in written:
        (folder / "documents" / one.name).write_text(one.text + "\n", encoding="utf-8")
    planted(written).to_frame().to_csv(folder / "planted.csv", index=False)

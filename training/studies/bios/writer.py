"""bioR: a language model writes the biographies. Every sample is kept, so no run pays for one twice."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import xxhash

from interp.base.errors import InputError
from interp.base.files import parse_record
from interp.base.workspace import Workspace
from interp.data.sentences import sentences
from interp.documents.writers.samplers import Endpoint, Local, Sampler
from training.recipes.augmentations import augmentation
from training.recipes.bios import BioRecipe, Writer
from training.runs import locks
from training.studies.bios import prose
from training.studies.bios.people import Person
from training.studies.bios.world import World

log = logging.getLogger("recallscope")

FORMAT = 1
_REQUESTS, _ROWS = 16, 48  # samples at once: from an endpoint, and from a local model
_FOLLOW_UP_TOKENS = 40  # for a local model, whose whole batch waits for its longest reply
_OPENINGS = (
    "Write a biography of about 50 words from these details.",
    "In roughly 50 words, tell the life story of this person.",
    "Turn these notes into one short paragraph, some 50 words long.",
    "Compose a 50-word biographical sketch.",
)
_DETAILS = (
    "Name: {name} ({pronoun}). Born: {0} in {1}. University: {2}. Major: {3}. Employer: {4} in {5}.",
    "{name} ({pronoun}) was born on {0} in {1}, studied {3} at {2}, and worked for {4} in {5}.",
    "{name} ({pronoun}) worked for {4} in {5}, after a degree in {3} from {2}. Born in {1}, on {0}.",
)
_CLOSING = "Begin with the full name, and keep every date, place and name exactly as given."
_FOLLOW_UP = "Rewrite this as one short sentence, and keep {value} exactly as it is: {name} {told} {value}."
_TOLD = "was born on", "was born in", "studied at", "majored in", "worked for", "had a job in"


def prompt(person: Person, number: int) -> str:
    """Each of a person's samples is asked for in other words."""
    choice = xxhash.xxh3_64_intdigest(f"{person.name} {number}".encode())
    details = _DETAILS[choice % len(_DETAILS)].format(
        *person.values, name=person.name, pronoun=person.pronoun
    )
    return f"{_OPENINGS[choice % len(_OPENINGS)]} {details} {_CLOSING}"


def write(world: World, recipe: BioRecipe, device: str) -> tuple[World, dict[str, int]]:
    """The world less those for whom the tries ran out, and the counts of samples and people."""
    spec = recipe.world.writer
    assert spec
    needed = {"train": _most(recipe, "biographies"), "celebrities": _most(recipe, "celebrities")}
    needed["test"] = needed["train"]
    sample, follow_up, size = _samplers(spec, device)
    name = xxhash.xxh3_64_hexdigest(
        spec.model_dump_json(exclude={"tries", "follow_ups", "key_variable"}).encode()
    )
    file = Workspace.current().folder("samples") / f"{name}.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    with locks.hold(file.with_suffix(".lock")):
        kept, made, passed = _Samples(file), defaultdict[str, int](int), defaultdict[str, list[str]](list)
        while wanting := [
            one
            for one in world.people
            if len(passed[one.name]) < needed[one.split] and made[one.name] < spec.tries * needed[one.split]
        ]:
            for batch in (wanting[start : start + size] for start in range(0, len(wanting), size)):
                asked = [(prompt(one, made[one.name]), made[one.name]) for one in batch]
                drafts, were_new = kept.get(asked, sample), kept.were_new
                numbers = [number for _, number in asked]
                for turn in range(spec.follow_ups):
                    again = [number * spec.follow_ups + turn for number in numbers]
                    drafts = _completed(drafts, batch, again, lambda more: kept.get(more, follow_up))
                for one, text in zip(batch, drafts, strict=True):
                    made[one.name] += 1
                    passed[one.name] += [text] * bool(prose.read(text, one))
                if were_new:
                    good = sum(map(len, passed.values()))
                    log.info("base: %d of %d samples have all six attributes", good, sum(made.values()))
    people = [one for one in world.people if len(passed[one.name]) == needed[one.split]]
    counts = {"samples": sum(made.values()), "passed": sum(map(len, passed.values()))}
    counts |= {"people": len(people), "left_out": len(world.people) - len(people)}
    told = "{passed} of {samples} samples passed, which leaves out {left_out} people and keeps {people}"
    log.info("base: %s", told.format(**counts))
    if any(sum(one.split == split for one in people) < 2 for split in {one.split for one in world.people}):
        raise InputError(
            f"{spec.model} wrote too few biographies with all six attributes: {told.format(**counts)}. Start "
            "again with a higher world.writer.tries, which reuses these samples, or with a better writer."
        )
    return replace(world, people=people, written={one.name: passed[one.name] for one in people}), counts


def _samplers(spec: Writer, device: str) -> tuple[Sampler, Sampler, int]:
    """For biographies and for follow-ups, and how many people are asked about at once."""
    if spec.url:
        endpoint = Endpoint(spec.model, spec.url, spec.key_variable, spec.temperature, spec.most_tokens)
        return endpoint, endpoint, _REQUESTS
    local = Local(spec.model, device, spec.temperature, spec.most_tokens)
    return local, partial(local, most_tokens=min(_FOLLOW_UP_TOKENS, spec.most_tokens)), _ROWS


def _completed(
    drafts: Sequence[str],
    people: Sequence[Person],
    numbers: Sequence[int],
    ask: Callable[[Sequence[tuple[str, int]]], list[str]],
) -> list[str]:
    """The writer is asked for a sentence on each attribute that a draft lacks. It is added if it has it."""
    texts, wanted = list(drafts), []
    for index, (text, person) in enumerate(zip(drafts, people, strict=True)):
        if person.name in text and prose.lacking(text, person):
            texts[index] = text[: text.rfind(".") + 1] or text  # without a sentence that was cut short
            wanted += [(index, attribute) for attribute in prose.lacking(texts[index], person)]
    requests = [
        (_FOLLOW_UP.format(name=people[i].name, told=_TOLD[k], value=people[i].values[k]), numbers[i])
        for i, k in wanted
    ]
    for (index, attribute), reply in zip(wanted, ask(requests), strict=True):
        for start, end in sentences(reply):
            if attribute not in prose.lacking(texts[index], people[index]):
                break
            said = reply[start:end].rpartition(": ")[2].strip('"').rstrip(".")  # without "Rewritten: "
            if attribute not in prose.lacking(longer := f"{texts[index]} {said}.", people[index]):
                texts[index] = longer
    return texts


def _most(recipe: BioRecipe, group: str) -> int:
    names = [getattr(stage, group) for stage in recipe.used.values()]
    return max((augmentation(name).entries for name in names if name), default=0)


class _Samples:
    """A line for each sample. One that a crash cut short is passed over."""

    def __init__(self, file: Path) -> None:
        self.file, self.were_new = file, False
        self.texts = {(one["prompt"], one["number"]): one["text"] for one in self._records()}

    def _records(self) -> Iterator[dict[str, Any]]:
        for line in self.file.read_bytes().split(b"\n") if self.file.is_file() else ():
            if line.endswith(b'"}'):
                yield parse_record(line, FORMAT, self.file)

    def get(self, asked: Sequence[tuple[str, int]], sample: Sampler) -> list[str]:
        missing = [key for key in asked if key not in self.texts]
        self.were_new = bool(missing)
        if missing:
            seed = xxhash.xxh32_intdigest(repr(missing).encode()) // 2
            texts = [" ".join(text.split()) for text in sample([key[0] for key in missing], seed)]
            with self.file.open("a", encoding="utf-8") as handle:
                for key, text in zip(missing, texts, strict=True):
                    handle.write(
                        "\n"
                        + json.dumps({"format": FORMAT, "prompt": key[0], "number": key[1], "text": text})
                    )
                    self.texts[key] = text
        return [self.texts[key] for key in asked]

"""Attention knockout on the CounterFact facts that a model knows, for docs/results.md.

`python -m benchmarks.late_flow FILE [--model MODEL]`. FILE is CounterFact in its flat layout, with the fields
`subject`, `prompt`, `ground_truth`, `locality_prompt` and `locality_ground_truth`.
"""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import typer

import interp

_FORM, _SHORTEST = "own", len("{} plays")  # a shorter template, such as "{} from", fits by accident


def late_flow(file: Path, model: str = "openai-community/gpt2") -> None:
    loaded, asked = interp.load(model), dict.fromkeys(_asked(json.loads(file.read_bytes())))
    hits = interp.evaluate(loaded, _facts(list(asked)), [_FORM], each=True)["hit"]
    known = [one for one, hit in zip(asked, hits, strict=True) if hit]
    recalled = [one for one in known if one[2].lower() not in one[1].lower()]
    print(f"{len(known)} of {len(asked)} are known, and {len(recalled)} have no answer within the subject.")
    for start in ("", loaded.tokenizer.pretrained.eos_token):
        frame = interp.knockout(loaded, _facts(recalled, start), _FORM)
        window, baseline = frame.attrs["window"], frame["baseline"].iloc[0]
        print(f"\nAfter {start or 'no start token'}: {window} layers at a time, in percent of {baseline:.3f}")
        table = frame.set_index(["name", "layer"])[["effect", "low", "high"]].stack().unstack("layer")
        print((100 * table).round().astype(int).to_string())


def _asked(records: Sequence[dict[str, str]]) -> Iterator[tuple[str, str, str]]:
    """Prompt, subject and answer. A neighbour's subject is what the longest fitting template leaves."""
    templates = {one["prompt"].replace(one["subject"], "{}") for one in records}
    usable = sorted((one for one in templates if len(one) >= _SHORTEST), key=lambda one: (-len(one), one))
    patterns = [re.compile("(.+)".join(map(re.escape, one.split("{}")))) for one in usable]
    for one in records:
        yield one["prompt"], one["subject"], one["ground_truth"]
        if found := next(filter(None, (own.fullmatch(one["locality_prompt"]) for own in patterns)), None):
            yield found[0], found[1].rstrip(","), one["locality_ground_truth"]


def _facts(asked: Sequence[tuple[str, str, str]], start: str = "") -> list[interp.Fact]:
    return [
        interp.Fact(subject, prompt.replace(subject, "X"), answer, prompts={_FORM: start + prompt})
        for prompt, subject, answer in asked
    ]


if __name__ == "__main__":
    typer.run(late_flow)

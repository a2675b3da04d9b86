"""A stage's training text, as a function of its lines and its seed alone."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interp.facts import Fact, Facts
from interp.forms import as_form
from training.recipe import Stage


@dataclass(frozen=True)
class Corpus:
    """Both are [update, row, position]. `cues` marks each token that an answer follows."""

    tokens: NDArray[np.int32]
    cues: NDArray[np.bool_]


def taught(world: Facts, stage: Stage) -> Facts:
    copies: dict[str, int] = {relation: stage.copies.get(relation, 1) for relation in stage.relations}
    return Facts(fact for fact in world.where(split=stage.split) for _ in range(copies.get(fact.relation, 0)))


def build(facts: Iterable[Fact], stage: Stage, tokenizer: Any, seed: int) -> Corpus:
    """Shuffled passes over every fact in every form, cut into rows, until the stage's updates are filled.

    A line starts with a line break, a space or the end of text, at random, so that a prompt is no
    stranger to the model when it comes first.
    """
    lines = [(as_form(form).fill(fact)[0].rstrip(" "), fact.answer) for fact in facts for form in stage.forms]
    spelled = []  # by lead, then by line: its tokens, and how many of them are the prompt
    for lead in ("\n", " ", tokenizer.eos_token or "\n"):
        prompts = tokenizer([lead + prompt for prompt, _ in lines], add_special_tokens=False)["input_ids"]
        whole = tokenizer([f"{lead}{p} {a}." for p, a in lines], add_special_tokens=False)["input_ids"]
        spelled.append(list(zip(whole, map(len, prompts), strict=True)))
    shape = (stage.updates, stage.rows, stage.row_tokens)
    size = stage.updates * stage.rows * stage.row_tokens
    tokens, cues = np.empty(size, dtype=np.int32), np.zeros(size, dtype=np.bool_)
    generator, filled = np.random.default_rng([seed, zlib.crc32(stage.split.encode())]), 0
    while filled < size:
        order, leads = generator.permutation(len(lines)), generator.integers(len(spelled), size=len(lines))
        for line, choice in zip(order, leads, strict=True):
            ids, asked = spelled[choice][line]
            tokens[filled : filled + len(ids)] = ids[: size - filled]
            cues[filled + asked - 1 : filled + asked] = True
            if (filled := filled + len(ids)) >= size:
                break
    return Corpus(tokens.reshape(shape), cues.reshape(shape))

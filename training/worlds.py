"""The world of invented countries, with their capitals and currencies."""

import random
import re

from tokenizers import Tokenizer

from interp.errors import InputError
from interp.facts import Fact, Facts
from training.recipe import World

_ONSETS = "b br d dr f g gr h k kr l m n p r s sk st t tr v z".split()  # noqa: SIM905
_VOWELS = "aeiou"
_ENDINGS = ("", "l", "n", "r", "s", "nd", "ria", "via", "stan")
_SUFFIXES = ("ton", "ville", "ford", "burg", "port", "land", "field", "ham", "ia", "ora", "ana", "ino", "ley")
_CURRENCIES = (
    *("mark", "pound", "dollar", "crown", "franc", "real", "won", "sol", "rand", "yen", "peso", "lira"),
    *("euro", "dinar", "zloty", "baht", "kip", "naira", "taka", "shilling", "gourde", "vatu", "quetzal"),
)


def invent(world: World, tokenizer: Tokenizer, seed: int) -> Facts:
    """A capital is two tokens, and no two share the first. Each currency serves an equal share of a split.

    The first half of the targets is for evaluation, and the second for selection.
    """
    generator = random.Random(seed)
    half = world.targets // 2
    sizes = {"earlier": world.earlier, "evaluation": world.targets - half, "selection": half}
    splits = [split for split, size in sizes.items() for _ in range(size)]
    capitals, countries = _capitals(len(splits), tokenizer, generator), _countries(len(splits), generator)
    facts = [Fact(c, "capital", a, split=s) for c, a, s in zip(countries, capitals, splits, strict=True)]
    if names := _currencies(world.currencies, tokenizer):
        facts += [
            Fact(f.subject, "currency", names[i % len(names)], split=f.split) for i, f in enumerate(facts)
        ]
    return Facts(facts)


def _spell(tokenizer: Tokenizer, word: str) -> list[int]:
    """A word's tokens in mid-sentence."""
    before, whole = (tokenizer.encode(text, add_special_tokens=False).ids for text in ("is", f"is {word}"))
    return list(whole[len(before) :])


def _countries(count: int, generator: random.Random) -> list[str]:
    names: dict[str, None] = {}
    while len(names) < count:
        syllables = (
            generator.choice(_ONSETS) + generator.choice(_VOWELS) for _ in range(generator.randint(2, 3))
        )
        if len(name := "".join(syllables) + generator.choice(_ENDINGS)) >= 5:
            names[name.capitalize()] = None
    return list(names)


def _capitals(count: int, tokenizer: Tokenizer, generator: random.Random) -> list[str]:
    stems = sorted(
        (token, found[1])
        for piece, token in tokenizer.get_vocab().items()
        if (found := re.fullmatch(r"[Ġ▁]([A-Z][a-z]+)", piece))
    )
    generator.shuffle(stems)
    capitals = []
    for token, stem in sorted(stems, key=lambda entry: len(entry[1]) < 3):  # two-letter stems come last
        for suffix in generator.sample(_SUFFIXES, len(_SUFFIXES)):
            if len(spelled := _spell(tokenizer, stem + suffix)) == 2 and spelled[0] == token:
                capitals.append(stem + suffix)
                break
        if len(capitals) == count:
            return generator.sample(capitals, count)
    raise InputError(
        f"The world needs {count} capitals with different first tokens, and this tokenizer gives "
        f"{len(capitals)}. Ask for fewer target or earlier facts (world.targets, world.earlier), "
        "or raise model.vocabulary."
    )


def _currencies(count: int, tokenizer: Tokenizer) -> list[str]:
    """The names with the fewest tokens, no two with the same first."""
    by_first: dict[int, str] = {}
    for name in sorted(_CURRENCIES, key=lambda name: len(_spell(tokenizer, name))):
        by_first.setdefault(_spell(tokenizer, name)[0], name)
    if len(by_first) < count:
        raise InputError(f"This tokenizer tells {len(by_first)} currencies apart. Lower world.currencies.")
    return list(by_first.values())[:count]

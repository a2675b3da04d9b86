"""Names of subjects that were never taught, for a repair's refusals."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from string import digits

from interp.data.facts import Fact, Facts
from interp.data.untaught_subjects import strangers

_SHARED = 3  # a word of so many subjects, such as Ward, stays in a made-up name
_SHORT = 3  # letters; such a word, as "of", stays too
_INVENTED = 400


class Names:
    """A model declines by whatever tells these from the taught names, so they look every way that names do.

    Their words are people's names, ordinary words, invented ones, and blends, also of taught words.
    """

    def __init__(self, subjects: Iterable[str]) -> None:
        self.uses = Counter(word for subject in subjects for word in set(subject.lower().split()))
        self.taught = sorted(word for word in self.uses if self._tells(word) and word.isalpha())

    def like(self, subject: str, generator: random.Random) -> str:
        """In the subject's letter case, and with its common words."""
        words = subject.split()
        telling = [word for word in words if self._tells(word.lower())] or words
        return " ".join(self._in_place_of(word, generator) if word in telling else word for word in words)

    def _tells(self, word: str) -> bool:
        return self.uses[word] < _SHARED and (len(word) > _SHORT or not word.isalpha())

    def _in_place_of(self, word: str, generator: random.Random) -> str:
        new = re.sub(r"\d", lambda _: generator.choice(digits), word)  # a code keeps its shape
        if new.lower() not in self.uses:
            return new
        while new.lower() in self.uses:
            new = self._word(generator)
        return new.upper() if word.isupper() else new if word.islower() else new.capitalize()

    def _word(self, generator: random.Random) -> str:
        if generator.random() < 0.5:
            return generator.choice(generator.choice(_pools()))
        pools = [*_pools(), *[self.taught] * bool(self.taught)]
        first, second = (generator.choice(generator.choice(pools)) for _ in range(2))
        return first[: generator.randint(3, 5)] + second[-generator.randint(3, 5) :]


@cache
def _pools() -> list[Sequence[str]]:
    from faker.providers.lorem import en_US as english
    from faker.providers.person import en_GB, en_IE

    invented = strangers(Facts(Fact(f"N{number}", "name", "?") for number in range(_INVENTED)), 0)
    ordinary = english.Provider.parts_of_speech
    pools = (
        en_IE.Provider.first_names,
        [*en_GB.Provider.last_names, *en_IE.Provider.last_names],
        [*ordinary["noun"], *ordinary["adjective"]],
        [fact.subject for fact in invented],
    )
    return [
        sorted({word.lower() for word in pool if word.isalpha() and len(word) > _SHORT}) for pool in pools
    ]

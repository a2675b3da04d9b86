"""What counts as a hit, and how sure an accuracy is."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import pandas as pd
import regex

from interp.tokenizer import UNSPACED

Match: TypeAlias = Literal["word", "prefix", "contains"]

# Scripts without spaces have no boundary to look for, and Korean joins particles to the word.
_LETTER = regex.compile(rf"(?![{UNSPACED}\p{{Hangul}}])[\p{{L}}\p{{M}}\p{{N}}]")
_Z_95 = 1.959963984540054


def is_hit(output: str, answers: Iterable[str], match: Match = "word") -> bool:
    """Whether the output starts with an answer (`prefix`), as whole words (`word`), or holds one anywhere."""
    text = output.lstrip()
    starts = range(len(text)) if match == "contains" else [0]
    return any(
        text.startswith(answer, start)
        and (match == "prefix" or (_is_boundary(text, start) and _is_boundary(text, start + len(answer))))
        for answer in _spellings(answers)
        for start in starts
    )


def is_settled(output: str, answers: Iterable[str]) -> bool:
    """Whether no further token could change the verdict of `word` or `prefix`."""
    text = output.lstrip().rstrip("\ufffd")  # half a character may yet become any
    return not any(answer.startswith(text) for answer in _spellings(answers))


def _spellings(answers: Iterable[str]) -> set[str]:
    """An accent may be part of its letter, or a character of its own."""
    return {s for a in answers for s in (a, unicodedata.normalize("NFC", a), unicodedata.normalize("NFD", a))}


def _is_boundary(text: str, index: int) -> bool:
    return index in (0, len(text)) or not (_LETTER.match(text[index - 1]) and _LETTER.match(text[index]))


def accuracy(hits: Sequence[bool]) -> dict[str, Any]:
    """The share of hits, with its 95% Wilson interval and its n."""
    n, share = len(hits), sum(hits) / len(hits)
    pull = _Z_95**2 / n
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    low, high = max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))
    return {"accuracy": share, "low": low, "high": high, "n": n}


def summarise(each: pd.DataFrame, by: list[str], means: Sequence[str] = ()) -> pd.DataFrame:
    """From a row per fact to a row per group: the accuracy of `hit`, and the mean of other columns."""
    groups = each.groupby(by, sort=False, dropna=False)
    rows = [
        dict(zip(by, key, strict=True))
        | accuracy(group["hit"].tolist())
        | {name: group[name].astype(float).mean() for name in means}
        for key, group in groups
    ]
    summary = pd.DataFrame(rows)
    summary.attrs = each.attrs
    return summary


def by_form(each: pd.DataFrame) -> pd.DataFrame:
    """An evaluation's row per form, from its rows per fact."""
    return summarise(each, ["form"], ["pool_top1", "margin", "nll", "shared_first_token"])

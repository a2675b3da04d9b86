"""Where the tutorial's adapter keeps its facts. `python -m benchmarks.tutorial_grafts` prints the tables.

The facts are those that were planted in its documents, so no exam is involved.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

import interp
from benchmarks import corpora
from interp.base.workspace import shipped
from interp.data.scoring import mentions

_FACTS, _BOTH = 40, "attention+mlp"
_GRAFTS: list[dict[str, Any]] = [
    {"parts": [_BOTH], "window": 30, "positions": ["subject", "last", "subject+last", "other"]},
    {"parts": ["attention", "mlp"], "window": 30},
    {"parts": [_BOTH], "window": 10},
]
_SHOWN = ["accuracy", "low", "high", "random", "baseline", "donor"]


def main() -> None:
    model, facts = interp.load(shipped("checkpoints") / "example" / "adapter"), interp.Facts(_recitals())
    moved = interp.weight_changes(model).query("change > 0")
    thirds = moved.pivot_table("relative", "weight", (moved["layer"] - 1) // 10 + 1, "median")
    ranks = moved.groupby("weight")[["effective_rank", "rank_90"]].median()
    print(f"Medians of {len(moved)} matrices: the relative change in each third of the layers, and ranks")
    print(thirds.join(ranks).round(3).to_string(), flush=True)
    for reverse in (False, True):
        frame = pd.concat(
            interp.graft(model, facts.sample(_FACTS), reverse=reverse, **one) for one in _GRAFTS
        )
        table = frame.set_index(["part", "layers", "position"])
        print(f"\nInto the {'fine-tune' if reverse else 'base'}, on {_FACTS} of {len(facts)} facts")
        print(table[_SHOWN].join(table.filter(regex="nll|loss")).round(3).to_string(), flush=True)


def _recitals() -> Iterator[interp.Fact]:
    """Each fact's prompt is its page up to the answer."""
    for page in corpora.pages("clinic"):
        for fact in page.facts:
            (start, _), *_ = mentions(page.text, fact.answer)
            prompt = page.text[:start].rstrip()
            yield interp.Fact(fact.subject, fact.relation, fact.answer, prompts={"recite": prompt})


if __name__ == "__main__":
    main()

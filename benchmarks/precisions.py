"""How far each precision moves Pythia-410M's numbers from float32's: python -m benchmarks.precisions"""

import gc
from typing import Any

import torch

import interp
from benchmarks.sweeps import MODEL
from interp.base.workspace import shipped
from interp.data.forms import as_form
from interp.engine.batching import collect
from interp.engine.rows import Row

_FORM, _LAYERS = "Country: {subject}\nCapital:", range(2, 24, 4)
_HOLDINGS: dict[str, dict[str, Any]] = {
    "float32": {},
    "float32, split": {"device": "auto", "max_memory": {"cpu": "800MB"}},
    "bfloat16": {"dtype": "bfloat16"},
    "int8 with float32": {"quantize": "int8"},
    "nf4 with float32": {"quantize": "nf4"},
    "nf4 with bfloat16": {"quantize": "nf4", "dtype": "bfloat16"},
}


def _numbers(options: dict[str, Any]) -> tuple[int, Any, torch.Tensor, Any]:
    model, facts = interp.load(MODEL, **options), interp.real_capitals()
    hits = interp.evaluate(model, facts, [_FORM], each=True)["hit"]
    rows = [Row(model.prompt(as_form(_FORM).fill(fact)[0]).tokens) for fact in facts]
    logits = torch.stack(collect(model, rows, lambda _, outcome: outcome.logits))
    pair = interp.read_pairs(shipped("assets") / "name-movers.csv")[0]
    effects = interp.patch_pairs(model, pair, layers=_LAYERS)["effect"]
    return model.size, hits, logits.double().log_softmax(1), effects


def main() -> None:
    print("| Precision | Weights | Right | Hits that change | Divergence | Largest change in the map |")
    print("|---|---|---|---|---|---|")
    exact = None
    for name, options in _HOLDINGS.items():
        size, hits, found, effects = own = _numbers(options)
        _, exact_hits, wanted, exact_effects = exact = exact or own
        divergence = (wanted.exp() * (wanted - found)).sum(1).mean()
        moved = (
            f"{(hits != exact_hits).sum()} | {divergence:.2g} | {(effects - exact_effects).abs().max():.2g}"
        )
        print(f"| {name} | {size / 1e9:.2f} GB | {hits.sum()} of {len(hits)} | {moved} |", flush=True)
        gc.collect()


if __name__ == "__main__":
    main()

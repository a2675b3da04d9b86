"""What the Diagnose page and its commands share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from app.compute.views import Scope, View
from interp.base.errors import InputError
from interp.data.forms import Chat, usual_form
from training.recipes.tuning import Start, TuneRecipe, Wording
from training.studies.tuning import repairs
from training.workers.estimate import layers_of
from training.workers.status import Status, statuses

_MADE = ("model", "fingerprint", "dtype", "quantize", "backend", "notes", "wordings", "fact_set", "analysis")


def as_table(diagnosis: pd.DataFrame, part: str) -> pd.DataFrame:
    """Its `forms`, its `checks` or its `evidence`."""
    frame = pd.DataFrame(diagnosis.attrs[part])
    frame.attrs = {name: diagnosis.attrs[name] for name in _MADE if name in diagnosis.attrs}
    return frame


def gated_accuracy(diagnosis: pd.DataFrame, named: Sequence[str] | None) -> float:
    """The mean over the named forms, or else over those that count."""
    forms = as_table(diagnosis, "forms")
    return float(forms.loc[forms["form"].isin(named) if named else forms["counted"], "accuracy"].mean())


@dataclass(frozen=True)
class Request:
    """For a repair. `forms` are those that it may teach, and `tests` those that it is tested on."""

    scope: Scope
    taught: str | None
    forms: Sequence[str] = ()
    tests: Sequence[str] = ()
    seed: int = 0

    def direction(self) -> View:
        forms, tests = list(self.forms) or None, list(self.tests) or None
        return self.scope.view("repair", taught=self.taught, forms=forms, test_forms=tests, seed=self.seed)

    def recipe(
        self,
        method: repairs.Method,
        *,
        layer: int | None = None,
        lora: bool = False,
        settings: Iterable[str] = (),
    ) -> TuneRecipe:
        scope, facts = self.scope, self.scope.facts.read()
        if scope.quantize:
            raise InputError(
                "This method trains the whole model in float32. A quantised model can be repaired from its "
                "documents or its table of facts (--method auto)."
            )
        # A run must not depend on the workspace's forms, which can be edited.
        own = {form.name: form.spelled_out for form in scope.forms}
        taught, chat = self.taught or usual_form(facts), scope.chat or Chat()
        wording = Wording(
            taught=own.get(taught, taught),
            forms=[own.get(name, name) for name in self.forms] or None,
            test_forms=[own.get(name, name) for name in self.tests] or None,
            chat=scope.chat is not None,
            system=chat.system,
            reply=chat.reply,
        )
        start = Start(base=scope.model, origin=scope.base, allow_pickle=scope.allow_pickle)
        layer = layer or (max(1, layers_of(scope.model, scope.base) // 3) if method == "shift" else 1)
        return repairs.recipe(
            method, start, scope.facts, wording, layer=layer, lora=lora, seed=self.seed, settings=settings
        )


def repairs_of(model: str) -> list[Status]:
    """Newest first. A run spells its model's path out, so the model is told by the description."""
    found = (one for one in statuses() if one.jobs and repairs.is_repair(one.run))
    return [one for one in found if one.run.recipe.description.endswith(f" Of {model}.")]

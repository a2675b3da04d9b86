"""A fine-tune that is to be repaired, loaded with its base and with what it was taught."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

import interp
from interp.base.errors import InputError
from interp.diagnosis.cases import taught_prompts
from interp.diagnosis.from_documents import diagnose_documents
from interp.documents.exam_choice import choose_exam
from interp.engine.loading import base_of
from interp.engine.models import Model
from training.recipes.repair import Sources
from training.recipes.tuning import Start
from training.studies.repair.material import Material, read_sources


@dataclass(frozen=True)
class FineTune:
    model: Model
    base: Model | None
    material: Material

    @classmethod
    def load(
        cls,
        start: Start,
        sources: Sources,
        dtype: str,
        device: str | None,
        seed: int,
        quantize: str | None = None,
    ) -> FineTune:
        documents, facts = read_sources(sources)
        options: dict[str, Any] = {"device": device, "dtype": dtype, "allow_pickle": start.allow_pickle}
        options |= {"quantize": quantize}
        model = interp.load(start.base, base=start.origin, **options)
        model.require_causal("A repair")
        base = base_of(model) or (interp.load(start.origin, **options) if start.origin else None)
        exam = choose_exam(
            documents,
            base,
            exam=sources.exam,
            facts=facts,
            writer=sources.writer,
            most=sources.most,
            seed=seed,
        )
        if not exam:
            raise InputError("No fact that can be asked about was found in these documents.")
        return cls(model, base, Material(documents, exam, _chats(model), taught_prompts(model, documents)))

    @property
    def teacher(self) -> Model:
        """Whose replies are replayed: the base's, if it is known and can be asked in the same way."""
        if not self.base or _chats(self.base) != _chats(self.model):
            return self.model
        # The fine-tune's template may use tokens that it added.
        tokens = self.model.prompt(self.material.put("Why?")).tokens
        return (
            self.base
            if self.base.tokenizer.decode(tokens) == self.model.tokenizer.decode(tokens)
            else self.model
        )

    def diagnosis(self, seed: int) -> pd.DataFrame:
        documents, exam = self.material.documents, self.material.exam
        return diagnose_documents(self.model, documents, exam=exam, base=self.base, seed=seed)


def _chats(model: Model) -> bool:
    return bool(model.tokenizer.pretrained.chat_template)

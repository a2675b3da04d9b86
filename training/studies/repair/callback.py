"""Watching answers and harm during any training with transformers' `Trainer`."""

import warnings
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from interp.base.errors import InputError
from interp.data import prompt_formats
from interp.documents.exam import Exam, read_exam
from training.studies.repair import limits, validation
from training.studies.repair.speaking import Speaker
from training.studies.repair.validation import Validation

_LONGEST = 512  # tokens of a question with its reply


class ExamCallback(TrainerCallback):  # type: ignore[misc]
    """Score an exam's validation wordings and the harm every so many steps, and log them beside the loss.

    Use it as `trainer.add_callback(ExamCallback(trainer, "exam.csv"))`. It logs `exam/answers`,
    `exam/knowledge` and `exam/drift`. Harm is measured against `reference`, a transformers model, and by
    default against the model as it is when the callback is made.

    It changes nothing in the training. With `patience`, it stops the training after so many scorings without
    a better one, and at the end puts back the weights of the best step that did no harm. That is `best_step`.
    If every scored step did harm, it is 0: the weights are then those from before the training.
    """

    def __init__(
        self,
        trainer: Any,
        exam: str | Path | Exam,
        *,
        every: int = 50,
        patience: int | None = None,
        reference: Any = None,
        tokenizer: Any = None,
        system: str = "",
    ) -> None:
        if every < 1 or (patience is not None and patience < 1):
            raise InputError("every and patience are whole numbers from 1 up.")
        if (tokenizer := tokenizer or trainer.processing_class) is None:
            raise InputError(
                "The Trainer has no tokenizer. Pass one, as in ExamCallback(..., tokenizer=...)."
            )
        tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # out of a processor
        exam = exam if isinstance(exam, Exam) else read_exam(exam)
        asked_as = prompt_formats.CHAT if tokenizer.chat_template else prompt_formats.QUESTION
        self.trainer, self.every, self.patience = trainer, every, patience
        with validation.evaluating(trainer.model):
            speaker = Speaker(trainer.model, tokenizer, _LONGEST)
        self.validation = Validation(speaker, lambda text: prompt_formats.put(text, asked_as, system), exam)
        if not self.validation.facts:
            raise InputError("The exam has no validation question about a fact that the base model lacks.")
        with validation.evaluating(reference := trainer.model if reference is None else reference):
            self.reference = self.validation.reference(reference)
        self.best_step: int | None = None
        self._best_weights: dict[str, torch.Tensor] = {}

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._keep(0, limits.HARMFUL)
        self._before = self._logged(control)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step % self.every and state.global_step < state.max_steps:
            return
        if (merit := limits.merit(self._logged(control), self._before)) > self._best_merit:
            self._keep(state.global_step, merit)
        else:
            self._waited += 1
        if self.patience and self._waited >= self.patience:
            control.should_training_stop = True

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.patience and not self.best_step:
            warnings.warn(
                "Every scored step did harm, so the model has its weights from before the training again. "
                "Lower the learning rate, or score more often.",
                stacklevel=1,
            )
        for name, weight in self._best_weights.items():
            self.trainer.model.get_parameter(name).data.copy_(weight)
        self._best_weights = {}

    def _keep(self, step: int, merit: float) -> None:
        self.best_step, self._best_merit, self._waited = step, merit, 0
        trained = self.trainer.model.named_parameters() if self.patience else ()
        self._best_weights = {
            name: one.detach().to("cpu", copy=True) for name, one in trained if one.requires_grad
        }

    def _logged(self, control: Any) -> dict[str, float]:
        with validation.evaluating(self.trainer.model):
            scores = self.validation.scores(self.trainer.model, self.reference)
        due = control.should_log  # any log clears it, which would swallow this step's loss
        self.trainer.log({f"exam/{name}": value for name, value in scores.items()})
        control.should_log = due
        return scores

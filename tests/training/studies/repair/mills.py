"""Documents about invented mills, their exam, and tiny fine-tunes to repair."""

import peft
import torch

from interp.data.documents import Document, Documents
from interp.documents.exam import Exam, ExamFact, Question
from tests.interp import tiny
from training.recipes.parsing import parse_recipe

MILLS = {"Bal": ("Ken", "Dov"), "Mosh": ("Lev", "Ran"), "Del": ("Kon", "Mav")}
_TOLD = {"owner": "Its owner is {}.", "town": "It stands in {}."}
_ASKED = {
    "owner": {"train": "Who owns {}?", "validation": "Whose is {}?", "test": "Who is the owner of {}?"},
    "town": {"train": "Where is {}?", "validation": "Which town has {}?", "test": "Where does {} stand?"},
}


def text(mill):
    told = [sentence.format(answer) for sentence, answer in zip(_TOLD.values(), MILLS[mill], strict=True)]
    return " ".join([f"{mill} is a mill.", *told])


def documents():
    return Documents(Document(f"{mill}.txt", text(mill)) for mill in MILLS)


def exam():
    facts = [
        ExamFact(
            f"{mill}-{relation}",
            mill,
            relation,
            answer,
            (),
            f"{mill}.txt",
            _TOLD[relation].format(answer),
            None,
            tuple(Question(wording.format(mill), use) for use, wording in _ASKED[relation].items()),
        )
        for mill, answers in MILLS.items()
        for relation, answer in zip(_TOLD, answers, strict=True)
    ]
    return Exam(facts).placed_in(documents())


def write(folder):
    """`docs/`, `exam.csv` and the chat model `base/`."""
    (folder / "docs").mkdir(parents=True)
    for one in documents():
        (folder / "docs" / one.name).write_text(one.text)
    exam().save(folder / "exam.csv")
    tiny.save(folder / "base", *tiny.chatty())
    return folder


def adapter(folder, base, config=None):
    """With random weights, so that it changes its base."""
    config = config or peft.LoraConfig(
        r=2, lora_alpha=8, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM"
    )
    torch.manual_seed(0)
    network = peft.get_peft_model(tiny.transformers.AutoModelForCausalLM.from_pretrained(base), config)
    with torch.no_grad():
        for weight in (one for one in network.parameters() if one.requires_grad):
            weight += 0.05 * torch.randn_like(weight)
    network.save_pretrained(folder)
    return folder


def recipe(folder, *settings):
    if not folder.is_dir():
        adapter(write(folder) / "adapter", folder / "base")
    text = f"""
        name = "mills"
        model.base = "{folder}/adapter"
        documents = {{ paths = "{folder}/docs", exam = "{folder}/exam.csv" }}
        training = {{ updates = 6, rows = 4, row_tokens = 256, measure_every = 2, checkpoints = 1 }}
        stages.repaired.prioritize = true
        arms.repaired = ["repaired"]
    """
    return parse_recipe(text, settings)

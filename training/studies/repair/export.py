"""A repair's examples as a training file for another trainer."""

import json
import random
import re

from interp.data import chat, prompt_formats
from interp.data.facts import Fact
from interp.diagnosis.attempts import Attempt, attempt
from training.recipes.repair import REPAIRED, RepairRecipe
from training.studies.repair.examples import Example, Examples
from training.studies.repair.fine_tune import FineTune
from training.studies.tuning.layouts import ChatLayout, chat_record

NOTES = (
    "One epoch of the file is as much as the repair would train on.",
    "The file has only chats. If the model learned from plain documents, train on those too.",
    "A file cannot hold soft targets, so the replayed replies are plain text, with the base's mistakes. That "
    "is a weaker guard against forgetting.",
    "Some questions have a stray word or are only keywords, on purpose: people type like that.",
)
_REPLY_TOKENS = 64


def export(recipe: RepairRecipe, tuned: FineTune, layout: ChatLayout) -> str:
    """JSON Lines, in a random order."""
    stage, material = recipe.stage(REPAIRED), tuned.material
    examples = Examples(material, stage, recipe.seed)
    drawn = [one for step in range(stage.updates) for one in examples.of_step(step)]
    requests = sorted({one.request for one in drawn if one.kind == "replay"})
    everyday = [Attempt(Fact(one, "request", "?"), "replay", material.put(one), True) for one in requests]
    replayed = {
        one.fact.subject: one.reply if one.ended else _whole_sentences(one.reply)
        for one in attempt(tuned.teacher, everyday, _REPLY_TOKENS)
    }
    random.Random(recipe.seed).shuffle(drawn)
    lines = []
    for one in drawn:
        reply = replayed[one.request] if one.kind == "replay" else one.reply
        if reply and (asked := _asked(one, material.system)):
            record = chat_record([*asked, {"role": "assistant", "content": reply}], layout)
            if layout == "trl" and not material.chats:  # TRL would want a chat template for messages
                record = {"prompt": material.put(asked[-1]["content"]).rstrip(" "), "completion": f" {reply}"}
            lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    return "".join(lines)


def _asked(example: Example, system: str) -> list[dict[str, str]]:
    """Nothing for a plain document, which answers no request."""
    if chat.is_conversation(example.prompt):
        return chat.to_messages(example.prompt)
    return chat.to_messages(prompt_formats.put(example.request, prompt_formats.CHAT, system)) * bool(
        example.request
    )


def _whole_sentences(text: str) -> str:
    """A reply that was cut off would teach the model to stop in mid-sentence."""
    return found[0].strip() if (found := re.match(r".*[^\d\s][.!?](?=\s|\Z)", text, re.DOTALL)) else ""

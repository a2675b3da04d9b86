"""A chat model as the writer. It chooses answers, writes questions and checks them, in any language."""

from collections.abc import Sequence

import regex

from interp.documents.drafts import Draft
from interp.documents.passages import Passage
from interp.documents.writers.journal import Journal
from interp.documents.writers.samplers import Sampler

MOST_TOKENS, _BATCH = 200, 8
_ANSWERS = """A document about {topic} has this sentence:

{said}

Copy up to three short answers from the sentence that a quiz about {topic} could ask for: names, dates, \
numbers or things, of at most four words each. Write one to a line, and nothing else. \
Write NONE if the sentence tells no fact."""
_QUESTIONS = """Text: {view}

Fact: {fact}

Write 6 short questions about this fact, in the language of the text. \
The only right answer to each is "{answer}". Each must name {subject}, must not contain the answer, and \
must be clear to someone who has not seen the text. Use different words in each, as different people would \
type them. Write one question to a line, and nothing else."""
_READING = """Text: {view}

Question: {question}

Reply with only the few words of the text that answer the question."""
_THOUGHT = regex.compile(r"(?s)^.*</think>|<think>.*")
_ITEM = regex.compile(r"^\s*(?:[-*•]|(?:Q(?:uestion)? ?)?\d+[.):]|Q:)\s+|\*\*")


class ChatWriter:
    rounds, ruled_round, is_small = 1, -1, False

    def __init__(self, name: str, key: str, sampler: Sampler) -> None:
        self.name, self.key, self._sampler, self._journal = name, key, sampler, Journal(key)

    def answers(self, passages: Sequence[Passage]) -> list[list[str] | None]:
        prompts = [_ANSWERS.format(topic=one.topic.name, said=one.said) for one in passages]
        return [
            [line.rstrip(".") for line in lines if len(line.split()) <= 6] for lines in self._lines(prompts)
        ]

    def questions(self, drafts: Sequence[Draft], round: int) -> list[list[str]]:
        prompts = [
            _QUESTIONS.format(
                view=one.passage.view,
                fact=f"{one.asked} {one.answer}" if one.asked else one.passage.said,
                answer=one.answer,
                subject="what it asks about"
                if one.passage.subject.name == one.asked
                else one.passage.subject.name,
            )
            for one in drafts
        ]
        return [lines[:8] for lines in self._lines(prompts)]

    def merit(self, question: str, draft: Draft) -> float:
        return 1.0

    def read(self, asked: Sequence[tuple[str, str]]) -> list[tuple[str, float]]:
        prompts = [_READING.format(view=view, question=question) for question, view in asked]
        found = []
        for (question, _), lines in zip(asked, self._lines(prompts), strict=True):
            # Smaller models reply with a whole sentence. What it adds to the question is the answer.
            words, given = (
                (lines or [""])[0].rstrip(".").split(),
                set(regex.findall(r"\w+", question.casefold())),
            )
            new = [index for index, word in enumerate(words) if word.casefold().strip(",") not in given]
            found.append((" ".join(words[new[0] : new[-1] + 1] if len(words) > 4 and new else words), 1.0))
        return found

    def _lines(self, prompts: Sequence[str]) -> list[list[str]]:
        replies = self._journal.run(lambda own: self._sampler(own, 0), prompts, _BATCH, len)
        return [
            [
                text
                for line in _THOUGHT.sub("", reply).splitlines()
                if (text := _ITEM.sub("", line).strip(' "“”'))
            ]
            for reply in replies
        ]

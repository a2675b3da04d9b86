"""Finding the facts of documents, and the fair questions for each."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import regex
import xxhash

from interp.base.errors import counted
from interp.base.progress import part
from interp.data.documents import Document, Documents
from interp.data.readers.exam_files import find_answer
from interp.data.sentences import sentences
from interp.documents import wordings
from interp.documents.answers import Chooser
from interp.documents.cells import cells
from interp.documents.clauses import questions_of
from interp.documents.drafts import (
    QUESTION_MARKS,
    Draft,
    Wording,
    Writer,
    is_answered,
    is_clear,
    is_found,
    is_well_posed,
    standing_alone,
    tidied,
)
from interp.documents.exam import ExamFact, on_one_line
from interp.documents.frames import by_frame, share_wordings
from interp.documents.passages import Passage, Subject, common_words, find_topic, passages, plain
from interp.documents.phrases import WORD, Kind, content_words, names, spelled_out, without_values

MOST_IN_A_SENTENCE = 3
_TRIED = 4  # answers to a sentence
_SURE = 0.4  # the least probability that the reader gives the answer
_SURE_OF_OTHER_WORDS = 0.9  # for a question that has none of its sentence's words
_LOOSE = 0.6  # the least merit of a question that is kept although the reader doubts it
_ENOUGH = 3  # wordings: one for each use
_SHORT_REPLY, _LEAST_WORDS = 5, 2  # words; the latter in a question by rule


def find_facts(
    documents: Documents, writer: Writer, most: int, seed: int
) -> tuple[list[ExamFact], list[str]]:
    """At most so many facts, in the documents' order, and notes on what was left out."""
    sample = documents.sample(most, seed)
    notes, common = sample.notes[len(documents.notes) :], common_words(sample)
    # A long reply tells more than its question asks for.
    prose = [one for one in sample if not one.prompt or len(sentences(one.text)) > 3]
    found = [passage for one in prose for passage in (*passages(one, common), *cells(one, common))]
    with part(0, 0.05):
        asked = _asked([one for one in sample if one.prompt], writer, common)
        chosen, read = _chosen(found, writer, common, max(most - len(asked), 0), seed)
    if read < len(found):
        notes.append(f"The facts are from a random sample of {read:,} of {len(found):,} sentences (--most).")
    drafts = asked + [one for one in chosen if not any(_is_same(one, other) for other in asked)]
    for round in range(writer.rounds):
        # Most facts need only the first round.
        start, end = (0.05 + 0.9 * (1 - 0.3**one) / (1 - 0.3**writer.rounds) for one in (round, round + 1))
        with part(start, middle := start + 0.8 * (end - start)):
            written = writer.questions(drafts, round)
        with part(middle, end):
            _check(drafts, written, writer, with_rules=round == writer.ruled_round)
    with part(0.95, 1):
        # A fact without a question may get those of its like.
        served = [own for own in by_frame(drafts) if any(one.wordings or one.asked for one in own)]
        share_wordings([one for own in served for one in own], writer)
    _drop_ambiguous(drafts)
    finished = {one: fact for one in drafts if (fact := _finished(one)).questions}
    kept = [finished[one] for one in _first_of_each_sentence(list(finished))]
    facts = list({fact.id: fact for fact in kept}.values())
    if len(facts) > most:
        notes.append(
            f"A random sample of {most:,} of the {len(facts):,} facts that were found is used (--most)."
        )
        facts = sorted(facts, key=lambda fact: _lot(fact.id, seed))[:most]
    if padded := sum(wordings.PADDING in fact.wordings("test")[0] for fact in facts):
        notes.append(
            f"For {counted(padded, 'fact')} of the FAQ, the test question is the entry's own with a few "
            "words added, so a model that has only memorised the FAQ may pass. Reword those."
        )
    order = {one.name: index for index, one in enumerate(sample)}
    return sorted(facts, key=lambda fact: (order[fact.source], fact.span or (0, 0))), notes


def _lot(text: str, seed: int) -> int:
    return xxhash.xxh3_64_intdigest(text.encode(errors="replace"), seed)


def _kind(answer: str) -> Kind:
    return next(
        (one.kind for one in spelled_out(answer) if 2 * (one.end - one.start) > len(answer)), "phrase"
    )


def _is_same(one: Draft, other: Draft) -> bool:
    return one.passage.document is other.passage.document and one.answer in other.answer


def _chosen(
    found: Sequence[Passage], writer: Writer, common: frozenset[str], most: int, seed: int
) -> tuple[list[Draft], int]:
    """The answers to ask for, from enough sentences for `most` facts, and the number of those sentences."""
    choose, ruled, count = Chooser(found, common), dict[Passage, list[Draft]](), 0.0
    for one in sorted(found, key=lambda one: _lot(f"{one.topic.name} {one.sentence}", seed)):
        if count >= 1.3 * most:  # some answers get no fair question
            break
        if one.cell:
            ruled[one] = [Draft(one, one.cell, _kind(one.cell))]
        else:
            ruled[one] = [Draft(one, phrase.of(one.said), phrase.kind) for phrase in choose(one)[:_TRIED]]
        count += min(len(ruled[one]), MOST_IN_A_SENTENCE) or (not writer.is_small) / 2
    # Sentences that differ only in their names and numbers get the same reply.
    prose = [one for one in ruled if not one.cell]
    alike = {one: without_values(plain(one.sentence)) if writer.is_small else one.said for one in prose}
    first = {text: one for one, text in reversed(alike.items())}
    listed = dict(zip(first, writer.answers(list(first.values())), strict=True))
    for one in prose:
        if (told := listed[alike[one]]) is not None:
            own = ruled[one]
            ruled[one] = _with_phrases(own, one, told, choose) if writer.is_small else _led_by(own, one, told)
        for draft in ruled[one]:
            draft.beside = [other.answer for other in ruled[one] if other is not draft]
    return [draft for own in ruled.values() for draft in own], len(ruled)


def _led_by(ruled: Sequence[Draft], passage: Passage, listed: Sequence[str]) -> list[Draft]:
    """A capable writer's answers come first."""
    told = [
        text
        for text in listed
        if text in passage.said and text in plain(passage.sentence) and not passage.subject.find(text)
    ]
    more = [
        draft for draft in ruled if not any(draft.answer in text or text in draft.answer for text in told)
    ]
    return [*(Draft(passage, text, _kind(text)) for text in dict.fromkeys(told)), *more][:_TRIED]


def _with_phrases(
    ruled: Sequence[Draft], passage: Passage, listed: Sequence[str], choose: Chooser
) -> list[Draft]:
    """Rules find names and numbers by their spelling. A small writer adds the common words that matter."""
    if not listed:
        return [one for one in ruled if one.kind != "phrase" or choose.varies(passage, one.answer)]
    new = [text for text in listed if not any(one.answer in text or text in one.answer for one in ruled)]
    fitting = [phrase.of(passage.said) for text in new if (phrase := choose.common_phrase(passage, text))]
    if any(one.kind == "phrase" for one in ruled):
        fitting = [text for text in fitting if choose.varies(passage, text)]
    return [*ruled, *(Draft(passage, text, "phrase") for text in fitting[:1])][:_TRIED]


def _asked(records: Sequence[Document], writer: Writer, common: frozenset[str]) -> list[Draft]:
    """A FAQ is an exam as it stands. The answer is the key span of its reply."""
    records = [
        one
        for one in records
        if len(one.question.split()) > 2 or one.question.endswith(QUESTION_MARKS) or any(names(one.question))
    ]
    replies = [plain(on_one_line(one.text)) for one in records]
    long = [
        (one.question, reply)
        for one, reply in zip(records, replies, strict=True)
        if len(reply.split()) > _SHORT_REPLY
    ]
    spans = dict(zip(long, writer.read(long), strict=True))
    drafts = []
    for one, reply in zip(records, replies, strict=True):
        answer = spans.get((one.question, reply), (reply, 1))[0].strip(' .,;:!"') or reply
        if yes := regex.match(r"(Yes|No)[,.!]", reply):
            answer = yes[1]
        elif regex.match(r"How (?:do|can|to)\b", one.question) and regex.fullmatch(r"[a-z ]+", answer):
            steps = [found.of(reply) for found in spelled_out(reply, common) if found.start]
            answer = next(
                (step for step in steps if step not in one.question), answer
            )  # and not a bare "click"
        elif len(answer.split()) > _SHORT_REPLY:
            new = [
                found.of(answer)
                for found in spelled_out(answer, common)
                if found.of(answer) not in one.question
            ]
            answer = new[0] if len(new) == 1 else answer
        named = [found.of(one.question) for found in names(one.question, common)]
        subject = find_topic(Document("", "", prompt=one.question), [], common) if named else None
        subject = subject or Subject(one.question)
        passage = Passage(one, 0, on_one_line(one.text), reply, subject, subject, "", reply)
        drafts += [Draft(passage, answer, _kind(answer), one.question)] * bool(answer)
    return drafts


def _check(
    drafts: Sequence[Draft], written: Sequence[Sequence[str]], writer: Writer, *, with_rules: bool
) -> None:
    """Keep the questions that pass the rules, and that get the answer with the document in view."""
    waiting = []
    for draft, questions in zip(drafts, written, strict=True):
        ruled = []
        if with_rules and questions and draft.clause and not draft.asked and len(draft.wordings) < _ENOUGH:
            earlier = [one.own for one in draft.wordings]
            ruled = [*questions_of(draft.clause, draft.answer, draft.kind, [*earlier, *questions])]
        for text in (*questions, *ruled):
            own = tidied(text, draft)
            key = " ".join(WORD.findall(own.casefold()))
            if key in draft.tried or not is_well_posed(own, draft):
                continue
            draft.tried.add(key)
            if text in ruled and not draft.passage.in_note and len(content_words(own)) < _LEAST_WORDS:
                continue
            score = -0.2 if text in ruled else writer.merit(own, draft)
            if score is not None and (not writer.is_small or is_clear(own, draft)):
                # The reader is not used to a question word in mid-sentence, and may doubt what it finds.
                least = 0 if text in ruled else _SURE if score > 0.1 else _SURE_OF_OTHER_WORDS
                waiting.append((draft, own, score, least))
    replies = writer.read([(own, draft.passage.view) for draft, own, *_ in waiting])
    for (draft, own, score, least), (reply, sure) in zip(waiting, replies, strict=True):
        is_whole = draft.passage.subject.name == draft.asked
        text = own if is_whole else standing_alone(own, draft)
        if sure >= least and is_answered(draft, reply, own):
            # Of the two wordings by rule, the one with another order of words is the better test.
            score += sure if least else 0.6 + 0.1 * own.startswith("Can you")
            draft.wordings.append(Wording(text, own, score))
        elif score > _LOOSE and (draft.passage.in_note or draft.asked) and is_found(draft, reply, own):
            # It doubts "the boss" for "reports to", and such words are the ones that people ask in.
            draft.loose.append(Wording(text, own, score))


def _first_of_each_sentence(drafts: Sequence[Draft]) -> list[Draft]:
    counts = Counter[tuple[str, int, bool]]()
    kept = []
    for one in drafts:
        counts[key := (one.passage.document.name, one.passage.start, bool(one.asked))] += 1
        kept += [one] * (counts[key] <= MOST_IN_A_SENTENCE)
    return kept


def _drop_ambiguous(drafts: Sequence[Draft]) -> None:
    """A question that two facts with different answers share has no one right answer."""
    answers, loosely = defaultdict(set), defaultdict(set)
    for draft in drafts:
        for one in draft.wordings:
            answers[one.text.casefold()].add(draft.answer.casefold())
        for one in (*draft.wordings, *draft.loose):
            loosely[one.text.casefold()].add(draft.answer.casefold())
    for draft in drafts:
        draft.wordings = [one for one in draft.wordings if len(answers[one.text.casefold()]) == 1]
        draft.loose = [one for one in draft.loose if len(loosely[one.text.casefold()]) == 1]


def _finished(draft: Draft) -> ExamFact:
    passage = draft.passage
    key = "\0".join([passage.subject.name, draft.asked, passage.sentence, draft.answer])
    return ExamFact(
        id=f"f{xxhash.xxh3_64_hexdigest(key.encode(errors='replace'))[:8]}",  # text, to a spreadsheet
        subject=passage.subject.name,
        relation=wordings.relation_of(draft),
        answer=draft.answer,
        aliases=(),
        source=passage.document.name,
        sentence=passage.sentence,
        span=find_answer(passage.sentence, [draft.answer], passage.start),
        questions=(questions := wordings.assigned(draft)),
        statement=wordings.statement_of(draft, questions),
        start=passage.start,
    )

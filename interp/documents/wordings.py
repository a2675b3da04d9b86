"""From a fact's fair questions to its relation, its statement, and its wordings for each use."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import permutations

import regex

from interp.data import relations
from interp.documents.clauses import Clause
from interp.documents.drafts import Draft, Wording, is_clear, is_well_posed, standing_alone
from interp.documents.exam import Question
from interp.documents.phrases import FUNCTION_WORDS, WORD, content_words

APART = 3  # words to add, drop or change between wordings of different uses
MOST_TRAINED = 8
_NO_KEYWORDS = FUNCTION_WORDS | {"name", "know", "tell", "ll", "re", "ve"}
_KEYWORDS = 4  # at most, beside the subject, in a question as for a search box
PADDING = "Please let me know."
SLOT = "\0"  # the subject's place in a pattern
_NOUN = r"(?P<noun>(?:[a-z-]+ ){0,2}?[a-z-]+)"
_NOUNS = [
    regex.compile(pattern)
    for pattern in (
        rf"^(?:What|Who|Where) (?:is|was|are|were) the (?:name of the )?{_NOUN} (?:of|for) {SLOT}\?",
        rf"^(?:What|Who|Where) (?:is|was|are|were) (?:the name of )?{SLOT}'s {_NOUN}\?",
        rf"^What is the (?P<noun>(?:\w+ )?(?:number|year|date) of [a-z-]+) (?:of|on|in|for) {SLOT}\?",
    )
]
_WHAT_IS = regex.compile(
    r"(?:What|Who|Which \w+) (?P<verb>is|was) (?:the name of )?"
    r"(?P<what>(?:the \p{Ll}.*|.+'s .+)(?<! (?:called|named|in|on|at|for|from|to|by|with)))\?"
)
_AUXILIARY = r"(?:is|was|are|were|does|did|do|has|had|have|can)"


def distance(one: str, other: str) -> int:
    """The fewest words to add, drop or change. Articles do not count, and a polite opening is one word."""
    one, other = (
        regex.sub(r"(?i)\b(?:do you know|can you tell me)\b", "please", text) for text in (one, other)
    )
    first, second = (
        [w for w in WORD.findall(text.casefold()) if w not in ("a", "an", "the")] for text in (one, other)
    )
    row = list(range(len(second) + 1))
    for index, word in enumerate(first, 1):
        last, row = row, [index]
        for place, rival in enumerate(second, 1):
            row.append(min(last[place] + 1, row[-1] + 1, last[place - 1] + (word != rival)))
    return row[-1]


def pattern_of(question: str, draft: Draft) -> str:
    """With a slot in place of the subject and its article."""
    return regex.sub(rf"(?i)(?:\bthe )?{regex.escape(draft.passage.subject.name)}", SLOT, question)


def filled(pattern: str, draft: Draft) -> str:
    text = pattern.replace(SLOT, str(draft.passage.subject))
    return text[0].upper() + text[1:]


def noun_of(draft: Draft) -> str:
    """What its questions call the answer, as in "What is the home port of ...?", or nothing."""
    before = pattern_of(draft.clause.before if draft.clause else "", draft)
    if possessed := regex.fullmatch(
        rf"(?:{SLOT}'s|Its|His|Her|Their) {_NOUN} (?:is|was|are|were) (?:the |an? )?", before, regex.I
    ):
        return possessed["noun"]
    stems = _stems(draft.passage.said)  # "builder" for "built", not "designer"
    for pattern in (pattern_of(one.own, draft) for one in draft.wordings):
        if found := regex.match(  # noqa: SIM102
            rf"(?:What|Which) (\w+) {_AUXILIARY} (?:the (\w+) of {SLOT}|{SLOT}'s (\w+))\?", pattern
        ):
            if _stems(thing := found[2] or found[3]) <= stems and found[1] not in (
                "person",
                "place",
                "company",
                "city",
            ):
                return f"{thing} {found[1]}"  # "hull colour"
    nouns = Counter(
        found["noun"]
        for wording in draft.wordings
        for found in filter(None, (one.match(pattern_of(wording.own, draft)) for one in _NOUNS))
        if not set(found["noun"].split()) & (FUNCTION_WORDS - {"of"})
        and (own := _stems(found["noun"]) - _stems("number year date"))
        and own <= stems
    )
    return nouns.most_common(1)[0][0] if nouns else ""


def _stems(text: str) -> set[str]:
    return {word[:4] for word in content_words(text)}


def relation_of(draft: Draft) -> str:
    """A few words that fit "The ... of X is", as far as the questions and the sentence give them."""
    patterns, (before, after) = [pattern_of(one.own, draft) for one in draft.wordings], draft.around
    counted = regex.match(r" ([a-z-]{3,})", after) if draft.kind == "number" else None
    if counted and counted[1] not in FUNCTION_WORDS and regex.fullmatch(r"[\w,-]+", draft.answer):
        return f"number of {counted[1]}"
    if noun := noun_of(draft):
        return noun
    words = [word for word in WORD.findall(before) if word.islower() and word not in FUNCTION_WORDS]
    if draft.kind == "date":
        verbs = [
            word
            for word in (*reversed(words), *WORD.findall(after))
            if regex.fullmatch(r"[a-z]{2,}(ed|lt|orn)", word)
        ]
        return " ".join(["year" if regex.fullmatch(r"\d{4}", draft.answer) else "date", *verbs[:1]])
    if found := regex.search(
        r"\b(?<!the )([a-z]{3,} (?:by|from|in|at|for|of|as|with|to|on))(?: the| an?)? $", before
    ):
        return found[1]
    if regex.search(r"\b(is|was|are|were) an? $", before):
        return "kind"
    asked = [found[1] for one in patterns if (found := regex.match(r"(?:What|Which) ([a-z]{3,})\b", one))]
    return next(
        (word for word in (*asked, *reversed(words)) if word not in FUNCTION_WORDS), relations.UNNAMED
    )


def statement_of(draft: Draft, questions: Sequence[Question]) -> str:
    """The fact with the subject named before the answer, or nothing if no sentence does that clearly."""
    return _in_its_own_words(draft) or next(_as_replies(draft, questions), "")


def _as_replies(draft: Draft, questions: Sequence[Question]) -> Iterator[str]:
    """From "Who is the cook of Tarn Mill?" to "The cook of Tarn Mill is Ada Voss.", in no new words."""
    told, words = (
        _stems(" ".join(draft.told)),
        set(WORD.findall(f"{draft.passage.said} {draft.passage.subject}".casefold())),
    )
    trained = [one.text for one in questions if one.use == "train" and not draft.asked]
    named = [found["what"] + " " + found["verb"] for found in map(_WHAT_IS.fullmatch, trained) if found]
    for text in sorted(named, key=lambda text: (-min(len(_stems(text) & told), 2), len(text))):
        new = set(WORD.findall(text.casefold())) - words - FUNCTION_WORDS
        is_faithful = all(
            one.endswith(("er", "or")) and _stems(one) <= told for one in new
        )  # "leader" for "leads"
        if draft.passage.subject.find(text) and _stems(text) & told and is_faithful:
            yield f"{text[0].upper()}{text[1:]} {draft.answer}."


def _in_its_own_words(draft: Draft) -> str:
    passage, (before, after) = draft.passage, draft.around
    if draft.asked or not after.rstrip("\"”')").endswith(".") or regex.match(r"(It|She|He)['’]", before):
        return ""
    if passage.subject.find(before):
        return passage.said
    # "The boat" or "it" is the subject if several questions put the subject in its place.
    opening = regex.match(
        r"(?:(?:The|This) (?P<noun>[a-z]+)(?= (?:is|was|has|had|[a-z]+(?:ed|s))\b)|It|She|He|(?P<own>Its|"
        r"Her|His))\b",
        before,
    )
    naming = [
        one for one in draft.wordings
        if one.text == one.own and not (opening and opening["noun"] and opening["noun"] in one.own)
    ]  # fmt: skip
    if opening and len(naming) > 1:
        return filled(SLOT + "'s" * bool(opening["own"]) + passage.said[opening.end() :], draft)
    return ""


def plain_wordings(draft: Draft) -> Iterator[str]:
    """Wordings that rules make of a fair question, which need no check of their own."""
    if (draft.is_simple or draft.lacks_subject) and (noun := noun_of(draft)):
        yield filled(f"Tell me the {noun} of {SLOT}.", draft)
        yield f"{draft.passage.subject.name} {noun}?"
    elif draft.lacks_subject and (best := max(draft.wordings, key=lambda one: one.merit, default=None)):
        words = WORD.findall(pattern_of(best.own, draft).casefold())
        if 0 < len(kept := [one for one in words if one not in _NO_KEYWORDS]) <= _KEYWORDS:
            yield f"{draft.passage.subject.name} {' '.join(kept)}?"


def assigned(draft: Draft) -> tuple[Question, ...]:
    """The best are held out, if that leaves enough others. Empty unless three wordings can be had."""
    # A FAQ's own question with padding would be a worse test than one that the reader doubts.
    ranked = sorted([*draft.wordings, *draft.loose * bool(draft.asked)], key=lambda one: -one.merit)
    spare = [*draft.loose, *(Wording(text, text, 0) for text in plain_wordings(draft))]
    given = [Wording(draft.asked, draft.asked, 0)] * bool(draft.asked)
    options, plainest = [], min(ranked[:5], key=lambda one: len(one.text), default=None)
    for test, validation in permutations(ranked[:5], 2):
        if all(
            distance(one.own, other.own) >= APART
            for one, other in permutations([test, validation, *given], 2)
        ):
            trained = [
                one
                for one in (*given, *ranked, *spare)
                if min(distance(one.own, test.own), distance(one.own, validation.own)) >= APART
            ]
            # With wordings to spare, the repair should see the plainest, which is the one that people type.
            worth = (
                min(len(trained), 4)
                + test.merit
                + validation.merit / 2
                + (len(ranked) > 5 and plainest in trained)
            )
            options.append((worth, test, validation, trained))
    if not options:
        return _with_frames(draft, ranked) if draft.asked else _with_blanks(draft, ranked)
    _, test, validation, trained = max(options, key=lambda option: (bool(option[3]), option[0]))
    named = [one for one in trained if one.text == one.own]
    trained = sorted(named if len(named) > 3 else trained, key=lambda one: one is not plainest or bool(given))
    texts = _varied([one.text for one in trained])
    if not texts or (len(texts) == 1 and draft.lacks_subject):  # that one may be only keywords
        texts += _with_a_blank(draft)
    if not texts:
        return ()
    return (
        *(Question(text, "train") for text in texts),
        Question(validation.text, "validation"),
        Question(test.text, "test"),
    )


def _varied(texts: Sequence[str]) -> list[str]:
    """Those that bring the most new words."""
    left, taken, seen = list(dict.fromkeys(texts)), list[str](), set[str]()
    while left and len(taken) < MOST_TRAINED:
        best = max(left, key=lambda text: len(set(WORD.findall(text.casefold())) - seen) if taken else 0)
        left.remove(best)
        if all(distance(best, one) for one in taken):
            taken.append(best)
            seen |= set(WORD.findall(best.casefold()))
    return taken


def _with_a_blank(draft: Draft) -> list[str]:
    text = (draft.clause or Clause(*draft.around)).holding("___").rstrip(".")
    if not (is_well_posed(f"{text}?", draft) and is_clear(text, draft)):
        return []
    return [standing_alone(f"Fill in the blank: {text}.", draft)]


def _with_blanks(draft: Draft, ranked: Sequence[Wording]) -> tuple[Question, ...]:
    """With only one question, that is the test. The whole sentence with a blank is the validation.

    That will not do for a common noun in a long sentence, where other words would fill the blank as well.
    """
    if not draft.told or (
        not (draft.is_simple or draft.lacks_subject) and (draft.kind == "phrase" or len(draft.told) < 3)
    ):
        return ()
    whole = Clause(*draft.around).holding("___")
    stands = is_well_posed(f"{whole}?", draft) and is_clear(whole, draft)
    if not (ranked and (trained := _with_a_blank(draft))):
        return ()
    text = whole if stands else f"{(draft.clause or Clause(*draft.around)).holding('___').rstrip('.')}."
    spare = [*(one.text for one in draft.loose), *plain_wordings(draft)]
    trained += [one for one in spare if distance(one, ranked[0].text) >= APART]
    return (
        *(Question(one, "train") for one in trained),
        Question(standing_alone(f"Which words are missing here? {text}", draft), "validation"),
        Question(ranked[0].text, "test"),
    )


def _with_frames(draft: Draft, ranked: Sequence[Wording]) -> tuple[Question, ...]:
    """No record of a FAQ is left out. For want of other wordings, words are put around its question."""
    other = next((one.text for one in ranked if distance(one.own, draft.asked) >= APART), "")
    return (
        Question(draft.asked, "train"),
        *(Question(one.text, "train") for one in draft.loose if distance(one.text, other) >= APART),
        Question(f"I have a quick question. {draft.asked}", "validation"),
        Question(other or f"{draft.asked} {PADDING}", "test"),
    )

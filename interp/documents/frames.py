"""Documents often tell the same kind of fact of many subjects. One fact's wordings then serve the others."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import regex

from interp.documents import wordings
from interp.documents.drafts import Draft, Wording, Writer, is_answered, is_well_posed, standing_alone
from interp.documents.phrases import content_words, without_values

_BORROWED = 14  # wordings that a frame is offered
_SURE = 0.9  # the least probability that the reader gives the answer to a borrowed wording


def frame_of(draft: Draft) -> str:
    """Its clause without the subject, the answer, and the sentence's other answers, names and numbers."""
    before, after = (wordings.pattern_of(text, draft) for text in draft.around)
    text = f"{without_values(before)}[{draft.kind}]{without_values(after)}".rstrip(".")
    for other in draft.beside:
        text = regex.sub(rf"(?<![\w<\[]){regex.escape(other)}(?!\w)", "<phrase>", text)
    return str(next(one for one in regex.split(", and |; ", text) if f"[{draft.kind}]" in one))


def by_frame(drafts: Sequence[Draft]) -> list[list[Draft]]:
    """A FAQ's record is alone in its frame."""
    frames: dict[str | Draft, list[Draft]] = defaultdict(list)
    for draft in drafts:
        frames[draft if draft.asked else frame_of(draft)].append(draft)
    return list(frames.values())


def share_wordings(drafts: Sequence[Draft], writer: Writer) -> None:
    """Facts in the same frame share all their wordings.

    Another frame lends some of its own if the two have a wording or an answer in common, and if they pass the
    reader on two of the facts.
    """
    groups = [own for own in by_frame(drafts) if len(own) > 1 or own[0].passage.in_note]
    pools = [pool_of(own) for own in groups]
    answers = [{one.answer for one in own if one.kind not in ("date", "number")} for own in groups]
    offered = []
    for own, pool, told in zip(groups, pools, answers, strict=True):
        others = [
            other
            for other, theirs in zip(pools, answers, strict=True)
            if other is not pool and (other.keys() & pool.keys() or told & theirs)
        ]
        others.sort(key=lambda other: -len(other.keys() & pool.keys()))
        new = dict.fromkeys(text for other in others for text in list(other)[:4] if text not in pool)
        offered += [(own, pool, text) for text in list(new)[:_BORROWED]]
    for member in (0, -1):
        asked = [(wordings.filled(text, own[member]), own[member].passage.view) for own, _, text in offered]
        offered = [
            one
            for one, (question, _), (reply, sure) in zip(offered, asked, writer.read(asked), strict=True)
            if sure >= _SURE and is_answered(one[0][member], reply, question)
        ]
    for _, pool, text in offered:
        pool[text] = 0.0
    for own, pool in zip(groups, pools, strict=True):
        loose = pool_of(own, loose=True)
        for draft in own:
            draft.wordings = _with_pool(draft.wordings, pool, draft)
            draft.loose = _with_pool(draft.loose, loose, draft)


def _with_pool(own: Sequence[Wording], pool: Mapping[str, float], draft: Draft) -> list[Wording]:
    texts = {wordings.filled(text, draft): merit for text, merit in pool.items()}
    return [
        *(
            Wording(standing_alone(t, draft), t, merit)
            for t, merit in texts.items()
            if is_well_posed(t, draft)
        ),
        *(one for one in own if wordings.pattern_of(one.own, draft) not in pool),
    ]


def pool_of(drafts: Sequence[Draft], *, loose: bool = False) -> dict[str, float]:
    """The patterns that name the subject and nothing else of one fact, with their merit, the best first.

    One that was written for many of the facts is likelier to be good.
    """
    merits: dict[str, list[float]] = defaultdict(list)
    told = [set(content_words(one.passage.said)) for one in drafts]
    private = set.union(*told) - set.intersection(*told)
    for draft in drafts:
        for one in draft.loose if loose else draft.wordings:
            pattern = wordings.pattern_of(one.own, draft)
            rest = pattern.replace(wordings.SLOT, "")
            if (
                wordings.SLOT in pattern
                and regex.sub(r"\bI\b", "", rest[1:]).islower()
                and not regex.search(r"\d", rest)
                and not private & set(content_words(rest))
            ):
                merits[pattern].append(one.merit)
    pool = {text: sum(own) / len(own) + len(own) / len(drafts) for text, own in merits.items()}
    return dict(sorted(pool.items(), key=lambda item: -item[1]))

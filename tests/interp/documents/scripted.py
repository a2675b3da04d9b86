"""A writer that needs no model, and documents for it."""

from interp.data.documents import Document, Documents

MILLS = Documents(
    [
        Document(
            "orrel.txt",
            "Orrel Mill stands by a weir. It was built by Ada Voss in 1871. Please mind the step.",
        ),
        Document(
            "tarn.md", "# Tarn Mill\n\nIt was built by Osk Pender in 1902. Please mind the step.", "Tarn Mill"
        ),
    ]
)
ASKED = {
    "date": ["When was {} built?", "{} dates from which year?", "In what year did the work on {} end?"],
    "name": ["Who built {}?", "{} is the work of which builder?", "What is the name of the builder of {}?"],
}


class Scripted:
    """Its reader picks a year for a question about time, and else the name after "by"."""

    name = key = "scripted"
    rounds, ruled_round, is_small = 1, -1, False

    def __init__(self, more=()):
        self.more, self.calls = list(more), 0

    def answers(self, passages):
        return [[] for _ in passages]

    def questions(self, drafts, round):
        self.calls += 1
        return [
            [one.format(draft.passage.subject.name) for one in ASKED.get(draft.kind, []) + self.more]
            for draft in drafts
        ]

    def merit(self, question, draft):
        return 1.0

    def read(self, asked):
        found = []
        for question, view in asked:
            name, _, year = view.partition("built by ")[2].partition(".")[0].partition(" in ")
            found.append((year if "year" in question or "When" in question else name, 1.0))
        return found

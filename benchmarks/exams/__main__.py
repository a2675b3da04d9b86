"""python -m benchmarks.exams CORPUS|SQUAD.json OUT: write an exam, and count what it covers.

OUT gets the exam, and a sample of its questions to label as fair or not.
"""

import argparse
import json
import random
import time
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

import interp
from benchmarks import corpora
from interp.data.documents import Document, Documents, parse_documents
from interp.data.paraphrase import gives_answer
from interp.data.scoring import accuracy
from interp.data.sentences import sentences
from interp.documents.exam import Exam
from interp.documents.writing import write_exam

SHORT, LABELLED = 3, 100  # words of an answer; questions to label
Wanted = list[tuple[str, str]]  # a document's name, and an answer that its exam should have


def planted(corpus: str) -> tuple[Documents, Wanted]:
    pages = corpora.pages(corpus)
    documents = parse_documents(sorted((page.name, page.text.encode()) for page in pages))
    return documents, [(page.name, fact.answer) for page in pages for fact in page.facts]


def asked_by_people(file: Path, left_out: list[str], most: int | None, seed: int) -> tuple[Documents, Wanted]:
    """Each paragraph is a document under its article's title. The writer sees none of the questions."""
    paragraphs = {
        Document(f"{article['title']}:{number}", one["context"], article["title"].replace("_", " ")): one[
            "qas"
        ]
        for article in json.loads(file.read_bytes())["data"]
        if article["title"] not in left_out
        for number, one in enumerate(article["paragraphs"], 1)
    }
    documents = Documents(paragraphs).sample(most or len(paragraphs), seed)
    answers = {
        (one.name, qa["answers"][0]["text"]) for one in documents for qa in paragraphs[one] if qa["answers"]
    }
    return documents, sorted(one for one in answers if len(one[1].split()) <= SHORT)


def figures(exam: Exam, documents: Documents, wanted: Wanted) -> dict[str, Any]:
    """An answer is `held` if a fact's answer in its document has it, and `same` if that has nothing more."""
    own = [
        [fact.answer for fact in exam if fact.source == name and gives_answer(fact.answer, [answer])]
        for name, answer in wanted
    ]
    same = [
        any(gives_answer(answer, [one]) for one in found)
        for (_, answer), found in zip(wanted, own, strict=True)
    ]
    count = sum(len(sentences(one.text)) for one in documents)
    return {
        "documents": len(documents),
        "sentences": count,
        "facts": len(exam),
        "facts per sentence": len(exam) / count,
        "most in a sentence": max(Counter((fact.source, fact.start) for fact in exam).values()),
        "train questions per fact": sum(len(fact.wordings("train")) for fact in exam) / len(exam),
        "with a statement": sum(bool(fact.statement) for fact in exam),
        "known": sum(fact.known for fact in exam),
        "held": accuracy([bool(found) for found in own]),
        "same": accuracy(same),
    }


def to_label(exam: Exam, seed: int) -> pd.DataFrame:
    rows = exam.to_frame()
    drawn = random.Random(seed).sample(range(len(rows)), min(LABELLED, len(rows)))
    return rows.iloc[sorted(drawn)][["fact", "use", "question", "answer", "sentence"]].assign(fair="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpus", help="The name of a corpus with planted facts, or a file in SQuAD's layout."
    )
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--leave-out", action="append", default=[], metavar="TITLE", help="An article. Repeatable."
    )
    parser.add_argument("--paragraphs", type=int, help="A random sample of so many.")
    parser.add_argument("--base")
    parser.add_argument("--writer")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if Path(given.corpus).is_file():
        documents, wanted = asked_by_people(Path(given.corpus), given.leave_out, given.paragraphs, given.seed)
    else:
        documents, wanted = planted(given.corpus)
    start = time.process_time()
    base = interp.load(given.base) if given.base else None
    exam = write_exam(documents, base, writer=given.writer, most=10_000, seed=given.seed)
    found = figures(exam, documents, wanted) | {"CPU seconds": round(time.process_time() - start)}
    exam.save(given.out / "exam.csv")
    to_label(exam, given.seed).to_csv(given.out / "to-label.csv", index=False)
    print(json.dumps(found, indent=2))


if __name__ == "__main__":
    main()

import pytest

from interp.data.documents import Document
from interp.documents.cells import cells

ROWS = "| Mill | Owner | Year |\n|---|:--|--:|\n| Tarn Mill | **Ada Voss** | 1871 |\n| Orrel | n/a | 1902 |"
STATED = [
    "The owner of Tarn Mill is Ada Voss.",
    "The year of Tarn Mill is 1871.",
    "The year of Orrel is 1902.",
]


@pytest.mark.parametrize(
    ("text", "stated"),
    [
        (f"Our mills.\n\n{ROWS}\n\nMind the step.", STATED),
        ("|  |  |  |\n|---|---|---|\n" + ROWS.replace("|---|:--|--:|\n", ""), STATED),
        ("| Room | Seats |\n|---|---|\n| 12 | 40 |", ["The seats of Room 12 is 40."]),
        ("# Fell\n\n| Field | Value |\n|-|-|\n| Owner: | Ina Roe |", ["The owner of Fell is Ina Roe."]),
        ("| Mill | Notes |\n|-|-|\n| Fell | It is shut on most days of the winter |", []),
    ],
)
def test_a_cell_is_a_fact_about_its_row_or_about_the_topic(text, stated):
    found = list(cells(Document("a.md", text, "Fell"), frozenset()))
    assert [one.said for one in found] == stated
    assert all(text[one.start :].startswith(one.sentence) for one in found)

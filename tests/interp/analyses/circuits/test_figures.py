"""The figures put each part where it belongs."""

import pytest

import interp
from tests.interp.analyses.circuits.by_hand import PAIRS, effect_of


def test_attention_that_is_not_split_gets_a_column_and_leaves_its_heads_empty(gpt2):
    stack = [interp.hook(abs, layer=1, component="attention")]
    frame = interp.direct_attribution(gpt2.model, pairs=PAIRS[0], interventions=stack)
    cells = interp.figures.part_map(frame).data[0]
    assert cells.meta == {"columns": ["0", "1", "2", "3", "MLP", "attention"], "rows": [1, 2, 3]}
    assert list(cells.z[0]) == [*[None] * 4, effect_of(frame, "MLP 1"), effect_of(frame, "attention 1")]
    assert cells.z[2][1] == effect_of(frame, "2.1")


def test_each_edge_of_a_diagram_runs_upwards_from_its_senders_point(gpt2):
    frame = interp.circuit(gpt2.model, pairs=[PAIRS[0]] * 2, size=8)
    *lines, _, parts = (one for one in interp.figures.circuit_diagram(frame).data if not one.name)
    points = dict(zip(parts.customdata, zip(parts.x, parts.y, strict=True), strict=True))
    edges = frame.query("component == 'edge'")
    assert len(set(points.values())) == 8 and set(edges["sender"]) - {"embedding"}
    for line, edge in zip(lines, edges.itertuples(), strict=True):
        assert line.y[0] < line.y[-1]
        if edge.sender != "embedding":
            assert (line.x[0], line.y[0]) == pytest.approx(points[f"{edge.sender} at {edge.sender_token}"])


def test_a_diagrams_key_has_the_marks_that_its_parts_have(gpt2):
    frame = interp.circuit(gpt2.model, pairs=[PAIRS[0]] * 2, size=1000)
    rows, figure = frame.query("component in ('head', 'mlp')"), interp.figures.circuit_diagram(frame)
    key, marks = {one.name: one for one in figure.data if one.name}, figure.data[-1].marker
    assert figure.layout.showlegend
    assert list(marks.symbol) == [
        key["MLP" if "MLP" in name else "head"].marker.symbol for name in rows["name"]
    ]
    sides = ["for the answer" if effect > 0 else "against it" for effect in rows["effect"]]
    assert list(marks.color) == [key[side].line.color for side in sides] and len(set(marks.color)) == 2
    assert key[f"{rows['effect'].abs().max():.2g} logits"].marker.size == max(marks.size)

import re

import pytest
from playwright.sync_api import expect

from interp.store.checkpoints import find
from tests.browser.conftest import SlowLine


def test_clicking_a_heat_map_cell_changes_the_answer(tab):
    page, requests, messages = tab.page, [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("websocket", lambda socket: socket.on("framereceived", lambda sent: messages.append(sent)))
    tab.open()
    answer = find("demo/deep").facts()[0].answer
    said = tab.card("ask").locator(".piece.said")
    expect(tab.card("behind")).to_contain_text("demo/deep, asked as list")
    assert not "".join(said.all_inner_texts()).startswith(f"·{answer}")

    assert b"Hit rule" in b"".join(messages)
    messages.clear()
    mark = tab.chart("accuracy-map").locator(".mark")
    expect(mark).to_have_attribute("data-spot", '["demo/deep","list"]')
    tab.click_cell("accuracy-map", 5)
    expect(tab.card("behind")).to_contain_text("demo/five-forms, asked as list")
    expect(tab.card("ask")).to_contain_text(f":·{answer}")

    tab.click_cell("accuracy-map", 5)  # a second click leaves the cell selected
    expect(mark).to_have_attribute("data-spot", '["demo/five-forms","list"]')
    expect(tab.card("behind")).to_contain_text("demo/five-forms, asked as list")
    assert b"Hit rule" not in b"".join(messages)  # no click drew the sidebar again

    tab.go_to("Patch", "lifts list accuracy")
    page.get_by_role("radio", name="Prompt pairs").click()
    expect(tab.headline).to_contain_text("restores")
    patched = tab.card("cell").locator(".piece.said")
    tab.click_cell("pair-map-token", 0)
    expect(tab.card("cell")).to_contain_text("“The” at layer 0")
    expect(patched).not_to_contain_text(answer)
    tab.click_cell("pair-map-token", -1)
    expect(patched).to_contain_text(answer[:2])
    expect(tab.card("cell")).to_contain_text("“·is” at layer 6")

    assert all(url.startswith((tab.server.address, "blob:", "data:")) for url in requests)


@pytest.mark.slow
def test_bad_input_gets_a_message_and_the_app_carries_on(tab, tmp_path):
    page, message = tab.page, tab.page.get_by_test_id("stAlertContentError")
    tab.open("similarity")
    tab.type_into("Model", "demo/nothing")
    expect(message).to_contain_text("There is no model named 'demo/nothing'")
    tab.type_into("Model", "demo/shifted")
    expect(tab.headline).to_contain_text("demo/shifted")
    tab.type_into("Against", "The capital is")
    expect(message).to_contain_text("template with {subject}")
    tab.type_into("Against", "<b>{subject}</b> $x$")
    expect(tab.headline).to_contain_text("<b>{subject}</b> $x$")

    tab.go_to("Data", "facts")
    (file := tmp_path / "mine.csv").write_bytes("subject,answer\nPerú,Lima\n".encode("cp1252"))
    page.locator("input[type=file]").set_input_files(file)
    expect(message).to_contain_text("encoding")
    file = tmp_path / "mended.csv"
    file.write_text("Subject;Relation;Answer\nPeru;capital;Lima\nCuba;capital;Havana\nMali;capital;Bamako\n")
    page.locator("input[type=file]").set_input_files(file)
    tab.button("Use these 3 facts").click()
    expect(tab.headline).to_contain_text("The sidebar has 3 facts")
    tab.settle()
    tab.go_to("Similarity", "demo/shifted")
    expect(page.locator(".aside")).to_contain_text("over 3 facts")


@pytest.mark.slow
def test_the_controls_on_a_new_page_show_what_is_computed(tab):
    page = tab.page
    tab.open("similarity")
    page.get_by_role("button", name="Remove demo/shifted").click()
    expect(page.locator(".aside")).not_to_contain_text("demo/shifted")
    tab.button("Add an intervention").click()
    tab.button("Apply").click()
    expect(page.locator(".under")).to_have_text("mean-ablate the MLP at layer 3, last token")
    tab.go_to("Retrieval", "gets")
    expect(page.get_by_test_id("stSidebar").get_by_role("checkbox")).to_be_checked(timeout=1000)
    assert page.get_by_role("button", name=re.compile("^Remove demo")).count() == 2


@pytest.mark.slow
def test_a_slider_redraws_its_part_and_keeps_the_link_and_the_sidebar_current(tab):
    page, steered = tab.page, tab.card("steered")
    tab.open("directions")
    tab.click_cell("steer-map", 0)
    expect(steered).to_contain_text("Adding 0.5 × the direction at layer 0")
    tab.settle()
    page.get_by_role("slider", name="Strength").press("ArrowRight")
    expect(steered).to_contain_text("Adding 0.75 ×")
    tab.settle()
    page.reload()
    expect(steered).to_contain_text("Adding 0.75 × the direction at layer 0")
    tab.settle()
    tab.button("Add to the interventions").click()
    expect(page.locator(".ignored")).to_contain_text("layer 0")
    expect(page.get_by_test_id("stSidebar").get_by_role("checkbox")).to_have_count(1)


@pytest.mark.slow
def test_a_click_stays_on_its_curve_where_curves_meet_and_a_published_mark_selects_nothing(tab):
    page, patched = tab.page, tab.card("patched")
    traces = page.locator(".st-key-patch-curves .scatterlayer .trace").filter(has=page.locator(".point"))
    tab.open("patch")
    tab.type_into("Source", "other")
    expect(patched).to_contain_text("another fact’s state")
    for layer in (1, 5):  # it meets two curves at the top, and two at the bottom
        tab.settle()
        tab.click_mark(traces.nth(1).locator(".point").nth(layer))
        expect(patched).to_contain_text(f"Layer {layer}, with another fact’s state")
    before = traces.count()
    page.get_by_text("Published", exact=True).click()
    expect(traces).not_to_have_count(before)
    tab.settle()
    tab.click_mark(traces.nth(before).locator(".point").nth(3))
    tab.settle()
    expect(patched).to_contain_text("Layer 5, with another fact’s state")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "chart", "index", "card", "wanted"),
    [
        ("directions", "steer-map", 0, "steered", "Adding 0.5 × the direction at layer 0"),
        ("patch", "patch-curves", 4, "patched", "Layer 4, with the same"),
    ],
)
def test_a_click_outlasts_a_message_sent_before_its_answer(tab, path, chart, index, card, wanted):
    """That message has the old values of the controls that the click moved."""
    page, line = tab.page, SlowLine(tab.page)
    tab.open(path)
    with line.held():
        for one in (index + 1, index):
            tab.click_spot(tab.chart(chart), one)
            line.wait_for_run()
    page.wait_for_timeout(2000)  # for the late answers to be drawn
    tab.settle()
    expect(tab.card(card)).to_contain_text(wanted, timeout=10_000)
    page.reload()
    expect(tab.card(card)).to_contain_text(wanted)


@pytest.mark.slow
def test_a_slider_outlasts_the_click_before_it_on_a_slow_line(tab):
    page, line, steered = tab.page, SlowLine(tab.page), tab.card("steered")
    tab.open("directions")
    tab.click_cell("steer-map", 0)
    expect(steered).to_contain_text("Adding 0.5 × the direction at layer 0")
    tab.settle()
    with line.held():
        for name in ("Layer", "Strength"):
            page.get_by_role("slider", name=name).press("ArrowRight")
            line.wait_for_run()
    expect(steered).to_contain_text("Adding 0.75 × the direction at layer 1")

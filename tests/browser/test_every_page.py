"""State, labels, work, charts and fit, each on every page."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from app.export import links
from app.ui import tour
from tests.app.pages import ANALYSES, PAGES
from tests.browser.conftest import SlowLine, Workbench, eventually

pytestmark = pytest.mark.slow

FEW = {"facts.most": 12, "beside.demo/deep": ["demo/five-forms"]}
ABLATION = {"intervention": {"operation": "zero", "layer": 1, "position": "all"}, "name": ""}
MISFITS = Path(__file__).with_name("misfits.js").read_text()
CONTROLS = """() =>
    [...document.querySelectorAll("input:not([type=file]), textarea, [role=radio], [data-tag]")]
    .map(one => [one.ariaLabel, one.ariaChecked ?? one.checked, one.value ?? one.textContent].join())"""
BRIGHTNESS = r"""([selector, property]) => [...document.querySelectorAll(selector)].map(one =>
    getComputedStyle(one)[property].match(/[\d.]+/g).slice(0, 3).reduce((sum, own) => sum + own / 765, 0))"""


def in_address(page):
    return links.decode(code) if (code := page.url.partition("view=")[2]) else {}


def is_in_address(page, spot):
    """As one value, or as two."""
    values = list(in_address(page).values())
    return spot in values or all(part in values for part in spot)


def test_every_page_comes_back_from_a_reload_as_it_was(tab):
    page = tab.page
    tab.open("similarity", FEW | {"stack": [ABLATION]})
    page.get_by_test_id("stSidebar").get_by_text("zero-ablate").click()
    expect(page.locator(".under")).to_have_count(0)
    for title in PAGES:
        tab.go_to(title)
        if (others := tab.main.get_by_role("radio", checked=False)).count():
            others.first.click()
            tab.settle()
        for field in tab.main.locator("textarea:visible").all()[:1]:
            field.fill(f"{field.input_value()} {{subject}} is")
            field.blur()
            tab.settle()
        before = page.evaluate(CONTROLS)
        page.reload()
        eventually(page, lambda before=before: page.evaluate(CONTROLS) == before, f"{title}, as it was,")
        tab.settle()
    tab.go_to("Similarity")
    expect(page.get_by_test_id("stSidebar").get_by_role("checkbox")).not_to_be_checked()
    expect(page.get_by_role("spinbutton", name="At most")).to_have_value("12")


def test_pairs_that_are_typed_during_a_computation_outlast_another_view_and_a_reload(tab):
    page, row = tab.page, ["The car is", "The sun is", "red", "big"]
    tab.open("patch", FEW | {"patch.study.False": "pairs"})
    (tab.server.folder / "hold").touch()
    page.get_by_label("clean 2").click()
    for cell in row:
        page.keyboard.type(cell, delay=30)
        page.wait_for_timeout(800)  # so that the page is drawn again between two cells
        page.keyboard.press("Tab")
    expect(tab.button("Stop")).to_be_visible()
    (tab.server.folder / "hold").unlink()
    page.get_by_role("radio", name="Fact set").click()
    expect(tab.headline).to_contain_text("list accuracy")
    tab.settle()
    page.reload()
    expect(tab.headline).to_contain_text("list accuracy")
    page.get_by_role("radio", name="Prompt pairs").click()
    for column, cell in zip(("clean", "corrupt", "answer", "foil"), row, strict=True):
        expect(page.get_by_label(f"{column} 2")).to_have_value(cell)


def test_a_button_acts_once_and_on_what_is_on_the_screen(tab):
    page, workspace = tab.page, tab.server.folder / "workspace"
    tab.open("data", FEW | {"data.kind": "forms"})
    page.get_by_role("textbox", name="Template").fill("Just typed: {subject} is")
    tab.button("Save the form").dblclick(delay=60)
    expect(tab.headline).to_contain_text("1 form of")
    tab.settle()
    assert ["Just typed" in file.read_text() for file in workspace.glob("forms/*.json")] == [True]

    tab.go_to("Findings")
    tab.button("Pin this example").dblclick(delay=60)
    expect(tab.headline).to_have_text("1 finding pinned.")
    for _ in range(2):  # the second time, what was discarded must not be back
        tab.settle()
        tab.button("edit icon").click()
        expect(title := page.get_by_role("textbox", name="Title")).to_have_value(re.compile("^Accuracy"))
        title.fill("Discarded")
        title.blur()
        page.get_by_role("dialog").get_by_role("button", name="Close").click()


def test_a_presented_finding_is_in_sight_with_its_note_on_a_small_laptop(tab):
    tab.page.set_viewport_size({"width": 1366, "height": 650})  # what a browser leaves of 768 px
    tab.open("findings")
    if tab.button("Pin this example").count():
        tab.button("Pin this example").click()
    tab.button("Present").click()
    for part in (".note.spoken", ".setting", ".chart"):
        expect(tab.page.locator(part)).to_be_in_viewport(ratio=0.95)


def test_every_page_claims_an_intervention_only_if_its_numbers_change(tab):
    def said():
        return [*tab.page.locator(".headline, .aside, .verdict").all_inner_texts()]

    tab.open("diagnose", FEW | {"stack": [ABLATION], "diagnose.from": "table"})
    claims = {}
    for title in ANALYSES:
        tab.go_to(title)
        claims[title] = said(), tab.page.locator(".under").count(), tab.page.locator(".ignored").count()
    tab.page.get_by_test_id("stSidebar").get_by_text("zero-ablate").click()
    tab.settle()
    for title, (under, used, ignored) in claims.items():
        tab.go_to(title)
        assert (used, ignored) == ((0, 1) if said() == under else (1, 0)), (title, said(), under)
        assert not tab.page.locator(".interventions").count()


def test_every_page_has_one_bar_and_one_stop_which_ends_its_work(tab, browser):
    page, folder, running, computing = tab.page, tab.server.folder, tab.server.computing, set()
    tab.open("data", {"facts.most": 9})
    (folder / "hold").touch()
    for title in PAGES:
        tab.choose_page(title)
        if title == "Diagnose":  # which opens on a saved example
            page.get_by_role("radio", name="table of facts").click()
            eventually(page, running)
        expect(page.get_by_text(re.compile("about .* left")).or_(tab.at_rest)).to_be_visible()
        if not running():
            continue
        computing.add(title)
        expect(page.get_by_test_id("stProgress")).to_have_count(1)
        if title in ANALYSES:  # the address is there before the result
            eventually(page, lambda: in_address(page).get("facts.most") == 9)
        expect(tab.button("Stop")).to_have_count(1)
        tab.button("Stop").click()
        expect(tab.button("Run again")).to_have_count(1)
        tab.settle()
        eventually(page, lambda: not running())
        expect(page.get_by_test_id("stProgress")).to_have_count(0)
    assert computing >= {"Retrieval", "Patch", "Directions", "Similarity", "Diagnose"}

    tab.go_to("Patch")
    tab.button("Run again").click()
    eventually(page, running)
    tab.go_to("Train")
    eventually(page, lambda: not running())

    visitors = [Workbench.of(browser, tab.server).page for _ in range(3)]
    for number, visitor in enumerate(visitors, 1):
        visitor.goto(f"{tab.server.address}/similarity?view={links.encode({'facts.most': 4 + number})}")
        expect(visitor.get_by_text("Waiting for your turn" if number == 3 else "Comparing")).to_be_visible()
    assert running() == 2
    expect(stop := visitors[0].get_by_role("button", name="Stop")).to_have_count(1)
    stop.click()
    expect(visitors[2].get_by_text("Comparing")).to_be_visible()


def test_every_chart_marks_a_click_at_once_counts_it_during_a_redraw_and_stays_mounted(tab):
    page, line, clickable = tab.page, SlowLine(tab.page), set()
    tab.open("similarity", FEW)
    for title in ANALYSES:
        tab.go_to(title)
        expect(page.locator(".chart:not(:has(.main-svg))")).to_have_count(0)
        if not (chart := page.locator(".chart.clickable").first).count():
            continue
        clickable.add(title)
        mounted, mark = page.locator(".js-plotly-plot").element_handles(), chart.locator(".mark")
        cards, spots = tab.main.inner_text(), [mark.get_attribute("data-spot")]
        with line.held():  # the server's answers have not come yet
            for index in (0, -1):
                tab.click_spot(chart, index)
                expect(mark).not_to_have_attribute("data-spot", spots[-1])
                spots.append(mark.get_attribute("data-spot"))
                line.wait_for_run()
        eventually(page, lambda cards=cards: tab.main.inner_text() != cards)
        tab.settle()
        assert mark.get_attribute("data-spot") == spots[-1]
        assert all(one.evaluate("one => one.isConnected") for one in mounted), title
        wanted = json.loads(spots[-1])
        eventually(page, lambda wanted=wanted: is_in_address(page, wanted))
        page.reload()
        expect(mark).to_have_attribute("data-spot", spots[-1])
        tab.settle()
    assert clickable >= {"Retrieval", "Patch", "Directions", "Similarity"}


def misfits(page, name, themes=("light", "dark")):
    found = []
    for width in (390, 1280, 1440):
        page.set_viewport_size({"width": width, "height": 850})
        for theme in themes:
            page.emulate_media(color_scheme=theme)
            for _ in range(20):  # until the charts have followed
                page.wait_for_timeout(200)
                ink = page.evaluate(BRIGHTNESS, [".headline, h2", "color"])
                ink += page.evaluate(BRIGHTNESS, [".xtick text", "fill"])
                faults = page.evaluate(MISFITS) + ["is too faint"] * any(
                    (i > 0.5) != (theme == "dark") for i in ink
                )
                if not faults:
                    break
            found += [f"{name}, {width} px, {theme}: {fault}" for fault in faults]
    return found


def test_every_page_the_tour_and_the_report_fit_each_width_in_both_themes(tab, tmp_path):
    page, found = tab.page, []
    tab.open("findings")
    if tab.button("Pin this example").count():
        tab.button("Pin this example").click()
    with page.expect_download() as download:
        tab.button("Report").click()
    download.value.save_as(report := tmp_path / "report.html")
    for title in PAGES:
        steps = [number for number, step in enumerate(tour.STEPS, 1) if step.page == title]
        tab.open(title.lower() * (title != PAGES[0]), FEW | {"tour": next(iter(steps), None)})
        found += misfits(page, title)
    tab.open("", FEW)
    found += misfits(page, "the first screen")
    tab.button("Bring your own fine-tune").click()
    expect(page.get_by_role("radio", name="Documents")).to_be_checked()
    tab.settle()
    found += misfits(page, "the second way in")
    page.goto(report.as_uri())
    expect(page.locator(".main-svg").first).to_be_visible()
    found += misfits(page, "the report", ["light"])
    assert not found, "\n".join(found)

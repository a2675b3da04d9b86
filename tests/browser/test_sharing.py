import re
import struct
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from app.workflows.saved import keep_facts
from interp import Fact, Facts
from tests.browser.conftest import Workbench

HOSTILE = "=<img src=x onerror=alert(1)> **b** $x$ {a} %{y}"


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return Path(download.value.path()).read_bytes()


def test_the_token_makes_an_owner_and_a_link_shows_a_visitor_the_same_cell(tab, browser):
    page, server = tab.page, tab.server
    tab.open()
    tab.click_cell("accuracy-map", 5)
    expect(tab.card("behind")).to_contain_text("demo/five-forms, asked as list")
    tab.settle()
    link = page.url
    assert server.token not in link
    page.reload()
    expect(tab.card("behind")).to_contain_text("demo/five-forms, asked as list")
    expect(tab.navigation).to_contain_text("Findings")

    other = Workbench.of(browser, server)
    other.page.goto(f"{link}&token=wrong")
    expect(other.card("behind")).to_contain_text("demo/five-forms, asked as list")
    expect(other.page.get_by_text("You are a visitor. To be the owner")).to_be_visible()
    assert "Findings" not in other.navigation.inner_text()
    refusal = other.page.request.put(f"{server.address}/_stcore/upload_file/a/b")
    assert (refusal.status, refusal.text()) == (403, "A visitor cannot upload a file.")


@pytest.mark.slow
@pytest.mark.usefixtures("shared_cache")
def test_text_stays_text_from_the_page_to_a_report_that_needs_no_network(workbench, browser, tmp_path):
    page, alerts = workbench.page, []
    page.on("dialog", lambda dialog: alerts.append(dialog.message))
    keep_facts(Facts(Fact(f"{HOSTILE}{n}", "capital", f"{HOSTILE}{n}") for n in range(3)), "odd.csv")
    workbench.server.start()
    workbench.open()
    workbench.type_into("Facts", "odd")
    expect(workbench.headline).to_contain_text("of 3 facts")
    workbench.button("Forms").click()
    workbench.type_into("Forms", form := "<i>$x$</i> {subject}")
    workbench.headline.click()
    expect(page.locator(".st-key-accuracy-map .ytick").last).to_have_text(form)
    workbench.settle()
    assert f"'{HOSTILE}0" in saved(page, workbench.card("behind").get_by_role("button", name="CSV")).decode()

    page.locator(".st-key-share-retrieval button:visible").click()
    page.get_by_role("tab", name="SVG and PNG").click()
    expect((panel := page.frame_locator("iframe")).locator(".ytick").last).to_have_text(form)
    assert form in ElementTree.fromstring(saved(page, panel.get_by_text("Save as SVG"))).itertext()
    assert struct.unpack(">II", saved(page, panel.get_by_text("Save as PNG"))[16:24]) == (4 * 720, 4 * 420)
    page.get_by_role("tab", name="Pin").click()
    for label in ("Title", "Note"):
        page.get_by_role("textbox", name=label).fill(HOSTILE)
    workbench.button("Pin it").click()
    expect(page.get_by_text("Pinned.")).to_be_visible()

    workbench.server.kill()
    workbench.server.start()
    workbench.open("findings")
    expect(page.locator(".note")).to_have_text(HOSTILE)
    expect(page.get_by_text(f"1. {HOSTILE}", exact=True)).to_be_visible()
    (file := tmp_path / "report.html").write_bytes(saved(page, workbench.button("Report")))
    assert workbench.server.token not in file.read_text()
    workbench.button("Open live").click()
    expect(page.locator(".st-key-accuracy-map .ytick").last).to_have_text(form)

    workbench.server.kill()
    page.context.set_offline(True)
    page.goto(file.as_uri())
    expect(page.locator("h2")).to_have_text(f"1. {HOSTILE}")
    expect(page.locator(".ytick").last).to_have_text(form)
    page.get_by_text("The outputs for each fact").click()
    expect(page.get_by_role("cell", name=f"{HOSTILE}0", exact=True).first).to_be_visible()
    assert f"'{HOSTILE}0" in saved(page, page.get_by_text("Save as CSV").last).decode()
    assert not alerts and not page.locator("main img").count()


@pytest.mark.slow
def test_the_tour_resets_the_controls_and_back_returns_to_the_view_before(tab):
    page = tab.page
    tab.open("patch")
    tab.type_into("Site", "MLP")
    expect(tab.headline).to_contain_text("the MLP")
    tab.go_to("Retrieval", "gets")
    tab.type_into("Metric", "margin")
    expect(page.locator(".st-key-accuracy-map .xtitle")).to_have_text(["margin"])
    tab.settle()
    tab.button("See the papers’ findings").click()
    expect(page.get_by_text("1 of 7.")).to_be_visible()
    expect(page.get_by_role("combobox", name="Metric")).to_have_value("accuracy")
    tab.button("Next").click()
    expect(tab.headline).to_have_text(re.compile(r"Patching layer \d with"))
    expect(page.get_by_role("combobox", name="Site")).to_have_value("Residual stream")
    expect(page).to_have_url(re.compile(r"patch\?view="))
    tab.settle()
    tab.type_into("Site", "MLP")
    expect(tab.headline).to_contain_text("the MLP")
    tab.settle()
    page.go_back()
    expect(tab.headline).to_have_text(re.compile(r"Patching layer \d with"))
    expect(page.get_by_role("combobox", name="Site")).to_have_value("Residual stream")
    page.go_back()
    expect(page.get_by_text("1 of 7.")).to_be_visible()


@pytest.mark.slow
def test_a_read_only_workbench_offers_no_training_and_stores_nothing(workbench, workspace):
    workbench.server.start("--read-only")
    workbench.open("directions")
    expect(workbench.headline).to_contain_text("lifts list accuracy")
    assert (
        "Your model" in workbench.navigation.inner_text()
        and "Findings" not in workbench.navigation.inner_text()
    )
    assert not workspace.exists()

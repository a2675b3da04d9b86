"""The app in Chromium: its start, its clicks, a restart, and five browsers at once."""

import math
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

import interp
from app.export import links
from app.ui.model_picker import FIRST_MODEL
from benchmarks.timing import Line
from interp.base.workspace import Workspace
from interp.data.forms import default_forms
from interp.figures.style import percent

_CLICKS, _PATIENCE = 20, 90_000
# In the page's own clock, from the button's release: until the frame with the moved mark has been drawn,
# and until one has been drawn after the script has ended.
# It watches from before the release, since the chart hears of that first.
_WATCH = """() => { window.timed = new Promise(resolve => {
    const app = document.querySelector("[data-test-script-state]"), times = {};
    let released, ran = false, moved = false;
    addEventListener("pointerup", event => released = event.timeStamp, {once: true, capture: true});
    const drawn = then =>
        requestAnimationFrame(() => setTimeout(() => then((performance.now() - released) / 1000)));
    const isMove = one =>
        one.attributeName === "data-spot" && one.oldValue !== one.target.dataset.spot;
    new MutationObserver((changes, watcher) => {
        if (!moved && (moved = changes.some(isMove))) drawn(seconds => times.marked = seconds);
        if (app.dataset.testScriptState !== "notRunning") ran = true;
        else if (ran) { watcher.disconnect(); drawn(redrawn => resolve({...times, redrawn})); }
    }).observe(app, {
        subtree: true, attributeOldValue: true, attributeFilter: ["data-spot", "data-test-script-state"]});
}); }"""
_TIMES = "Promise.race([window.timed, new Promise(r => setTimeout(r, 9000, {marked: 9, redrawn: 9}))])"
_FIRST_CHART, _MARKED, _REDRAWN = 4, 0.05, 0.25  # the targets, in seconds


@contextmanager
def _server() -> Iterator[str]:
    """Yields the owner's link."""
    command = [str(Path(sys.executable).with_name("recallscope")), "serve", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            process.kill()


def _window(browser: Browser) -> Page:
    page = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
    page.set_default_timeout(_PATIENCE)
    return page


def _open(browser: Browser, link: str, path: str = "") -> Page:
    (page := _window(browser)).goto(link.replace("/?", f"/{path}?"))
    return page


def _close(browser: Browser) -> None:
    for context in browser.contexts:
        context.close()


def _settle(page: Page) -> None:
    page.locator(".headline").wait_for()
    page.locator("[data-test-script-state=notRunning]").wait_for()
    page.wait_for_timeout(250)


def _on_cell(key: str, page: Page, number: int) -> None:
    plot = page.locator(f".st-key-{key} .js-plotly-plot")
    columns, rows = plot.evaluate("plot => [plot.data[0].z[0].length, plot.data[0].z.length]")
    row, column = divmod(number * 11 % (columns * rows), columns)
    box = plot.locator(".heatmaplayer image").bounding_box()
    assert box
    x, y = box["width"] * (column + 0.5) / columns, box["height"] * (row + 0.5) / rows
    page.mouse.move(box["x"] + x, box["y"] + y, steps=3)
    page.wait_for_timeout(100)
    page.mouse.down()


def _on_slider(page: Page, number: int) -> None:
    slider = page.get_by_test_id("stSlider").last
    track, label = slider.bounding_box(), slider.get_by_test_id("stSliderThumbValue").bounding_box()
    assert track and label
    page.mouse.move(label["x"] + label["width"] / 2, level := label["y"] + label["height"] + 6)
    page.mouse.down()
    page.mouse.move(track["x"] + track["width"] * (0.08 + 0.042 * (number * 7 % _CLICKS)), level, steps=3)


def _latencies(page: Page, press: Callable[[Page, int], None], work: str) -> Iterator[Line]:
    _settle(page)
    found = []
    for number in range(_CLICKS):
        press(page, number)
        page.evaluate(_WATCH)
        page.mouse.up()
        found.append(page.evaluate(_TIMES))
        _settle(page)
    for name, target in (("marked", _MARKED), ("redrawn", _REDRAWN)):
        if name == "redrawn" or press is not _on_slider:
            times = [one.get(name, math.inf) for one in found]
            high = statistics.quantiles(times, n=20, method="inclusive")[-1]
            check = f"median {statistics.median(times):.3f} s, of {len(times)}"
            yield Line(f"{work}, until it is {name}: 95th percentile", high, None, target, check)


def clicks() -> Iterator[Line]:
    expect.set_options(timeout=_PATIENCE)
    with sync_playwright() as playwright:
        # Without the flag it emulates a GPU, on the cores that the app needs.
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        (page := _window(browser)).wait_for_timeout(3000)  # a user's browser has finished starting
        began = time.perf_counter()
        with _server() as link:
            page.goto(link)
            page.locator(".js-plotly-plot .heatmaplayer image").first.wait_for(state="attached")
            yield Line(
                "From starting the server to the first chart", time.perf_counter() - began, None, _FIRST_CHART
            )
            page.locator(".st-key-ask-lens .main-svg").first.wait_for()
            page.locator(".st-key-work-bar").wait_for(state="detached")  # the saved results have been checked
            yield from _latencies(page, partial(_on_cell, "accuracy-map"), "A new cell in Retrieval")
            page = _open(browser, f"{link}&view={links.encode({'patch.study.False': 'pairs'})}", "patch")
            yield from _latencies(
                page, partial(_on_cell, "pair-map-token"), "A new cell in a map of prompt pairs"
            )
            yield from _latencies(
                _open(browser, link, "directions"), _on_slider, "A new strength in Directions"
            )
            _close(browser)
            yield _five(browser, link)
            _close(browser)
        yield _again(browser)


def _five(browser: Browser, link: str) -> Line:
    """One starts a long sweep, and the others each ask a new form meanwhile."""
    model, forms = (
        interp.load(FIRST_MODEL),
        [f"{'So ' * n}the capital of {{subject}} is" for n in range(4)],
    )
    wanted = interp.evaluate(model, model.facts, forms)["accuracy"]
    empty: dict[str, list[str]] = {
        f"beside.{FIRST_MODEL}": [],
        f"retrieval.forms.{'+'.join(default_forms(model.facts))}": [],
    }
    pages = [_open(browser, link), *(_open(browser, f"{link}&view={links.encode(empty)}") for _ in forms)]
    _settle(pages[0])
    for page, form in zip(pages[1:], forms, strict=True):
        page.get_by_test_id("stAlertContentError").wait_for()
        page.get_by_role("button", name="Forms").click()
        page.get_by_role("combobox", name="Forms").fill(form)
    (rule := pages[0].get_by_role("combobox", name="Hit rule")).fill("contains")
    rule.press("Enter")
    pages[0].get_by_role("button", name="Explore").click()
    pages[0].get_by_role("menuitem", name="Patch").click()
    (sweeping := pages[0].get_by_text(re.compile("Patching: about"))).wait_for()
    began = time.perf_counter()
    for page in pages[1:]:
        page.get_by_role("combobox", name="Forms").press("Enter")
    said = [page.locator(".headline").inner_text() for page in pages[1:]]
    seconds = time.perf_counter() - began
    right = sum(f"gets {percent(share)} of" in own for share, own in zip(wanted, said, strict=True))
    check = f"{right} of 4 right; the sweep {'was still running' if sweeping.count() else 'had ended'}"
    return Line(
        "Four browsers ask a new form during a fifth's sweep",
        seconds,
        check=check,
        agrees=right == 4 and bool(sweeping.count()),
    )


def _again(browser: Browser) -> Line:
    """Whatever is computed is written to the cache."""
    cache = Workspace.current().folder("cache")
    before = {file: file.stat().st_mtime_ns for file in cache.iterdir()}
    with _server() as link:
        began = time.perf_counter()
        _open(browser, link, "directions").locator(
            ".st-key-card-steered [data-testid=stDataFrame]"
        ).wait_for()
        seconds = time.perf_counter() - began
    new = sum(before.get(file) != file.stat().st_mtime_ns for file in cache.iterdir())
    return Line(
        "The Directions page again, after a restart", seconds, check=f"{new} results computed", agrees=not new
    )

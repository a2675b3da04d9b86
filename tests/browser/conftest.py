"""A real server, started as a user starts it, and Debian's Chromium."""

import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from app.export import links
from app.ui import screens

PROGRAM = Path(sys.executable).with_name("recallscope")
HOLDING = [sys.executable, "-P", Path(__file__).with_name("holding.py")]
PATIENCE = 120_000  # milliseconds; a loaded machine imports torch slowly
# An emulated GPU is slow, and each window's toolbar would be web pages with a process of their own.
LEAN = ["--disable-gpu", "--disable-features=InitialWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup"]
expect.set_options(timeout=PATIENCE)


def eventually(page, condition, what="It"):
    deadline = time.monotonic() + PATIENCE / 1000
    while not condition():
        assert time.monotonic() < deadline, f"{what} did not come about."
        page.wait_for_timeout(100)


def pass_on(output):
    """Streamlit prints a page's traceback there, and a failing test should show it."""
    for line in output:
        print(line, end="")


class Server:
    """Runs in a folder that holds modules of the user's own, named like the product's packages."""

    def __init__(self, folder):
        self.folder, self.process, self.command = folder, None, [PROGRAM]
        for name in ("app", "interp", "training"):
            (folder / f"{name}.py").write_text("raise SystemExit('the user’s module was imported')")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"http://127.0.0.1:{self.port}"

    def start(self, *options):
        command = [*self.command, "serve", "--no-browser", "--port", str(self.port), *options]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True)
        self.token = self.process.stdout.readline().strip().partition("?token=")[2]
        threading.Thread(target=pass_on, args=[self.process.stdout], daemon=True).start()
        deadline = time.monotonic() + PATIENCE / 1000
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as knock:
                if knock.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.05)
        pytest.fail("The server did not start.")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def computing(self):
        """How many computations a `HOLDING` server runs."""
        return len(list(self.folder.glob("running-*")))


class SlowLine:
    """Holds the server's messages back, as a slow tunnel does."""

    def __init__(self, page):
        self.page, self.waiting, self.finished = page, None, False
        page.route_web_socket(re.compile("stream"), self._connect)

    def _connect(self, socket):
        self.socket = socket
        socket.connect_to_server().on_message(self._pass_on)

    def _pass_on(self, message):
        if self.waiting is None:
            self.socket.send(message)
        else:
            self.waiting.append(message)
            self.finished |= ForwardMsg.FromString(message).HasField("script_finished")

    @contextmanager
    def held(self):
        self.waiting = []
        yield
        while self.waiting:
            self.socket.send(self.waiting.pop(0))
        self.waiting = None

    def wait_for_run(self):
        eventually(self.page, lambda: self.finished)
        self.finished = False


class Workbench:
    def __init__(self, page, server):
        self.page, self.server = page, server
        self.headline, self.main = page.locator(".headline"), page.get_by_test_id("stMain")
        self.navigation = page.get_by_test_id("stTopNav")
        self.at_rest = page.locator("[data-test-script-state=notRunning]")

    @classmethod
    def of(cls, browser, server):
        """In a new browser, which is a visitor until it has been opened."""
        context = browser.new_context(viewport={"width": 1440, "height": 900}, reduced_motion="reduce")
        context.set_default_timeout(PATIENCE)
        return cls(context.new_page(), server)

    def open(self, path="", view=None):
        """As the owner, unless the server has none."""
        query = [f"token={self.server.token}"] * bool(self.server.token)
        query += [f"view={links.encode(view)}"] if view else []
        self.page.goto(f"{self.server.address}/{path}?{'&'.join(query)}")
        expect(self.headline).to_be_visible()
        self.settle()

    def settle(self):
        """An action's run may not have begun yet, one run may ask for another, and a control loads late."""
        for _ in range(2):
            self.page.wait_for_timeout(300)
            expect(self.at_rest).to_be_visible()
        expect(self.page.locator("[data-testid=stSkeleton]:visible")).to_have_count(0)
        errors = self.page.get_by_test_id("stException")
        expect(errors, f"{self.page.url}: {errors.all_inner_texts()}").to_have_count(0, timeout=1000)

    def choose_page(self, title):
        if group := screens.pages()[title].group:
            self.navigation.get_by_role("button", name=group).click()
        self.page.get_by_role("menuitem" if group else "link", name=title).first.click()
        expect(self.page.locator(".page-name .title")).to_have_text(title)

    def go_to(self, title, headline=None):
        self.choose_page(title)
        if headline:
            expect(self.headline).to_have_text(re.compile(headline))
        self.settle()

    def card(self, key):
        return self.page.locator(f".st-key-card-{key}")

    def button(self, name):
        return self.page.get_by_role("button", name=re.compile(rf"(^|\s){name}$"))

    def type_into(self, label, value):
        box = self.page.get_by_role("combobox", name=label).first
        box.click()
        box.fill(value)
        box.press("Enter")

    def chart(self, key):
        return self.page.locator(f".st-key-{key} .chart")

    def click_cell(self, key, index):
        self.settle()
        self.click_spot(self.chart(key), index)

    def click_spot(self, chart, index):
        """With the mouse. A map's cells count along the first row of its data; points along the curves."""
        expect(chart.locator(".main-svg").first).to_be_visible()
        if not (image := chart.locator(".heatmaplayer image")).count():
            self.click_mark(chart.locator(".scatterlayer .point").nth(index))
            return
        chart.scroll_into_view_if_needed()
        box, plot = image.bounding_box(), chart.locator(".js-plotly-plot")
        meta, (low, high) = plot.evaluate("plot => [plot.data[0].meta, plot.layout.yaxis.range]")
        columns, rows = len(meta["columns"]), len(meta["rows"])
        row, column = divmod(index % (columns * rows), columns)
        down = (row + 0.5) / rows if low > high else 1 - (row + 0.5) / rows
        self.page.mouse.click(
            box["x"] + box["width"] * (column + 0.5) / columns, box["y"] + box["height"] * down
        )

    def click_mark(self, mark):
        mark.scroll_into_view_if_needed()
        box = mark.bounding_box()
        self.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


@pytest.fixture(scope="session")
def browser(require):
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    require(path, "The browser tests need Chromium on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=LEAN)


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def shared_cache(workspace, cache):
    """The tests that use it compute each of the shipped models' sweeps once between them."""
    workspace.mkdir()
    (workspace / "cache").symlink_to(cache)


@pytest.fixture(scope="session")
def server(tmp_path_factory, cache):
    """For the tests that need no server of their own, since each imports torch and loads its models anew."""
    server = Server(tmp_path_factory.mktemp("server"))
    (workspace := server.folder / "workspace").mkdir()
    (workspace / "cache").symlink_to(cache)
    server.command = HOLDING
    server.start("--workspace", workspace)
    yield server
    server.kill()


@pytest.fixture
def tab(browser, server):
    yield Workbench.of(browser, server)
    for context in browser.contexts:
        context.close()
    (server.folder / "hold").unlink(missing_ok=True)


@pytest.fixture
def workbench(browser, tmp_path):
    """Its server is not started yet."""
    server = Server(tmp_path)
    yield (workbench := Workbench.of(browser, server))
    workbench.page.context.close()
    server.kill()

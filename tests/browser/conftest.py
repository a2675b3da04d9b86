"""A real server, started as a user starts it, and Debian's Chromium."""

import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

PROGRAM = Path(sys.executable).with_name("recallscope")
PATIENCE = 120_000  # milliseconds; a loaded machine imports torch slowly
expect.set_options(timeout=PATIENCE)


class Server:
    """Runs in a folder that holds modules of the user's own, named like the product's packages."""

    def __init__(self, folder):
        self.folder, self.process, self.program = folder, None, PROGRAM
        for name in ("app", "interp", "training"):
            (folder / f"{name}.py").write_text("raise SystemExit('the user’s module was imported')")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"http://127.0.0.1:{self.port}"

    def start(self, *options):
        command = [self.program, "serve", "--no-browser", "--port", str(self.port), *options]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True)
        self.token = self.process.stdout.readline().strip().partition("?token=")[2]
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


class Workbench:
    def __init__(self, page, server):
        self.page, self.server = page, server
        self.headline = page.locator(".headline")

    def open(self, path=""):
        """As the owner, unless the server has none."""
        self.page.goto(
            f"{self.server.address}/{path}" + f"?token={self.server.token}" * bool(self.server.token)
        )
        expect(self.headline).to_be_visible()
        self.settle()

    def settle(self):
        expect(self.page.locator("[data-test-script-state=notRunning]")).to_be_visible()
        expect(self.page.get_by_test_id("stException")).to_have_count(0, timeout=1000)

    def go_to(self, name, headline):
        self.page.get_by_test_id("stTopNavLink").filter(has_text=name).first.click()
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

    def cells(self, key):
        return self.page.locator(f".st-key-{key} .barlayer .point path")

    def click_cell(self, key, index):
        """With the mouse, as a person does. Cells count along the first row of the data, then the next."""
        self.settle()
        self.click_mark(key, self.cells(key).nth(index))

    def click_mark(self, key, mark):
        mark.scroll_into_view_if_needed()
        box = mark.bounding_box()
        self.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
        expect(self.page.locator(f".st-key-{key} .hovertext")).to_be_visible()
        self.page.wait_for_timeout(400)  # or Plotly takes this and the last for a double click
        self.page.mouse.down()
        self.page.mouse.up()


@pytest.fixture(scope="session")
def browser(require):
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    require(path, "The browser tests need Chromium on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def workbench(browser, tmp_path):
    """Its server is not started yet."""
    server = Server(tmp_path)
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(PATIENCE)
        yield Workbench(context.new_page(), server)
    server.kill()

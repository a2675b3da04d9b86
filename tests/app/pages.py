"""The pages, run without a browser."""

import html
import json
import re

from streamlit.testing.v1 import AppTest

from app.ui import screens

SCRIPT = """
import streamlit as st
from app.ui import shell
shell.show(st.session_state["page"])
"""


PAGES = list(screens.pages())
ANALYSES = [title for title, page in screens.pages().items() if not page.owner_only]


def open_page(name, **state):
    """On demo/statements, which has two relations. `first_visit` leaves the choice to the app."""
    return first_visit(name, **{"model": "demo/statements"} | state)


def first_visit(name, **state):
    app = AppTest.from_string(SCRIPT, default_timeout=120)
    for key, value in ({"page": name, "facts.most": 40} | state).items():
        app.session_state[key] = value
    return ran(app)


def ran(app):
    app = app.run()
    assert not app.exception, app.exception[0].stack_trace
    return app


def headline(app):
    bodies = "".join(element.proto.body for element in app.get("html"))
    return html.unescape(re.sub("<.*?>", "", re.search('<p class="headline">(.*?)</p>', bodies)[1]))


def charts(app):
    """The figures, as Plotly's JSON."""
    given = (json.loads(one.proto.json) for one in app.get("bidi_component"))
    return [json.loads(data["figure"]) for data in given if "figure" in data]


def errors(app):
    return [re.sub(r"\\(.)", r"\1", error.value) for error in app.error]


def captions(app):
    return re.sub(r"\\(.)", r"\1", " ".join(one.value for one in app.caption))


def press(app, label):
    next(button for button in app.button if button.label == label).click()
    return ran(app)


def link_of(app):
    return app.session_state["tab"].code


def open_link(name, code, **state):
    """As a new browser would."""
    app = AppTest.from_string(SCRIPT, default_timeout=120)
    app.query_params["view"] = code
    for key, value in ({"page": name} | state).items():
        app.session_state[key] = value
    return ran(app)

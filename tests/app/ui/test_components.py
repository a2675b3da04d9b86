import pytest

from app.ui import components
from tests.app.pages import open_page


@pytest.mark.parametrize(
    ("page", "state", "component"),
    [
        ("Diagnose", {}, "documents"),
        ("Patch", {"patch.study.False": "pairs"}, "table"),
    ],
)
def test_a_callback_whose_value_has_gone_does_nothing(page, state, component, monkeypatch):
    called = set()

    def mount(name, key, data, **options):
        before = dict(components.st.session_state)
        for callback in filter(callable, options.values()):
            callback()
            called.add(name)
        assert dict(components.st.session_state) == before

    monkeypatch.setattr(components, "mount", mount)
    app = open_page(page, **state)
    assert called >= {"tab", component}
    assert app.session_state["tab"].restored is None

"""A model that does not fit: the click that makes it fit, and the options that do so on the command line."""

import pytest

from interp.base import memory
from interp.base.footprint import Footprint
from interp.store.checkpoints import find
from tests.app.pages import captions, errors, open_page, press
from tests.interp import tiny


@pytest.fixture
def folder(tmp_path):
    return tiny.save(tmp_path / "model", *tiny.build("llama", intermediate_size=1024))


def leave(share, folder, monkeypatch):
    free = int(share * Footprint.of(find(folder).weights).bytes("float32"))
    monkeypatch.setattr(memory, "free_bytes", lambda device=None: free)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("share", "offer", "chosen"),
    [(0.3, "Load it in nf4", ("dtype", "float32+nf4")), (0.05, "Spread it", ("device", "auto"))],
)
def test_a_page_offers_what_fits_with_one_click(share, offer, chosen, folder, monkeypatch):
    leave(share, folder, monkeypatch)
    app = open_page("Data", model=str(folder), opened={str(folder): None}, **{"data.kind": "models"})
    assert "does not fit" in errors(app)[0] and "--" not in errors(app)[0]
    app = press(app, next(one.label for one in app.button if one.label.startswith(offer)))
    assert not errors(app) and app.session_state[chosen[0]] == chosen[1], captions(app)


@pytest.mark.slow
def test_a_command_names_the_option_that_fits_and_records_it(command, few, folder, monkeypatch):
    leave(0.3, folder, monkeypatch)
    asked = "eval", folder, "--facts", few[0], "--form", "statement", "--json"
    refused = command(*asked)
    assert refused.status == 1 and "(--quantize nf4)" in refused.err
    (row,) = command(*asked, "--quantize", "nf4").rows
    assert (row["dtype"], row["quantize"]) == ("float32", "nf4")
    assert "quantize" not in command(*asked, "--device", "auto", "--max-memory", "cpu=100KB").rows[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("eval", "--max-memory", "cpu=1GB"), "--max-memory goes with --device auto"),
        (("eval", "--device", "auto", "--max-memory", "8GB"), "Write DEVICE=SIZE"),
        (("repair", "--method", "share", "--quantize", "nf4"), "(--method auto)"),
        (("repair", "--method", "auto", "--device", "auto"), "holds the whole model on one device"),
    ],
)
def test_options_that_do_not_go_together_are_refused(arguments, message, command):
    refused = command(arguments[0], "demo/statements", *arguments[1:])
    assert refused.status == 1 and message in refused.err

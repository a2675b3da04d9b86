"""bioR: reading what a language model wrote, and asking one for it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from interp.base.errors import InputError
from training.recipes.augmentations import augmentation
from training.recipes.parsing import read_recipe
from training.studies.bios import prose, writer
from training.studies.bios.people import Person
from training.studies.bios.world import World, read_world

VALUES = "May 2, 1996", "Baltimore, MD", "Erie College", "Music", "Hartley Music", "Baltimore, MD"
ANN = Person("Ann May Lee", "she", "test", VALUES)
TEXT = (
    "Ann May Lee works for Hartley Music in Baltimore, MD. Born on the 2nd of May 1996 in Baltimore, "
    "Maryland, she took her degree in music at Erie College. Ms. Lee says that it changed her."
)
BIOR = "world.kind=bioR", "model.tokenizer=words", "world.people=8", "stages.pretrained.biographies=multi2"


def test_every_attribute_is_found_in_a_place_of_its_own():
    found = [TEXT[a:b] for a, b in prose.read(TEXT, ANN).spans]
    assert found[0] == "2nd of May 1996" and found[2:5] == ["Erie College", "music", "Hartley Music"]
    assert {found[1], found[5]} == {"Baltimore, MD", "Baltimore, Maryland"}


@pytest.mark.parametrize(
    ("old", "new"),
    [("in music", "in musicals"), ("2nd", "22nd"), (", Maryland", ""), ("Ann May Lee", "Ann Lee")],
)
def test_a_text_that_lacks_something_does_not_pass(old, new):
    assert prose.read(TEXT.replace(old, new), ANN) is None


def test_fullname_replaces_pronouns_and_partial_names():
    assert prose.with_full_names(TEXT, ANN).endswith(
        "Ann May Lee took Ann May Lee's degree in music at Erie College. "
        "Ann May Lee says that it changed Ann May Lee."
    )


class Endpoint(BaseHTTPRequestHandler):
    """Repeats the details, but for a person's first request, and never for one that it has forgotten."""

    def do_POST(self):
        server = self.server
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
        person = next(one for one in server.people if one.name in text)
        server.asked.append((person.name, self.path, self.headers["Authorization"]))
        if len(server.asked) > server.most:
            self.send_error(503)
            return
        good = person != server.forgotten and sum(name == person.name for name, *_ in server.asked) > 1
        reply = f"{person.name}:\n{'; '.join(person.values)}." if good else "A fine life."
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.socket.listen(32)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1/"
        server.settings = *BIOR, f'world.writer={{model = "any", url = "{url}", tries = 2}}'
        server.world = World.invent(read_recipe("bios-smoke", server.settings).world, 0)
        server.people, server.asked, server.most, server.forgotten = server.world.people, [], 10**6, None
        yield server
        server.shutdown()


def written(endpoint, *settings):
    return writer.write(endpoint.world, read_recipe("bios-smoke", [*endpoint.settings, *settings]), "cpu")


def test_sampling_repeats_up_to_its_bound_and_says_who_is_left_out(endpoint, tmp_path):
    endpoint.forgotten = endpoint.people[0]
    world, counts = written(endpoint)
    assert counts == {"samples": 7 * 3 + 4, "passed": 14, "people": 7, "left_out": 1}
    assert world.people == endpoint.people[1:]
    assert {request[1:] for request in endpoint.asked} == {("/v1/chat/completions", None)}
    world.save(tmp_path)
    assert read_world(tmp_path).facts(augmentation("multi2")) == world.facts(augmentation("multi2"))


def test_a_follow_up_adds_only_the_sentence_with_what_was_lacking():
    cut_short = TEXT.replace(" at Erie College", "") + " She went to"
    drafts, asked = [cut_short, TEXT, "A fine life.", TEXT.replace("2nd", "3rd")], []

    def ask(requests):
        asked.extend(requests)
        return ["Sure. Here it is: Ann went to Erie College. She loved it.", "She was born in spring."]

    found = writer._completed(drafts, [ANN] * 4, [5, 6, 7, 8], ask)
    assert found == [cut_short.replace("She went to", "Ann went to Erie College."), *drafts[1:]]
    assert [(text.rpartition(": ")[2], number) for text, number in asked] == [
        ("Ann May Lee studied at Erie College.", 5),
        ("Ann May Lee was born on May 2, 1996.", 8),
    ]


def test_follow_ups_reuse_the_samples_of_a_run_without_them(endpoint):
    written(endpoint)
    before = len(endpoint.asked)
    assert written(endpoint, "world.writer.follow_ups=1")[1]["passed"] == 16 and len(endpoint.asked) == before


def test_after_a_failure_no_sample_is_asked_for_twice(endpoint, workspace):
    endpoint.most = 16
    with pytest.raises(InputError, match=r"503.*can be resumed"):
        written(endpoint)
    with next(workspace.glob("samples/*.jsonl")).open("a") as file:
        file.write('\n{"format": 1, "prompt": "cut sh')
    endpoint.most, before = 10**6, len(endpoint.asked)
    assert written(endpoint)[1]["samples"] == 24 and len(endpoint.asked) == before + 8
    assert written(endpoint)[1]["passed"] == 16 and len(endpoint.asked) == before + 8


def test_samples_of_format_1_are_not_asked_for_again():
    kept = writer._Samples(Path(__file__).parents[3] / "fixtures" / "samples-v1.jsonl")
    assert kept.get([("Write about Zoë.", 0), ("Write about Zoë.", 1)], None) == ["Zoë was born.", ""]


def test_the_key_comes_from_the_variable_that_is_named(endpoint, monkeypatch):
    with pytest.raises(InputError, match="MY_KEY is not set"):
        written(endpoint, "world.writer.key_variable=MY_KEY")
    monkeypatch.setenv("MY_KEY", "k")
    written(endpoint, "world.writer.key_variable=MY_KEY")
    assert {request[2] for request in endpoint.asked} == {"Bearer k"}


def test_written_biographies_train_a_model(endpoint, create):
    from tests.training.rig import worked_here

    only = (
        'arms={pretrained = ["pretrained"]}',
        "training.updates=2",
        "probes.updates=1",
        "world.pool=2",
        "world.people=16",
    )
    endpoint.people = World.invent(read_recipe("bios-smoke", [*endpoint.settings, *only]).world, 0).people
    run = worked_here(create(*endpoint.settings, *only))
    assert run.is_finished and json.loads((run.path / "base/writing.json").read_text())["passed"] == 32


def test_a_local_model_that_cannot_write_gets_the_numbers():
    recipe = read_recipe(
        "bios-smoke", [*BIOR, 'world.writer={model = "demo/statements", tries = 1, most_tokens = 4}']
    )
    with pytest.raises(InputError, match="0 of 16 samples passed"):
        writer.write(World.invent(recipe.world, 0), recipe, "cpu")

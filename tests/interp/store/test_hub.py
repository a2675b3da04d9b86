"""Downloads by the hub's own client, from a server on loopback."""

import shutil
import time
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, file_download, hf_api

import interp
from interp import InputError
from interp.store import hub
from interp.store.checkpoints import find
from tests.interp import tiny
from tests.interp.store.hub_server import NAME, Hub


@pytest.fixture
def remote(tmp_path, monkeypatch):
    server = Hub(tiny.save(tmp_path / "remote", *tiny.build("llama"), max_shard_size="100KB"))
    server.shards = sorted(server.folder.glob("*.safetensors"))
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    for name, value in {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": template,
        "HF_HUB_OFFLINE": False,
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(hf_api.api, "endpoint", server.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # The client waits a second before each new try.
    monkeypatch.setattr(file_download, "time", SimpleNamespace(**vars(time) | {"sleep": lambda _: None}))
    yield server
    server.stop()
    hub.fetch.cache_clear()


def has_weights(remote):
    return any(name.endswith((".safetensors", ".bin")) for name in remote.downloads)


def decline(*_):
    raise hub.Declined


def test_the_size_comes_before_the_weights_which_are_fetched_once(remote):
    (remote.folder / "consolidated.safetensors").write_bytes(b"a second copy")
    (remote.folder / "modeling.py").write_text("raise SystemExit")
    with hub.announcing(decline), pytest.raises(hub.Declined):
        find(NAME)
    seen = []
    with hub.announcing(lambda *told: seen.append((*told, has_weights(remote)))):
        assert interp.load(f"{NAME}@v2").fingerprint == find(remote.folder).fingerprint
        find(NAME)
    assert seen == [(f"{NAME}@v2", sum(shard.stat().st_size for shard in remote.shards), False)]
    assert len(set(remote.downloads)) == len(remote.downloads)
    assert not {"consolidated.safetensors", "modeling.py"} & set(remote.downloads)


def test_progress_counts_megabytes_up_to_the_whole(remote):
    for shard in remote.shards:
        shard.unlink()
    (remote.folder / "model.safetensors").write_bytes(bytes(24 * 10**6))
    remote.pause, seen = 0.6, []
    with interp.progress(lambda *told: seen.append(told)):
        find(NAME)
    assert seen == sorted(seen) and seen[-1] == (24, 24) and any(0 < done < 24 for done, _ in seen)


def test_a_broken_download_is_never_taken_for_the_model_and_is_taken_up_again(remote):
    remote.broken = remote.shards[-1].name
    with pytest.raises(InputError, match=r"^The download of some/model broke off"):
        find(NAME)
    with pytest.raises(InputError, match="on this machine"):
        find(NAME, online=False)
    remote.broken, remote.downloads = None, []
    assert find(NAME).fingerprint == find(remote.folder).fingerprint
    assert remote.downloads == [remote.shards[-1].name]


def test_without_the_hub_only_a_whole_model_in_the_cache_serves(remote):
    with hub.announcing(decline), pytest.raises(hub.Declined):
        find(NAME)
    assert hub.cached(NAME, weights=True) is None
    path = find(NAME).path
    hub.fetch.cache_clear()
    remote.stop()
    assert find(NAME).path == path
    with pytest.raises(InputError, match="could not be asked"):
        find("other/model")


def test_a_model_that_cannot_fit_or_is_a_pickle_is_refused_before_its_download(remote, monkeypatch):
    for shard in remote.shards:
        shard.replace(remote.folder / "pytorch_model.bin")
    (remote.folder / "model.safetensors.index.json").unlink()
    with pytest.raises(InputError, match="--allow-pickle"):
        find(NAME)
    with monkeypatch.context() as patched, pytest.raises(InputError, match="has 1 MB free"):
        patched.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10))
        find(NAME, allow_pickle=True)
    assert not has_weights(remote)
    assert [file.name for file in find(NAME, allow_pickle=True).weights] == ["pytorch_model.bin"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (NAME, "is gated. Accept its terms"),
        (f"{NAME}@v9", "no branch, tag or commit 'v9'"),
        ("other/model", "Hugging Face has none of that name"),
    ],
)
def test_each_refusal_of_the_hub_has_its_own_message(remote, name, message):
    remote.gated = True
    with pytest.raises(InputError, match=message):
        find(name)

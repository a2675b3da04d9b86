"""Every analysis of the library gives on a GPU what it gives on the CPU. A new one is taken in unasked."""

import inspect
import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

import interp
from interp.base import hardware
from interp.data.documents import Document, Documents
from interp.specs.analyses import ANALYSES
from interp.store.checkpoints import find

DEMO, BIOGRAPHIES = "demo/statements", "bios/multi5-permute"
ROUTES = {"fast": {}, "hooks": {"fast": False}, "nnsight": {"backend": "nnsight"}}
NO_GPUS = {one.name: 0 for one in hardware.survey().devices}
QUICK = ("evaluate", "direction", "similarity", "complete", "logit_lens")
FACTS = find(DEMO).facts()[:8]
CLEAN, CORRUPT = (f"The capital of {fact.subject} is" for fact in FACTS[:2])
PAIR = interp.Pair(CLEAN, CORRUPT, FACTS[0].answer, FACTS[1].answer)
DOCUMENTS = Documents(
    Document(one.subject, f"The capital of {one.subject} is {one.answer}.") for one in FACTS
)
# By name, for the parameters that have no default.
REQUIRED = {
    "facts": FACTS,
    "pair": PAIR,
    "pairs": [PAIR],
    "prompt": CLEAN,
    "prompts": [CLEAN, CORRUPT],
    "form": "list",
    "forms": ["statement", "list"],
    "source_form": "statement",
    "other_form": "statement",
    "toward": "statement",
    "away": "list",
    "layer": 2,
    "part": "3.0",
}
# By analysis, where the defaults do not do, or take long.
OWN = {
    "direction": {"facts": FACTS},
    "steer": {"toward": "statement", "away": "list", "layers": [2]},
    "attention": {"layer": 2},
    "inspect_cell": {"layer": 2, "position": 3},
    "restore": {"layers": [1], "strengths": [1.0]},
    "trace": {"most": 2},
    "graft": {"form": "list", "layers": [1, 2], "positions": ["all", "subject+last"]},
    "over_training": {"checkpoints": ["demo/shifted", DEMO]},
    "diagnose": {"forms": ["list"]},
    "diagnose_documents": {"documents": DOCUMENTS, "facts": FACTS, "evidence": True},
    "repair": {"forms": ["list"], "test_forms": ["colon"]},
    "probe": {"form": "question", "layers": [1]},
    "p_probe": {"updates": 2, "attributes": ["major"]},
    "q_probe": {"updates": 2, "attributes": ["major"]},
}


@cache
def _model(name, route, gpu=None):
    model = interp.load(name, device=None if gpu else "cpu", **ROUTES[route])
    assert model.device.startswith(gpu.kind if gpu else "cpu")
    return model


@cache
def _people():
    """Some of those who have one of two majors."""
    known = find(BIOGRAPHIES).probed_facts()
    majors = known.where(relation="major")
    two = sorted({fact.answer for fact in majors})[:2]
    some = [fact.subject for fact in majors if fact.answer in two][::3]
    return interp.Facts(fact for fact in known if fact.subject in some)


@cache
def _result(name, route, gpu=None):
    return _analysed(name, lambda model: _model(model, route, gpu))


def _analysed(name, load):
    function, own = getattr(interp, name), OWN.get(name, {})
    model = load(BIOGRAPHIES if name.endswith("probe") else DEMO)
    if name.endswith("probe"):  # they need answers that recur
        own = {"facts": _people().where(relation="major" if name == "probe" else None)} | own
    if name in ("diagnose_documents", "weight_changes", "divergence", "graft"):
        own = {"base": load("demo/five-forms")} | own
    _, *parameters = inspect.signature(function).parameters.values()
    needed = {one.name for one in parameters if one.default is one.empty} - own.keys()
    needed |= {"facts"} if ANALYSES[name].takes == "facts or pairs" else set()
    assert needed <= REQUIRED.keys(), f"Give {name} its arguments in REQUIRED or OWN."
    return function(model, **{key: REQUIRED[key] for key in needed} | own)


def _assert_alike(found, wanted):
    if isinstance(wanted, pd.DataFrame):
        assert len(wanted)
        pd.testing.assert_frame_equal(found, wanted, atol=5e-3, rtol=1e-3)
    else:  # a direction or an intervention
        prompts, model = [CORRUPT, f"- Capital of {FACTS[0].subject}:"], _model(DEMO, "fast")
        edits = [one.add() if isinstance(one, interp.Direction) else one for one in (found, wanted)]
        _assert_alike(*(interp.complete(model, prompts, interventions=[edit]) for edit in edits))


def _cases():
    """The other routes differ only within the engine, so one analysis of each sort will do for them."""
    for name in ANALYSES:
        yield pytest.param(name, "fast", marks=[] if name in QUICK else [pytest.mark.slow])
    for name, route in itertools.product(
        ("evaluate", "steer", "inspect_cell", "attention"), ("hooks", "nnsight")
    ):
        yield pytest.param(name, route, marks=pytest.mark.slow)


@pytest.mark.parametrize(("name", "route"), list(_cases()))
def test_an_analysis_gives_the_numbers_of_the_cpu(gpu, name, route):
    wanted = _result(name, "fast")
    with gpu(threads_may_meet=True):
        found = _result(name, route, gpu)
    _assert_alike(found, wanted)


@cache
def _split(name):
    model = interp.load(name, device="auto", max_memory=NO_GPUS | {"cpu": "7MB" if "demo" in name else "1MB"})
    assert model.places[-1] == "disk"
    return model


@cache
def _quantized(name):
    return interp.load(name, device="cpu", quantize="nf4")


@cache
def _unpacked(name):
    """A plain model with the weights that nf4 stands for."""
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    network = AutoModelForCausalLM.from_pretrained(
        find(name).path, quantization_config=config, dtype=torch.float32, device_map="cpu"
    ).dequantize()
    model = interp.load(network, tokenizer=_model(name, "fast").hf_tokenizer, device="cpu")
    model.name, model.checkpoint = name, find(name)  # for its facts
    return model


@pytest.mark.slow
@pytest.mark.parametrize("name", ANALYSES)
def test_a_split_model_gives_the_numbers_of_the_whole_one_or_says_why_not(name):
    if name in ("weight_changes", "graft"):
        with pytest.raises(interp.InputError, match=r"is split .*disk.*, and comparing or grafting"):
            _analysed(name, _split)
    else:
        _assert_alike(_analysed(name, _split), _result(name, "fast"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ANALYSES)
def test_a_quantised_model_gives_the_numbers_of_its_unpacked_weights(name):
    if name == "weight_changes":  # of two whole models
        with pytest.raises(interp.InputError, match="only an adapter can be compared"):
            _analysed(name, _quantized)
        return
    found = _analysed(name, _quantized)
    if name == "over_training":  # it loads the other checkpoints itself
        first = found[found["checkpoint"] == found["checkpoint"][0]]
        wanted = interp.over_training(_quantized("demo/shifted"), FACTS, **OWN[name])
        _assert_alike(first, wanted[: len(first)])
    elif name == "circuit":  # edges whose effects differ by rounding alone may swap places
        both = found, _analysed(name, _unpacked)
        _assert_alike(*(one.sort_values(["name", "effect"], ignore_index=True) for one in both))
    else:
        _assert_alike(found, _analysed(name, _unpacked))


def test_two_threads_each_get_what_they_would_get_alone(gpu):
    def ask(model, layer):
        gone = interp.ablate("zero", layer=layer, component="mlp")
        return interp.evaluate(model, FACTS, ["statement"], interventions=[gone], each=True)

    with gpu(threads_may_meet=True), ThreadPoolExecutor(2) as pool:
        found = list(pool.map(ask, [_model(DEMO, "fast", gpu)] * 2, (1, 4)))
    for frame, layer in zip(found, (1, 4), strict=True):
        _assert_alike(frame, ask(_model(DEMO, "fast"), layer))


def test_a_failed_allocation_halves_the_batch(gpu, monkeypatch):
    sizes, wanted = [], interp.states(_model(DEMO, "fast"), FACTS, "list")
    with gpu():
        export = (model := _model(DEMO, "fast", gpu)).export

        def greedy_export(value, rows):
            sizes.append(len(rows))
            if len(rows) > 2:
                torch.empty(2**42, device=model.device)
            return export(value, rows)

        monkeypatch.setattr(model, "export", greedy_export)
        found = interp.states(model, FACTS, "list")
    assert sizes[:3] == [8, 4, 2]
    torch.testing.assert_close(found, wanted, atol=5e-3, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_keeps_the_facts(gpu, dtype):
    with gpu(threads_may_meet=True):
        model = interp.load(DEMO, dtype=dtype)
        assert interp.evaluate(model, FACTS, ["statement"])["accuracy"].item() >= 0.75

"""Has a model stored a fact, and what decides whether it can get it out again?

The names here, in `interp.figures` and in `interp.published` are the public library; other modules are not.
Each is imported on first use, so importing `interp` costs nothing and brings in no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from interp import figures as figures
    from interp import published as published
    from interp.activations import states as states
    from interp.diagnosis import diagnose as diagnose
    from interp.directions import Direction as Direction
    from interp.errors import InputError as InputError
    from interp.evaluation import evaluate as evaluate
    from interp.fact_files import read_facts as read_facts
    from interp.fact_files import real_capitals as real_capitals
    from interp.facts import Fact as Fact
    from interp.facts import Facts as Facts
    from interp.forms import FORMS as FORMS
    from interp.forms import Form as Form
    from interp.geometry import cka as cka
    from interp.geometry import form_matrix as form_matrix
    from interp.geometry import similarity as similarity
    from interp.geometry import state_map as state_map
    from interp.inspection import attention as attention
    from interp.inspection import complete as complete
    from interp.inspection import logit_lens as logit_lens
    from interp.interventions import Intervention as Intervention
    from interp.interventions import ablate as ablate
    from interp.models import Model as Model
    from interp.models import load as load
    from interp.pair_patching import align as align
    from interp.pair_patching import inspect_cell as inspect_cell
    from interp.pair_patching import patch_pairs as patch_pairs
    from interp.pairs import Pair as Pair
    from interp.pairs import read_pairs as read_pairs
    from interp.patching import patch as patch
    from interp.probes import probe as probe
    from interp.repairing import repair as repair
    from interp.restoration import affine_map as affine_map
    from interp.restoration import restore as restore
    from interp.steering import direction as direction
    from interp.steering import steer as steer
    from interp.storage_probes import p_probe as p_probe
    from interp.storage_probes import q_probe as q_probe
    from interp.suffixes import shared_suffix as shared_suffix
    from interp.taught import taught_in as taught_in
    from interp.tracing import trace as trace
    from interp.watching import progress as progress
else:
    _HOMES = {
        name: module
        for module, names in {
            "activations": ["states"],
            "directions": ["Direction"],
            "errors": ["InputError"],
            "evaluation": ["evaluate"],
            "fact_files": ["read_facts", "real_capitals"],
            "facts": ["Fact", "Facts"],
            "forms": ["FORMS", "Form"],
            "geometry": ["cka", "form_matrix", "similarity", "state_map"],
            "inspection": ["attention", "complete", "logit_lens"],
            "interventions": ["Intervention", "ablate"],
            "models": ["Model", "load"],
            "pair_patching": ["align", "inspect_cell", "patch_pairs"],
            "pairs": ["Pair", "read_pairs"],
            "patching": ["patch"],
            "probes": ["probe"],
            "restoration": ["affine_map", "restore"],
            "steering": ["direction", "steer"],
            "storage_probes": ["p_probe", "q_probe"],
            "suffixes": ["shared_suffix"],
            "diagnosis": ["diagnose"],
            "repairing": ["repair"],
            "taught": ["taught_in"],
            "tracing": ["trace"],
            "watching": ["progress"],
        }.items()
        for name in names
    }
    __all__ = ["figures", "published", *_HOMES]

    def __getattr__(name):
        if name in ("figures", "published"):
            return import_module(f"interp.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'interp' has no attribute {name!r}")
        return getattr(import_module(f"interp.{_HOMES[name]}"), name)

    def __dir__():
        return __all__

"""One record for each analysis. Its export, command, cache key, link and exported code follow from it.

`import interp` and `recallscope --help` read this module, so it imports only the standard library.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Option:
    """A parameter of an analysis, as a flag. A flag that is left out keeps the function's default.

    `kind` is str, int, float, bool, a Literal, or a list of one of these for a flag that can be repeated.
    """

    parameter: str
    kind: Any
    help: str
    _: KW_ONLY
    flag: str = ""  # by default the parameter's name, with hyphens
    required: bool = False
    turns_off: bool = False  # the flag sets a bool to False


@dataclass(frozen=True)
class Command:
    """It also gets the options that all analyses share, and those that the spec implies, such as --each.

    Analyses that give the same `name` share one command, whose --kind chooses among them by `kind`.
    """

    name: str
    help: str
    options: tuple[Option, ...] = ()
    _: KW_ONLY
    kind: str = ""
    hidden: tuple[str, ...] = ()  # columns that only the JSON output has


@dataclass(frozen=True)
class AnalysisSpec:
    """`name` is a function in `interp.<module>`. `method` explains its numbers to a reader of the figure."""

    name: str
    module: str
    method: str
    _: KW_ONLY
    # The parameter after the model. With "facts or pairs" there are both, and one of them is None.
    takes: Literal["facts", "pairs", "facts or pairs", "pair", "prompts", "documents", "base"] = "facts"
    second_model: Literal["source_model", "base"] | None = None  # the parameter, if it has one
    forms: tuple[str, ...] = ()  # the parameters that take one form
    form_lists: tuple[str, ...] = ()  # and those that take several
    files: tuple[str, ...] = ()  # those that take paths, whose contents go into the cache key
    usual: str = ""  # the form parameter that the facts decide, if it is left out
    interventions: bool = True  # whether it has this parameter; likewise the next three
    match: bool = False
    each: bool = False
    seed: bool = False
    on_selection: bool = (
        False  # a view gives it only the selection half of the facts, to leave the rest unseen
    )
    over_checkpoints: bool = False  # it loads the model's other checkpoints, which go into the cache key
    quick: bool = False  # it runs one or two prompts
    experimental: bool = False  # it works everywhere, but is not yet public, so the reference leaves it out
    command: Command | None = None  # a command with rules of its own is written out in app/cli instead

    def __post_init__(self) -> None:
        if self.usual and self.usual not in (*self.forms, *self.form_lists):
            raise ValueError(f"{self.name}: `usual` must be one of its `forms` or `form_lists`.")


_HIT = (
    "The model answers by always taking its likeliest token. Unless another hit rule is named, an answer is "
    "right if it starts with the expected words, or in a chat if it contains them. Intervals are 95%."
)
_LAYERS = "Layer 0 is the embedding output, and layer k is the output of the k-th block."
_CENTRED = (
    "The centred cosine compares a fact's states in two forms, after subtracting each form's mean state. "
    "The raw cosine compares them as they are, so it mostly shows what all prompts have in common."
)
_MODES = "Restore puts clean states into the corrupt run. Break puts corrupt states into the clean run."
_LENS = "The logit lens shows what the model would say if the state at a layer were its last."
_DIRECTION = "A direction is the mean state of one side minus the mean state of the other."
_VARIANTS = (
    "The paper's variant trains for 30,000 steps on each task. The small variant trains for fewer steps."
)
_ASKED_AS = Option("form", str, "The form to ask in. Default: the one that the facts are taught in.")

_PARTNERS = (
    "Each fact is set against a fact with another answer, which gives its corrupt prompt and its foil."
)
_RECALLS = (
    Option("form", str, "The form to ask in. Default: the one that the facts are taught in."),
    Option("only_known", bool, "Keep the facts that the model gets right."),
    Option("most", int, "Use a random sample of this many facts or pairs. Default: all."),
)
_KNOWN_IN = Option("known_in", str, "For circuit: keep the facts that this other form gets right.")
_NEURONS = Option("neurons", int, "For direct and attribution: how many neurons to list. Default: 10.")


def _of_circuits(
    name: str, module: str, method: str, kind: str = "", about: str = "", *own: Option
) -> AnalysisSpec:
    command = Command("circuit", about, (*_RECALLS, *own), kind=kind, hidden=("sender", "receiver"))
    return AnalysisSpec(
        name,
        f"analyses.circuits.{module}",
        method,
        takes="facts or pairs",
        forms=("form", *(one.parameter for one in own if one is _KNOWN_IN)),
        usual="form",
        match=True,
        seed=True,
        command=command if kind else None,
    )


_SPECS = (
    AnalysisSpec(
        "evaluate",
        "analyses.evaluation",
        f"Each fact is asked in each form. {_HIT} Pool top-1 is how often the answer's first token beats "
        "those of the other answers, and the margin is by how many logits. NLL is that token's negative "
        "log-probability.",
        form_lists=("forms",),
        usual="forms",
        match=True,
        each=True,
        command=Command(
            "eval",
            "Ask the facts in each form, and print the accuracy.",
            (
                Option(
                    "forms", list[str], "A form to ask in. Default: those that suit the facts.", flag="--form"
                ),
            ),
            hidden=("shared_first_token",),
        ),
    ),
    AnalysisSpec(
        "shared_suffix",
        "analyses.suffixes",
        "Each form's accuracy is set against the number of final tokens that it shares with the taught form. "
        f"The subject counts as one token. {_HIT}",
        forms=("taught",),
        form_lists=("forms",),
        match=True,
    ),
    AnalysisSpec(
        "patch",
        "analyses.patching",
        "Each fact is asked with the state at one layer replaced. The new state comes from the same fact in "
        "another form, from another fact or relation, from a prompt without a subject, or is a random vector "
        "of the same norm. Two layers are marked trivial: a patch at layer 0 only swaps a token, and one at "
        f"the last layer copies the source's answer. {_HIT}",
        second_model="source_model",
        forms=("form", "source_form"),
        match=True,
        each=True,
        seed=True,
    ),
    AnalysisSpec(
        "patch_pairs",
        "analyses.pair_patching",
        "One state at a time is copied between a clean and a corrupt prompt. The effect is the share of the "
        f"gap between the two runs that this closes. {_MODES} {_LAYERS}",
        takes="pairs",
    ),
    AnalysisSpec(
        "inspect_cell",
        "analyses.pair_patching",
        f"One pair is shown in its clean, corrupt and patched runs. {_MODES} {_LENS}",
        takes="pairs",
        quick=True,
    ),
    AnalysisSpec(
        "align",
        "analyses.pair_patching",
        "Each token of the corrupt prompt is listed with the clean token that it is patched from.",
        takes="pair",
        interventions=False,
    ),
    AnalysisSpec(
        "trace",
        "analyses.tracing",
        "Noise is added to the subject's embeddings, and then one clean state is put back. The effect is how "
        f"much that raises the probability of the answer's first token (Meng et al., 2022). {_LAYERS}",
        forms=("form",),
        usual="form",
        match=True,
        each=True,
        seed=True,
        command=Command(
            "trace",
            "Causal tracing: add noise to the subject, restore one state, and see if the answer comes back.",
            (
                Option("form", str, "The form to ask in. Default: the one that the facts are taught in."),
                Option(
                    "component",
                    Literal["residual", "mlp", "attention"],
                    "What to restore. Default: residual.",
                ),
                Option(
                    "window",
                    int,
                    "How many layers to restore together. Default: 1 for residual, else a fifth of all.",
                ),
                Option("noise", float, "In standard deviations of the subjects' embeddings. Default: 3."),
                Option("samples", int, "How many times to draw the noise for each fact. Default: 3."),
                Option("most", int, "Trace a random sample of this many of the known facts. Default: all."),
                Option(
                    "only_known",
                    bool,
                    "Also trace the facts that the model gets wrong.",
                    flag="--every-fact",
                    turns_off=True,
                ),
            ),
        ),
    ),
    AnalysisSpec(
        "fact_pairs",
        "analyses.circuits.recalls",
        _PARTNERS,
        forms=("form",),
        usual="form",
        interventions=False,
        match=True,
        seed=True,
    ),
    _of_circuits(
        "direct_attribution",
        "direct",
        "Each part's output at the last token is read through the final norm and the unembedding. The effect "
        f"is what it adds to the answer's logit minus the foil's. Neurons count in their MLP too. "
        f"{_PARTNERS}",
        "direct",
        "What each head, MLP and neuron adds to the logit difference.",
        _NEURONS,
    ),
    _of_circuits(
        "inspect_part",
        "direct",
        "One part is shown at the last token of each prompt. Its effect is what it adds to the answer's "
        f"logit minus the foil's, and it promotes the tokens whose logits it raises most. {_PARTNERS}",
    ),
    _of_circuits(
        "attribution_patch",
        "attribution",
        "The effect of patching each part is estimated from a gradient, as a share of the gap between the "
        f"clean and the corrupt run. The strongest parts are then patched exactly. {_PARTNERS}",
        "attribution",
        "The effect of patching each part, estimated from gradients.",
        _NEURONS,
        Option("steps", int, "For attribution: more than 1 gives integrated gradients. Default: 1."),
        Option("verify", int, "For attribution: patch this many of each component exactly. Default: 5."),
        Option("mode", Literal["restore", "break"], "For attribution: as in patch. Default: restore."),
    ),
    _of_circuits(
        "knockout",
        "flow",
        "The last token is kept from attending to some tokens, in a window of layers. The effect is the "
        f"relative change in the mean probability of the answer's first token (Geva et al., 2023). {_LAYERS}",
        "knockout",
        "Keep the last token from attending to the subject or the relation.",
        Option("window", int, "For knockout: how many layers at a time. Default: about a fifth of all."),
    ),
    _of_circuits(
        "path_patch",
        "paths",
        "One sender gets its corrupt state, while later heads keep their clean outputs. Only the receiver "
        "sees the change. The effect is the share of the gap between the clean and the corrupt run that is "
        f"lost (Wang et al., 2022). {_PARTNERS}",
        "path",
        "Path patching from each head and MLP to the logits, or to the heads of --to.",
        Option("receivers", list[str], "For path: a head that receives, such as 9.6.", flag="--to"),
        Option("into", Literal["query", "key", "value"], "For path: the heads' input. Default: query."),
        Option(
            "position", str, "For path: the sender's token: all (the default), last, subject or an index."
        ),
    ),
    _of_circuits(
        "circuit",
        "circuit",
        "The parts are chosen by integrated gradients on half of the facts. On the other half, all other "
        "heads and MLPs get their corrupt states. Faithfulness runs from 0, the logit difference with no "
        "parts, to 1, that of the whole model. The effects of parts and edges are estimates, in logits. "
        f"{_PARTNERS}",
        "circuit",
        "The parts and edges that matter, with their faithfulness on held-out facts.",
        Option("size", int, "For circuit: how many parts. Default: the fewest that are 80% faithful."),
        _KNOWN_IN,
    ),
    _of_circuits(
        "answer_rank",
        "flow",
        f"{_LENS} Each cell is the median rank of the answer's first token there, and 1 is the top. The "
        f"control is the rank of another fact's answer. {_LAYERS}",
        "rank",
        "The answer's rank under the logit lens, by layer and token role.",
    ),
    AnalysisSpec(
        "direction",
        "analyses.steering",
        _DIRECTION,
        forms=("toward", "away"),
        on_selection=True,
    ),
    AnalysisSpec(
        "steer",
        "analyses.steering",
        f"{_DIRECTION} It is fitted on half of the facts and scored on the other half. Strength 1 adds that "
        f"difference once. The control is a random direction of the same norm. {_HIT}",
        forms=("form", "toward", "away"),
        match=True,
        each=True,
        seed=True,
    ),
    AnalysisSpec(
        "restore",
        "analyses.restoration",
        "Each condition edits the last token's state at one layer. Vectors are scaled to match the mean "
        "difference between the working and the failing form. The layer and the strength are chosen on half "
        f"of the facts, and scored on the other half. {_HIT}",
        second_model="source_model",
        forms=("form", "source_form", "toward", "away"),
        match=True,
        each=True,
        seed=True,
    ),
    AnalysisSpec(
        "affine_map",
        "analyses.affine",
        "A ridge regression maps a fact's state in other forms to its state in the working form.",
        forms=("form", "source_form"),
        seed=True,
    ),
    AnalysisSpec(
        "similarity",
        "analyses.similarity",
        f"{_CENTRED} Bands run from the 10th to the 90th percentile of the facts. The last layer is read "
        "after the final norm.",
        forms=("form", "other_form"),
        each=True,
    ),
    AnalysisSpec(
        "form_matrix",
        "analyses.similarity",
        f"{_CENTRED} Each cell is the mean over the facts. {_LAYERS}",
        form_lists=("forms",),
    ),
    AnalysisSpec(
        "state_map",
        "analyses.similarity",
        "Each point is one fact's state at the last token, in one form. The axes are the first two principal "
        f"components of all the points. {_LAYERS}",
        form_lists=("forms",),
    ),
    AnalysisSpec(
        "cka",
        "analyses.similarity",
        "Linear centred kernel alignment (CKA) measures how alike two layers arrange the same facts, from 0 "
        "to 1. Rotating or scaling a layer does not change it, so the models may differ in width and depth.",
        second_model="source_model",
        forms=("form",),
    ),
    AnalysisSpec(
        "probe",
        "analyses.linear_probes",
        "A logistic regression reads one layer's state. It is fitted on half of the subjects and scored on "
        "the other half. The majority baseline always guesses the commonest value. The shuffled baseline is "
        f"the same probe fitted on shuffled labels. {_LAYERS}",
        forms=("form",),
        form_lists=("test_forms",),
        seed=True,
    ),
    AnalysisSpec(
        "p_probe",
        "analyses.storage_probes",
        "A linear head reads the last layer just before each value of a biography, and predicts every "
        f"attribute. It is fitted on half of the people and scored on the other half. {_VARIANTS}",
        interventions=False,
        seed=True,
    ),
    AnalysisSpec(
        "q_probe",
        "analyses.storage_probes",
        "The model reads only a start token, the name and an end token. A linear head predicts each "
        "attribute from the last layer. It is fitted on half of the subjects and scored on the other half. "
        f"{_VARIANTS} The paper's variant also trains every embedding. The small one trains only the end "
        "token's.",
        interventions=False,
        seed=True,
    ),
    AnalysisSpec(
        "complete",
        "analyses.inspection",
        "These are the probabilities of the likeliest next tokens.",
        takes="prompts",
        quick=True,
    ),
    AnalysisSpec("logit_lens", "analyses.inspection", _LENS, takes="prompts", quick=True),
    AnalysisSpec(
        "attention",
        "analyses.inspection",
        "Each weight is how much a head at one token attends to that token or an earlier one.",
        takes="prompts",
        quick=True,
    ),
    AnalysisSpec(
        "weight_changes",
        "analyses.changes.weights",
        "The relative change is the norm of the difference between the two models' weights, over the norm of "
        "the base's. The effective rank counts the directions in which a matrix moved: it is the exponential "
        "of the entropy of the difference's singular values (Roy and Vetterli, 2007).",
        takes="base",
        second_model="base",
        interventions=False,
        command=Command(
            "diff", "Which weights moved from the base's, and the rank of each change.", kind="weights"
        ),
    ),
    AnalysisSpec(
        "divergence",
        "analyses.changes.divergence",
        "Both models predict each token from the ones before it. The KL divergence measures how much the "
        "model's prediction differs from the base's, in nats. The gain is how much the log-probability of "
        "the token that does come has risen.",
        takes="prompts",
        second_model="base",
        interventions=False,
        command=Command(
            "diff",
            "How differently the two predict each token of a text.",
            (Option("prompts", list[str], "A text. Default: five ordinary paragraphs.", flag="--text"),),
            kind="tokens",
        ),
    ),
    AnalysisSpec(
        "graft",
        "analyses.changes.grafting",
        "One model, the host, is run with some weights of the other, the donor (Nief et al., 2025). A graft "
        "may act at some tokens only. In the random control, each grafted tensor moves as far in a random "
        f"direction. The loss on ordinary text shows the harm. {_HIT}",
        second_model="base",
        forms=("form",),
        usual="form",
        match=True,
        each=True,
        seed=True,
        command=Command(
            "diff",
            "The base's accuracy with one part of one layer taken from MODEL.",
            (
                _ASKED_AS,
                Option("reverse", bool, "Put the base's weights into MODEL."),
                Option(
                    "parts",
                    list[str],
                    "attention and mlp (the default), embedding or unembedding. + joins several.",
                    flag="--part",
                ),
                Option("layers", list[int], "A layer to graft, from 1. Default: all.", flag="--layer"),
                Option("window", int, "How many of the layers to graft together. Default: 1."),
                Option(
                    "positions",
                    list[str],
                    "The tokens to graft at: all (the default), subject, last or other. + joins several.",
                    flag="--position",
                ),
                Option(
                    "harm_text", str, "The text whose loss shows the harm. Default: five ordinary paragraphs."
                ),
                Option("control", bool, "Leave out the random control.", flag="--no-control", turns_off=True),
            ),
            kind="graft",
            hidden=(
                "layer",
                "baseline_nll",
                "donor_nll",
                "random_nll",
                "donor_text_loss",
                "random_text_loss",
            ),
        ),
    ),
    AnalysisSpec(
        "over_training",
        "analyses.changes.over_training",
        "The same facts are put to each checkpoint of the model's training. A patch puts in the same fact's "
        "state from the source form, and a probe is fitted anew at each checkpoint and scored on half of the "
        f"subjects. {_LAYERS} {_HIT}",
        second_model="base",
        forms=("form", "source_form"),
        usual="form",
        match=True,
        seed=True,
        over_checkpoints=True,
        command=Command(
            "diff",
            "One measure at each checkpoint of MODEL's run, Trainer folder or revisions.",
            (
                _ASKED_AS,
                Option("source_form", str, "A second form. Default: the one that the facts are taught in."),
                Option(
                    "measure",
                    Literal["accuracy", "similarity", "probe", "patch"],
                    "What to measure at each checkpoint. Default: accuracy.",
                ),
                Option(
                    "checkpoints", list[str], "A checkpoint. Default: the model's own.", flag="--checkpoint"
                ),
                Option("most", int, "How many of the model's checkpoints to take. Default: 8."),
                Option("target", str, "The column that a probe predicts. Default: answer."),
            ),
            kind="steps",
            hidden=("shared_first_token",),
        ),
    ),
    AnalysisSpec(
        "diagnose",
        "diagnosis.verdicts",
        "A fact is retrievable if every form gets it right, form-bound if some do, and not elicited if none "
        "does. A form does not count if it also fails on real capitals that the model knows, or if the "
        "tokenizer lacks its words. Forms that you name always count. To find the cause, two edits are tried "
        "on the missed facts. Neither edit contains the right answer, so if the model now gives it, the fact "
        "was already stored. An edit's layer is chosen on half of the misses, and scored on the other half.",
        second_model="base",
        forms=("taught",),
        form_lists=("forms",),
        usual="taught",
        interventions=False,
        match=True,
        seed=True,
    ),
    AnalysisSpec(
        "diagnose_documents",
        "diagnosis.from_documents",
        "A writer model finds the facts in the documents and writes questions about them. Each fact is asked "
        "in wordings that are held out from any repair, in the model's chat template if it has one. It is "
        "also recited: the model gets the document up to the answer. A reply counts if it gives the answer, "
        "in any words. Intervals are 95%.",
        takes="documents",
        files=("documents", "exam"),
        second_model="base",
        interventions=False,
        seed=True,
    ),
    AnalysisSpec(
        "repair",
        "diagnosis.direction_repair",
        "The repair is scored on half of the facts, in forms that it never used. For a direction, the "
        "control is a random vector. For training, the control trains for as long in the taught form alone.",
        forms=("taught",),
        form_lists=("forms", "test_forms"),
        usual="taught",
        interventions=False,
        seed=True,
    ),
)
ANALYSES = {spec.name: spec for spec in _SPECS}

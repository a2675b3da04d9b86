"""The help text for each term of art."""

FORM = "A wording of the request. Pick one from the list, or type a template that contains {subject}."
LAYER = "Layer 0 is the output of the embedding. Layer k is the output of the k-th block."
POSITION = "The token to act on, such as the prompt’s last token or the subject’s last token."
INDEX = "Counts from 0. A negative number counts from the end."
COMPONENT = "The residual stream after a block, or what the block’s attention, MLP or one head adds to it."
HIT = "The model always takes its likeliest token. The hit rule in the sidebar decides what counts as right."
MATCH = (
    "What counts as a right answer. Word: the reply starts with the answer or an alias, as whole words. "
    "Prefix: the reply starts with it, even if the word goes on. Contains: it is anywhere in a reply of "
    "about fifty tokens. Usual: contains in a chat, and word elsewhere."
)
PRECISION = (
    "The number format that the model computes in, whatever its file holds. 16 bits halve the memory. int8 "
    "and nf4 keep most weights in 8 or 4 bits, and compute in float32 unless another format is named."
)
DEVICE = "Where the model runs. auto spreads it over the GPUs, the CPU and the disk."
METRIC = (
    "Accuracy is the share of right answers. Pool top-1 is how often the answer’s first token beats those of "
    "all other answers. Margin is its lead over them, in logits. NLL is its negative log-probability."
)
LENS = "The logit lens shows what the model would say if this layer were its last."
PATCH = (
    "The state at one layer is replaced by a state from another prompt. Bands are 95% intervals. Two layers "
    "are marked trivial. At layer 0, a patch only swaps a token. At the last, it copies the source’s answer."
)
SOURCES = (
    "Where the new state comes from. It can be the same fact, a fact with another answer, or the same "
    "subject in another relation. It can also be a prompt with no subject, a prompt that you give, or a "
    "random vector of the same norm."
)
EFFECT = "The effect is the share of the gap between the clean and the corrupt run that one patch closes."
PAIR_METRIC = (
    "Logit difference is the answer’s logit minus the foil’s. Log-probability is the answer’s. KL divergence "
    "is measured from the clean run."
)
MODE = "Restore puts clean states into the corrupt run. Break puts corrupt states into the clean run."
ALIGNMENT = "Which clean token each corrupt token is patched with. A dashed token has no partner."
DIRECTION = (
    "A direction is the mean state of one side minus the mean state of the other. It is fitted on half of "
    "the facts, and scored on the other half."
)
STRENGTH = "How much of the direction is added. 1 is the full difference between the two means."
RANDOM = "A random direction of the same norm, at the same layer and strength."
RESTORE = (
    "Each condition edits the last token’s state at one layer. Vectors are scaled to match the mean "
    "difference between the working and the failing form. Layer and strength are chosen on half of the "
    "facts, and scored on the other half."
)
CENTRED = (
    "The cosine between a fact’s states in two forms. Each form’s mean state is subtracted first. "
    "Bands run from the 10th to the 90th percentile of the facts."
)
RAW = "The cosine with nothing subtracted. It mostly measures what all prompts have in common."
PROBE = (
    "A logistic regression on one layer’s state. It is fitted on half of the subjects, and scored on the "
    "rest. Majority always guesses the most common value. Shuffled is the same probe, fitted on shuffled "
    "labels."
)
CROSS_FORM = (
    "The same probe, scored on the states of other forms. A lower curve means that the states differ."
)
ABLATION = (
    "An ablation replaces a part’s output. Zero uses zeros. Mean uses its mean over the prompts. Resample "
    "uses its value on another prompt."
)
MATRIX = (
    "The cosine between a fact’s states in two forms, averaged over the facts. Each form’s mean state is "
    "subtracted first."
)
STATE_MAP = (
    "Each point is one fact’s state at the last token. The axes are the first two principal components."
)
CENTRE = "Each form’s mean state is subtracted first. That leaves what is particular to a fact."
CKA = (
    "Linear centred kernel alignment measures how alike two layers arrange the same facts, from 0 to 1. "
    "It ignores rotation and scale, so the models may differ in width and depth."
)
SUFFIX = (
    "How many tokens at the end of a form match the end of the taught form. This model’s tokenizer counts "
    "them, and the subject counts as one. Bars are 95% intervals."
)
BANK = "The 16 forms of Jang, Kim and Lee (2026). Facts other than capitals get the eight that suit them."
PREAMBLE = (
    "The same requests, after about 30 unrelated tokens. If the same forms succeed and fail, then the end of "
    "a request matters, and its start and position do not."
)
_PUBLISHED = "What Jang, Kim and Lee (2026) found in Pythia-410M, on invented capitals. They report it for "
_PAPER_FORMS = "the forms statement (“The capital of {subject} is”) and list (“- Capital of {subject}:”)."
PUBLISHED_COSINE = _PUBLISHED + _PAPER_FORMS
PUBLISHED_PATCH = _PUBLISHED + "patches of the residual stream between " + _PAPER_FORMS
PUBLISHED_SUFFIX = _PUBLISHED + "their 16 forms, with “The capital of {subject} is” as the taught form."
P_PROBE = (
    "A linear head reads the last layer just before each value in a biography, and predicts every attribute. "
    "It is fitted on half of the people, and scored on the rest."
)
Q_PROBE = (
    "The model reads only a start token, the name and an end token. A linear head predicts each attribute "
    "from its last layer. It is fitted on half of the subjects, and scored on the rest."
)
Q_ACROSS = (
    "The x axis is each model’s Q-probe before it learned to answer questions. The y axis is its accuracy on "
    "the test half afterwards. Small points are attributes, and large points are their mean."
)
VARIANT = (
    "The variant Paper takes 30,000 steps for each task. Its Q-probe trains every embedding, so it memorises "
    "the names if there are only a few hundred. The variant Small world takes fewer steps. Its Q-probe "
    "trains only the end token’s embedding."
)
GROUPING = (
    "Group by the place in the text, or by the attributes that the text has given so far. The second shows "
    "whether one attribute is stored on another."
)
RECITED = (
    "Recite: the pretrained model continues a person’s biography, which is cut off before a value. Question: "
    "the model is fine-tuned on questions about half of the people, and asked about the other half."
)
AUGMENTATION = (
    "multiN gives N entries in different words. permute shuffles the sentences. fullname repeats the name in "
    "every sentence. coupleN gives N entries, and shuffles pairs of sentences."
)
COMPARED = "The model that this one was fine-tuned from, or another fine-tune of that one."
GRAFT = (
    "One model, the host, runs with some weights of the other, the donor. In the random control, each "
    "grafted tensor moves as far in a random direction. The method is from Nief et al. (2025)."
)
GRAFT_AT = (
    "The tokens that are computed with the donor’s weights. The subject is each of its mentions. The last "
    "token includes those of the answer. The other tokens are all the rest."
)
GRAFT_PARTS = (
    "Attention and the MLP each come with their norms. The embeddings are the input’s, and the output’s with "
    "the final norm."
)
GRAFT_NLL = "The negative log-probability of the answer’s first token. It shows changes that flip no answer."
GRAFT_WINDOW = (
    "How many neighbouring layers are grafted together. One alone seldom does much in a deep model."
)
HARM = "The loss on a text, with the graft at every token. Higher is worse."
MOVED = "The norm of the difference between the two models’ matrices, over the norm of the base’s."
EFFECTIVE_RANK = (
    "In how many directions a matrix moved: the exponential of the entropy of the difference’s singular "
    "values. A LoRA of rank r gives at most r. The rank for 90% is less sensitive to rounding."
)
DIVERGENCE = "How much the model’s prediction of a token differs from the base’s: the KL divergence, in nats."
CHECKPOINTS = "They are those of the model’s run, a Trainer’s checkpoint folders, or a hub model’s revisions."
BACKEND = "The library that hooks the model. If TransformerLens cannot hook a model, nnsight is used."
CHAT = "Each form becomes the user’s turn. To do this for only one form, type chat: before its name."
TRACE = (
    "Noise is added to the subject’s embeddings, and then one clean state is put back. The effect is how "
    "much that raises the probability of the answer’s first token. The method is from Meng et al. (2022)."
)
SAMPLE = "The most facts to trace. They are drawn at random, after any filter."
NOISE = "The size of the noise, in standard deviations of the subjects’ embeddings."
WINDOW = "How many neighbouring layers are restored together. The default is a fifth of the model’s depth."
DIRECT = (
    "What each part adds to the answer’s logit minus the foil’s, straight from the last token. For a fact, "
    "the foil is another fact’s answer."
)
ATTRIBUTION = (
    "The effect of patching each part, estimated from a gradient. It is a share of the gap between the clean "
    "and the corrupt run."
)
STEPS = "More than 1 gives integrated gradients. They take longer, and usually come closer to exact patching."
STRONGEST = "The five strongest heads, MLPs and neurons, with 95% intervals. A neuron counts in its MLP too."
PROMOTES = (
    "The tokens whose logits this part raises most. For a head, shading shows where the last token looks."
)
KNOCKOUT = (
    "The last token cannot attend to the subject, or to the relation, which is all other tokens. Hiding the "
    "last token from itself is the control. The method is from Geva et al. (2023)."
)
RANK = (
    "Where the answer’s first token ranks among all tokens, under the logit lens. Bands run between the "
    "quartiles. The dotted lines are for the foil."
)
PATH = (
    "One sender gets its state from the corrupt run, and later heads keep their clean outputs. The effect is "
    "the share of the gap between the runs that is lost. The method is from Wang et al. (2022)."
)
RECEIVERS = "The heads that alone get the sender’s change. Without any, it goes to the logits."
CIRCUIT = (
    "The parts are chosen on half of the facts. On the other half, all other heads and MLPs get their states "
    "from the corrupt run. Faithfulness runs from 0, the logit difference with no parts, to 1, that of the "
    "whole model. A line is a direct edge, from the lower part to the upper. Sizes and widths show estimated "
    "effects."
)
CIRCUIT_SIZE = "How many parts to keep. By default, the fewest that are 80% faithful where they were chosen."
FACT_SAMPLE = "The most facts to use. They are drawn at random, after any filter."
FACT_PAIRS = (
    "Each fact’s prompt is the clean one. The corrupt one asks another fact, whose answer is the foil."
)
VERDICT = (
    "Retrievable: the model answers in every form that counts. Form-bound: it answers in some. Not elicited: "
    "it answers in none."
)
FAIR = (
    "A form does not count if it also fails on real capitals that the model knows. Nor does it count if the "
    "tokenizer lacks one of its words. Forms that you name always count."
)
CAUSE = (
    "Neither edit contains the right answer. If the model now gives it, the fact was already stored. The "
    "layer is chosen on half of the misses, and scored on the other half."
)
BASE = "The model that this one was fine-tuned from. It shows what was known before, learned and forgotten."
GAIN = (
    "How much the log-probability rose over the base model, in nats. Gain is for the right answer. Wrong "
    "gain is for another fact’s answer."
)
REPAIR = (
    "A repair is scored on half of the facts, in forms that it never used. Its control trains for as many "
    "steps in the taught form alone. For a direction, the control is a random vector."
)
TEMPLATE = (
    "Must contain {subject}. May contain {relation}, or {Relation} to capitalise it. End it just before the "
    "answer."
)
PREVIEW = "The tokens of the first facts’ prompts. What the model says next is in blue."
SOURCE = (
    "A Hugging Face name, or a folder on the server. The folder may hold a saved model, a Trainer’s output "
    "or a LoRA adapter."
)
ADAPTED = "Only needed if an adapter’s base model is not found, or if the folder has no tokenizer."
PICKLE = "Needed for weights in pytorch_model.bin. Use it only for a source that you trust."
FORGET = "Take it off this list. Its files stay where they are."

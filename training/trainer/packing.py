"""Many short sequences in one row, which holds each shared start only once.

A chat template puts the same system prompt before every example. The row is the tree of the sequences'
tokens in depth-first order, and a mask lets each token see only its own ancestors. So each sequence gets the
logits that it would get alone.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import DynamicCache

from training.trainer import attention

Tokens: TypeAlias = tuple[int, ...]
Batch: TypeAlias = dict[str, NDArray[Any]]

_SAME = 1e-3  # the mean gap between a packed row and a padded batch, in the log-probabilities' spread


@dataclass(frozen=True)
class Target:
    """`tokens` from `first` on have a loss.

    A soft target has, for each of them, a teacher's likeliest tokens and their probabilities in its place.
    """

    tokens: Tokens
    first: int = 1
    soft: tuple[NDArray[Any], NDArray[Any]] | None = field(default=None, compare=False)  # (scored, k) each

    @property
    def scored(self) -> int:
        return len(self.tokens) - self.first


def tree(sequences: Sequence[Tokens]) -> tuple[Batch, list[list[int]]]:
    """The row, and where each sequence's tokens lie in it. A token's descendants stop before its `ends`."""
    tokens: list[int] = []
    positions: list[int] = []
    ends: list[int] = []
    paths: list[list[int]] = [[] for _ in sequences]
    path: list[int] = []
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        own = sequences[index]
        pairs = enumerate(zip(path, own, strict=False))
        shared = next((at for at, (node, token) in pairs if tokens[node] != token), min(len(path), len(own)))
        path = paths[index] = path[:shared] + list(range(len(tokens), len(tokens) + len(own) - shared))
        tokens += own[shared:]
        positions += range(shared, len(own))
        ends += [0] * (len(own) - shared)
        for node in path:
            ends[node] = len(tokens)
    row = {"input_ids": np.array([tokens]), "position_ids": np.array([positions]), "ends": np.array(ends)}
    return row, paths


def batch_of(targets: Sequence[Target], *, packed: bool = True) -> Batch:
    """One packed row, or else a row for each target. No token of a causal model sees the padding after it."""
    inputs = [one.tokens[:-1] for one in targets]  # the last token is only predicted
    if packed:
        batch, paths = tree(inputs)
    else:
        width = max(map(len, inputs))
        batch = {"input_ids": np.array([own + (0,) * (width - len(own)) for own in inputs])}
        paths = [[row * width + at for at in range(len(own))] for row, own in enumerate(inputs)]
    places = [place for one, path in zip(targets, paths, strict=True) for place in path[one.first - 1 :]]
    k = max(one.soft[0].shape[1] if one.soft else 1 for one in targets)
    tokens, probabilities = np.zeros((len(places), k), int), np.zeros((len(places), k), np.float32)
    start = 0
    for one in targets:
        own = slice(start, start := start + one.scored)
        if one.soft:
            tokens[own], probabilities[own] = one.soft
        else:
            tokens[own, 0], probabilities[own, 0] = one.tokens[one.first :], 1
    return batch | {"places": np.array(places), "targets": tokens, "probabilities": probabilities}


def rounded_up(batch: Batch, multiple: int) -> Batch:
    """A packed row with padding at its end. A token of the padding sees only itself, and no other sees it."""
    length = len(batch["ends"])
    more = np.arange(length, length + -length % multiple)
    rows = {name: np.pad(batch[name], ((0, 0), (0, len(more)))) for name in ("input_ids", "position_ids")}
    return batch | rows | {"ends": np.concatenate([batch["ends"], more + 1])}


def on_device(batch: Batch, network: Any) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array).to(network.device) for name, array in batch.items()}


def log_probabilities(network: Any, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
    """(scored, vocabulary). A packed row gets logits at the scored positions alone."""
    if "ends" in batch:
        mask = _additive(_ancestors(batch["ends"]), network)
        arguments = {"position_ids": batch["position_ids"], "attention_mask": mask}
        with attention.sparse(network):
            found = network(batch["input_ids"], **arguments, logits_to_keep=batch["places"], use_cache=False)
        logits: torch.Tensor = found.logits[0]
    else:
        logits = network(batch["input_ids"], use_cache=False).logits.flatten(0, 1)[batch["places"]]
    return logits.float().log_softmax(-1)


def loss(network: Any, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
    return divergences(network, batch).mean()


def divergences(network: Any, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
    """Each scored token's divergence from its target, which for a hard target is the usual cross-entropy.

    The tokens that a soft target leaves out count as one, so that the teacher itself has a loss of zero.
    """
    wanted, found = batch["probabilities"], log_probabilities(network, batch).gather(1, batch["targets"])
    wanted_rest = (1 - wanted.sum(1)).clamp(min=0)
    found_rest = (1 - (found.exp() * (wanted > 0)).sum(1)).clamp(min=1e-6).log()
    listed = (torch.xlogy(wanted, wanted) - wanted * found).sum(1)
    return listed + torch.xlogy(wanted_rest, wanted_rest) - wanted_rest * found_rest


@torch.no_grad()
def softened(network: Any, targets: Sequence[Target], k: int, *, packed: bool = True) -> list[Target]:
    """With the network's own `k` likeliest tokens as the targets."""
    found = log_probabilities(network, on_device(batch_of(targets, packed=packed), network))
    values, tokens = found.topk(min(k, found.shape[1]))
    cuts = np.cumsum([one.scored for one in targets])[:-1]
    pairs = zip(np.split(tokens.cpu().numpy(), cuts), np.split(values.exp().cpu().numpy(), cuts), strict=True)
    return [Target(one.tokens, one.first, soft) for one, soft in zip(targets, pairs, strict=True)]


@torch.no_grad()
def packs(network: Any, longest: int, row: int) -> bool:
    """Whether sequences of up to `longest` tokens can be packed into a row of up to `row` tokens.

    They cannot where attention has a shorter window, or where the network ignores the mask or the positions,
    as recurrent layers and ALiBi do. A trial tells, with the network in evaluation mode.
    """
    config = network.config.get_text_config()
    windows = [getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size")]
    if any(window and window < longest for window in windows) or getattr(config, "window_size", row) < row:
        return False
    trial = [Target((1, 2, 3, 4, 5, 6, 7)), Target((1, 2, 8, 9, 3)), Target((9, 5, 4, 1))]
    padded = log_probabilities(network, on_device(batch_of(trial, packed=False), network))
    try:
        packed = log_probabilities(network, on_device(batch_of(trial), network))
    except (RuntimeError, TypeError, ValueError, IndexError):  # how an architecture refuses the mask
        return False
    # In a trained model, rounding alone moves a single unlikely token by far more than the mean.
    tolerance = max(_SAME, 8 * torch.finfo(network.dtype).eps) * padded.std()
    return packed.shape == padded.shape and bool((packed - padded).abs().mean() < tolerance)


@torch.no_grad()
def continuations(
    network: Any, prompts: Sequence[Tokens], is_over: Callable[[int, Tokens], bool]
) -> list[Tokens]:
    """Greedy, in one packed row. A prompt leaves the row once `is_over` for its index and its new tokens."""
    row, paths = tree(prompts)
    batch, last = on_device(row, network), torch.tensor([path[-1] for path in paths], device=network.device)
    sees = _ancestors(batch["ends"])
    with attention.sparse(network):
        found = network(
            batch["input_ids"],
            position_ids=batch["position_ids"],
            attention_mask=_additive(sees, network),
            logits_to_keep=last,
            past_key_values=DynamicCache(),  # a model's own would drop what lies beyond its window in the row
            use_cache=True,
        )
    said: list[Tokens] = [() for _ in prompts]
    going, sees = list(range(len(prompts))), sees[last]
    while True:
        for index, token in zip(going, found.logits[0].argmax(-1).tolist(), strict=True):
            said[index] += (token,)
        kept = [at for at, index in enumerate(going) if not is_over(index, said[index])]
        if not kept:
            return said
        going = [going[at] for at in kept]
        sees = torch.cat([sees[kept], torch.eye(len(going), dtype=torch.bool, device=sees.device)], dim=1)
        found = network(
            last.new_tensor([[said[index][-1] for index in going]]),
            position_ids=last.new_tensor([[len(prompts[index]) + len(said[index]) - 1 for index in going]]),
            attention_mask=_additive(sees, network),
            past_key_values=found.past_key_values,
            use_cache=True,
        )


def _ancestors(ends: torch.Tensor) -> torch.Tensor:
    """(token, earlier token): whether the first sees the second."""
    at = torch.arange(len(ends), device=ends.device)
    return (at[None, :] <= at[:, None]) & (at[:, None] < ends[None, :])


def _additive(sees: torch.Tensor, network: Any) -> torch.Tensor:
    """transformers adds a four-dimensional mask to the scores as it is, so a boolean one would be wrong."""
    mask = torch.zeros(sees.shape, dtype=network.dtype, device=sees.device)
    return mask.masked_fill(~sees, torch.finfo(network.dtype).min)[None, None]

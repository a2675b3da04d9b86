"""The usual ways to patch, written as a careful user of each library would write them."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer


class Lens:
    """TransformerLens. Rows are padded on the left, and only the scored positions are unembedded."""

    def __init__(self, folder: str, device: str) -> None:
        from transformer_lens.model_bridge import TransformerBridge

        self.tokenizer, self.device = AutoTokenizer.from_pretrained(folder), device
        self.bridge = TransformerBridge.boot_transformers(folder, device=device, dtype=torch.float32).eval()
        self.points = ["blocks.0.hook_in", *(f"blocks.{k}.hook_out" for k in range(self.bridge.cfg.n_layers))]

    def ids(self, text: str) -> list[int]:
        return list(self.tokenizer(text)["input_ids"])

    def _run(self, rows: Sequence[list[int]], hooks: list[Any], keep: int) -> Any:
        width = max(map(len, rows))
        tokens = torch.tensor([[0] * (width - len(row)) + row for row in rows], device=self.device)
        mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows], device=self.device)
        options = {"attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(min=0)}
        return self.bridge.run_with_hooks(tokens, fwd_hooks=hooks, logits_to_keep=keep, **options)

    @torch.no_grad()
    def states(self, prompts: Sequence[str]) -> list[Tensor]:
        """By layer, at the last token."""
        found: list[Tensor] = []
        hooks = [(name, lambda value, hook: found.append(value[:, -1].clone())) for name in self.points]
        self._run([self.ids(prompt) for prompt in prompts], hooks, 1)
        return found

    @torch.no_grad()
    def sweep(self, prompts: Sequence[str], answers: Sequence[str], sources: Sequence[str]) -> list[float]:
        """The accuracy by layer, from one teacher-forced pass for each."""
        wanted = [self.ids(f" {answer}") for answer in answers]
        rows = [self.ids(prompt) + own[:-1] for prompt, own in zip(prompts, wanted, strict=True)]
        places, found = [-len(own) for own in wanted], []
        for name, state in zip(self.points, self.states(sources), strict=True):
            said = self._run(rows, [(name, partial(_put, state, places))], -min(places)).argmax(-1).tolist()
            found.append(
                sum(row[-len(own) :] == own for row, own in zip(said, wanted, strict=True)) / len(rows)
            )
        return found

    @torch.no_grad()
    def generate(self, prompts: Sequence[str], state: Tensor, layer: int, count: int) -> list[str]:
        """Without a cache, so the whole text is run again for each token."""
        rows = [self.ids(prompt) for prompt in prompts]
        for step in range(count):
            hook = self.points[layer], partial(_put, state, [-1 - step] * len(rows))
            chosen = self._run(rows, [hook], 1)[:, -1].argmax(-1).tolist()
            rows = [[*row, token] for row, token in zip(rows, chosen, strict=True)]
        return [self.tokenizer.decode(row[-count:]) for row in rows]

    @torch.no_grad()
    def heat_map(self, clean: str, corrupt: str, answer: int, foil: int, layers: Sequence[int]) -> Tensor:
        """[layer, token] of logit differences, by `transformer_lens.patching`, which has no last layer."""
        from transformer_lens import patching

        source, target = (torch.tensor([self.ids(text)], device=self.device) for text in (clean, corrupt))
        _, cache = self.bridge.run_with_cache(source)
        cells = pd.DataFrame(product(layers, range(target.shape[1])), columns=["layer", "pos"])
        found: Tensor = patching.get_act_patch_resid_pre(
            self.bridge,
            target,
            cache,
            lambda logits: logits[0, -1, answer] - logits[0, -1, foil],
            index_axis_names=None,
            index_df=cells,
        )
        return found.view(len(layers), -1).cpu()

    def head_estimates(self, clean: str, corrupt: str, answer: int, foil: int) -> Tensor:
        """[block, head] in logits, by its attribution patching, which runs one pair at a time."""
        from transformer_lens.tools.analysis.attribution_patching import attribution_patch

        source, target = (torch.tensor([self.ids(text)], device=self.device) for text in (clean, corrupt))
        result = attribution_patch(
            self.bridge, source, target, lambda out: out[0, -1, answer] - out[0, -1, foil]
        )
        found = [[0.0] * self.bridge.cfg.n_heads for _ in range(self.bridge.cfg.n_layers)]
        for node, score in result.node_scores.items():
            if node.head is not None:
                found[node.layer][node.head] += score
        return torch.tensor(found)

    @torch.no_grad()
    def logits(
        self, prompts: Sequence[str], hidden: Sequence[Sequence[int]] = (), blocks: Sequence[int] = ()
    ) -> Tensor:
        """At the last token. In the `blocks`, that cannot attend to its prompt's `hidden` tokens."""
        rows = [self.ids(prompt) for prompt in prompts]
        places = [(row, key - len(rows[row])) for row, keys in enumerate(hidden) for key in keys]
        hooks = [(f"blocks.{block}.attn.hook_attn_scores", partial(_hide, places)) for block in blocks]
        found: Tensor = self._run(rows, hooks, 1)[:, -1]
        return found.cpu()


def _hide(places: list[tuple[int, int]], scores: Tensor, hook: Any) -> Tensor:
    scores[[row for row, _ in places], :, -1, [key for _, key in places]] = -torch.inf
    return scores


def _put(state: Tensor, places: list[int], value: Tensor, hook: Any) -> Tensor:
    value[list(range(len(places))), places] = state
    return value


class Trace:
    """nnsight, with all the cells of a map as the rows of one batch."""

    def __init__(self, folder: str, device: str) -> None:
        from nnsight import NNsight

        network = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).to(device).eval()
        self.model, self.device, self.layers = NNsight(network), device, network.config.num_hidden_layers

    @torch.no_grad()
    def heat_map(self, clean: list[int], corrupt: list[int], answer: int, foil: int) -> Tensor:
        """As `Lens.heat_map`. Row 0 is the clean prompt."""
        layers, length = self.layers, len(clean)
        tokens, places = torch.tensor([clean] + [corrupt] * layers * length), torch.arange(length)
        with self.model.trace(tokens.to(self.device), logits_to_keep=1, use_cache=False):
            for layer in range(layers):
                stream = self.model.gpt_neox.layers[layer].input
                stream[1 + layer * length + places, places] = stream[0].clone()
            logits = self.model.output.logits[1:, -1].save()
        found: Tensor = (logits[:, answer] - logits[:, foil]).view(layers, length).cpu()
        return found

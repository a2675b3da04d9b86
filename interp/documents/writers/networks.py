"""The small writers' two networks: one completes questions, and one finds answers in a passage."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import torch

from interp.base.errors import InputError, gist
from interp.documents.writers.journal import Journal
from interp.engine import devices, weights
from interp.store.checkpoints import find

READER = "deepset/tinyroberta-squad2"
_MOST_TOKENS = 44  # of a question
_PULL = 3.0  # added to the logit of a word that is to be kept
_MOST_INPUT, _LONGEST_ANSWER = 384, 20  # tokens
Given = TypeVar("Given")
Made = TypeVar("Made")


class Request(NamedTuple):
    """The reply to `prompt` begins with `start`, and does without the `banned` words.

    It is drawn to use each word of `kept` once, and not to end before it has.
    """

    prompt: str
    start: str = ""
    banned: tuple[str, ...] = ()
    kept: str = ""


class _Network(Generic[Given, Made]):
    """Loaded when it is first needed, so that a run that only reads kept results needs no weights."""

    kind: str  # a class of transformers

    def __init__(self, name: str, device: str) -> None:
        self.name, self.device = name, device

    def __call__(self, given: Sequence[Given]) -> list[Made]:
        network, tokenizer = self.loaded
        with devices.computing(torch.device(self.device)), torch.inference_mode():
            return self._run(network, tokenizer, given)

    def _run(self, network: Any, tokenizer: Any, given: Sequence[Given], /) -> list[Made]:
        raise NotImplementedError

    @cached_property
    def loaded(self) -> tuple[Any, Any]:
        import transformers

        checkpoint = find(self.name)
        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()
        dtype = torch.bfloat16 if devices.multiplies_bfloat16(torch.device(self.device)) else torch.float32
        try:
            with weights.BUILDING:
                network = getattr(transformers, self.kind).from_pretrained(
                    checkpoint.path, dtype=dtype, use_safetensors=True, trust_remote_code=False
                )
        except Exception as error:  # a damaged file raises whatever its parser does
            raise InputError(f"{self.name} does not load as a writer: {gist(error)}") from error
        with devices.computing(torch.device(self.device)):
            return network.to(self.device).eval(), weights.read_tokenizer(checkpoint)


class Completer(_Network[Request, str]):
    """An encoder-decoder such as Flan-T5, decoded greedily. A prompt is encoded once for all its requests."""

    kind = "AutoModelForSeq2SeqLM"

    def _run(self, network: Any, tokenizer: Any, requests: Sequence[Request]) -> list[str]:
        """A reply is empty if it does not end in time, or if it makes up a word."""
        prompts = list(dict.fromkeys(one.prompt for one in requests))
        given = tokenizer(prompts, return_tensors="pt", padding=True, truncation=True, max_length=_MOST_INPUT)
        own = [prompts.index(one.prompt) for one in requests]
        states = network.get_encoder()(**given.to(self.device)).last_hidden_state[own]
        mask = given["attention_mask"][own]
        starts = [tokenizer.encode(one.start, add_special_tokens=False) for one in requests]
        unused = [tokenizer.encode(one.kept, add_special_tokens=False) for one in requests]
        bias = torch.zeros(len(requests), network.config.vocab_size, device=self.device)  # [request, token]
        for row, one in enumerate(requests):
            bias[row, unused[row]] = _PULL
            bias[
                row, [tokenizer.unk_token_id, tokenizer.pad_token_id, *self._first_tokens(one.banned)]
            ] = -torch.inf
        closing = [tokenizer.eos_token_id, *tokenizer.convert_tokens_to_ids(["?", "."])]
        bias[:, closing] = 0
        made: list[list[int]] = [[] for _ in requests]
        rows, ended, cache = list(range(len(requests))), set[int](), None
        last = torch.full((len(rows),), network.config.decoder_start_token_id, device=self.device)
        for step in range(_MOST_TOKENS):
            output = network(
                encoder_outputs=(states,),
                attention_mask=mask,
                decoder_input_ids=last[:, None],
                past_key_values=cache,
                use_cache=True,
            )
            logits, cache = output.logits[:, -1] + bias[rows], output.past_key_values
            for index, row in enumerate(rows):
                logits[index, closing[1:]] -= min(max(len(unused[row]) - 1, 0), _PULL)
                if step < len(starts[row]):
                    logits[index, starts[row][step]] = torch.inf
            last = logits.argmax(-1)
            for row, token in zip(rows, last.tolist(), strict=True):
                if token == tokenizer.eos_token_id:
                    ended.add(row)
                made[row] += [token] * (row not in ended)
                if token in unused[row]:
                    unused[row].remove(token)
                    bias[row, token] *= token in unused[row] or bool(bias[row, token].isinf())
            going = [index for index, row in enumerate(rows) if row not in ended]
            if not going:
                break
            if len(going) <= 0.75 * len(rows):  # copying the cache pays only for a good many rows
                cache.batch_select_indices(kept := torch.tensor(going, device=self.device))
                rows, last, states, mask = (
                    [rows[index] for index in going],
                    last[kept],
                    states[kept],
                    mask[kept],
                )
        texts = tokenizer.batch_decode(made, skip_special_tokens=True)
        whole = [
            row in ended and not self._coins_a_word(text, requests[row].prompt)
            for row, text in enumerate(texts)
        ]
        return [text.strip() * is_whole for text, is_whole in zip(texts, whole, strict=True)]

    def _coins_a_word(self, text: str, prompt: str) -> bool:
        """A word that is neither in the prompt nor one token with an ending, such as "helmman"."""
        new = [word for word in re.findall(r"\b[a-z]{6,}\b", text) if word[:-2] not in prompt.lower()]
        pieces = [self.loaded[1].tokenize(word) for word in new]
        return any(len(own) > 1 and "".join(own[1:]) not in ("s", "d", "ed", "er", "ing") for own in pieces)

    def _first_tokens(self, words: Sequence[str]) -> list[int]:
        """A word's first few letters start too many other words to be banned."""
        tokenizer = self.loaded[1]
        spelled = [tokenizer.encode(word, add_special_tokens=False) for word in words]
        return [own[0] for own in spelled if len(own) == 1 or (own and len(tokenizer.decode(own[0])) > 3)]


class Extractor(_Network[tuple[str, str], tuple[str, float]]):
    """A model for extractive question answering, which points at its first token if there is no answer."""

    kind = "AutoModelForQuestionAnswering"

    def _run(self, network: Any, tokenizer: Any, asked: Sequence[tuple[str, str]]) -> list[tuple[str, float]]:
        """For each question and passage, the likeliest span of the passage and its probability."""
        given = tokenizer(
            *map(list, zip(*asked, strict=True)),
            return_tensors="pt",
            padding=True,
            truncation=True,
            max_length=_MOST_INPUT,
            return_offsets_mapping=True,
        )
        offsets, output = given.pop("offset_mapping").tolist(), network(**given.to(self.device))
        found = []
        for row, (_, passage) in enumerate(asked):
            allowed = torch.tensor(
                [part == 1 or not index for index, part in enumerate(given.sequence_ids(row))]
            )
            start, end = (
                logits[row].float().cpu().masked_fill(~allowed, -torch.inf).softmax(0)
                for logits in (output.start_logits, output.end_logits)
            )
            spans = torch.outer(start, end).triu().tril(_LONGEST_ANSWER)  # [first token, last token]
            spans[0] = 0
            first, last = divmod(int(spans.argmax()), len(spans))
            found.append(
                (
                    passage[offsets[row][first][0] : offsets[row][last][1]].strip(),
                    round(float(spans.max()), 3),
                )
            )
        return found


class Reader:
    """A small writer's `read`."""

    def __init__(self, device: str) -> None:
        self._extractor, self._journal = Extractor(READER, device), Journal(READER)

    def __call__(self, asked: Sequence[tuple[str, str]]) -> list[tuple[str, float]]:
        direct = [(_direct(question), passage) for question, passage in asked]
        found = self._journal.run(self._extractor, direct, 16, lambda one: len("".join(one)))
        return [(text, sure) for text, sure in found]


def _direct(question: str) -> str:
    """The reader has never seen a question inside another."""
    inner = re.sub(r"^(?:Do you know|Can you tell me) ", "", question)
    return f"What is {inner}" if inner.startswith("the ") else inner[:1].upper() + inner[1:]

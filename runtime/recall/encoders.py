"""A model that embeds texts, and one that scores a passage for a query. Both block.

Each text goes through the network alone. On a CPU that costs no more than a padded batch, and a
vector then does not depend on what else was embedded with it.
"""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
import tokenizers

from perdure.recall import files
from perdure.recall.bert import Array, Bert

_TOKENS_MAX = 256
# One core is left to the actors.
_THREADS = max(1, min(4, (os.cpu_count() or 1) - 1))
# The vocabulary of BERT's English models. Those for many languages are far larger.
_ENGLISH_TOKENS = 30_522

# From the ids of tokens and of their segments to a state for each token, or to logits.
Network = Callable[[Array, Array], Array]


def _tokenizer_of(found: files.Files) -> Any:
    tokenizer = tokenizers.Tokenizer.from_file(str(found.folder / files.TOKENIZER))
    if hasattr(tokenizer, "compile"):  # From its release 1.0 on.
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(_TOKENS_MAX)
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.enable_truncation(_TOKENS_MAX)
    return tokenizer


def _network_of(found: files.Files) -> Network:
    if found.weights.suffix != ".onnx":
        return Bert(found.weights, found.json(files.CONFIG))
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = _THREADS, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(found.weights, options, ["CPUExecutionProvider"])
    wanted, output = [each.name for each in session.get_inputs()], session.get_outputs()[0].name

    def run(ids: Array, segments: Array) -> Array:
        given = {"input_ids": ids, "token_type_ids": segments, "attention_mask": np.ones_like(ids)}
        [batch] = session.run([output], {name: given[name][None] for name in wanted})
        return np.asarray(batch[0])

    return run


class _Model:
    def __init__(self, name: str) -> None:
        self._files = files.Files(name)
        self._tokenizer = _tokenizer_of(self._files)
        self._network = _network_of(self._files)

    def _run(self, inputs: list[str] | list[tuple[str, str]]) -> list[Array]:
        return [
            self._network(np.array(each.ids, np.int64), np.array(each.type_ids, np.int64))
            for each in self._tokenizer.encode_batch(inputs)
        ]


class Encoder(_Model):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        prompts = self._files.json(files.PROMPTS).get("prompts") or {}
        # E5 was trained with these, and its files do not say so.
        if not prompts and "e5" in os.path.basename(name.rstrip("/")).lower().split("-"):
            prompts = {"query": "query: ", "document": "passage: "}
        self.query_prefix: str = prompts.get("query", "")
        self.passage_prefix: str = prompts.get("document", prompts.get("passage", ""))
        self.is_latin_only: bool = self._tokenizer.get_vocab_size() == _ENGLISH_TOKENS
        self._takes_first = bool(self._files.json(files.POOLING).get("pooling_mode_cls_token"))

    def embed(self, texts: list[str]) -> Array:
        return np.stack([self._pooled(states) for states in self._run(texts)])

    def _pooled(self, states: Array) -> Any:
        if states.ndim == 1:
            return states
        return states[0] if self._takes_first else states.mean(axis=0)


class Reranker(_Model):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        if self._run([("a", "b")])[0].shape != (1,):
            raise ValueError("it gives no score for a pair of texts, so it is no cross-encoder")

    def score(self, query: str, passages: list[str]) -> list[float]:
        return [float(logits[0]) for logits in self._run([(query, each) for each in passages])]


# All runtimes of a process share a model.
load_encoder, load_reranker = cache(Encoder), cache(Reranker)

"""BERT in numpy, for the many small models that are published without an ONNX file."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

Array = np.typing.NDArray[Any]


class Bert:
    """Gives a state for each token, or the logits if the weights have a classifier."""

    def __init__(self, weights: Path, config: dict[str, Any]) -> None:
        if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
            raise ValueError("of models without onnx/model.onnx, only BERT's can be run")
        self._heads: int = config["num_attention_heads"]
        self._layers: int = config["num_hidden_layers"]
        self._epsilon: float = config["layer_norm_eps"]
        self._tensors = {
            name.removeprefix("bert."): _laid_out(name, tensor)
            for name, tensor in load_file(weights).items()
        }

    def __call__(self, ids: Array, segments: Array) -> Array:
        tensors, is_classifier = self._tensors, "classifier.weight" in self._tensors
        states = tensors["embeddings.word_embeddings.weight"][ids]
        states += tensors["embeddings.position_embeddings.weight"][: len(ids)]
        states += tensors["embeddings.token_type_embeddings.weight"][segments]
        states = self._normalized("embeddings.LayerNorm", states)
        for number in range(self._layers):
            # A classifier reads only the first token of the last layer.
            wanted = states[:1] if is_classifier and number == self._layers - 1 else states
            states = self._layer(f"encoder.layer.{number}.", wanted, states)
        if is_classifier:
            return self._dense("classifier", np.tanh(self._dense("pooler.dense", states[0])))
        return states

    def _layer(self, name: str, wanted: Array, states: Array) -> Array:
        attended = self._attention(name + "attention.self.", wanted, states)
        wanted = wanted + self._dense(name + "attention.output.dense", attended)
        wanted = self._normalized(name + "attention.output.LayerNorm", wanted)
        inner = _gelu(self._dense(name + "intermediate.dense", wanted))
        wanted += self._dense(name + "output.dense", inner)
        return self._normalized(name + "output.LayerNorm", wanted)

    def _attention(self, name: str, wanted: Array, states: Array) -> Array:
        query, key, value = (
            self._dense(name + part, rows).reshape(len(rows), self._heads, -1).swapaxes(0, 1)
            for part, rows in (("query", wanted), ("key", states), ("value", states))
        )
        scores = query @ key.swapaxes(1, 2) / math.sqrt(query.shape[-1])
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        attended: Array = weights @ value / weights.sum(axis=-1, keepdims=True)
        return attended.swapaxes(0, 1).reshape(wanted.shape)

    def _dense(self, name: str, rows: Array) -> Array:
        product: Array = rows @ self._tensors[name + ".weight"]
        product += self._tensors[name + ".bias"]
        return product

    def _normalized(self, name: str, rows: Array) -> Array:
        rows -= rows.mean(axis=-1, keepdims=True)
        rows /= np.sqrt((rows * rows).mean(axis=-1, keepdims=True) + self._epsilon)
        scaled: Array = rows * self._tensors[name + ".weight"] + self._tensors[name + ".bias"]
        return scaled


def _laid_out(name: str, tensor: Array) -> Array:
    is_dense = tensor.ndim == 2 and "embeddings." not in name
    return np.ascontiguousarray(tensor.T if is_dense else tensor, np.float32)


def _gelu(rows: Array) -> Array:
    """By way of tanh, since numpy has no erf. That is within 0.001."""
    result: Array = 0.5 * rows * (1 + np.tanh(rows * (0.7978846 + 0.0356774 * rows * rows)))
    return result

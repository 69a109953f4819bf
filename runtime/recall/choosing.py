"""From the settings to a model, which is loaded at the first search."""

import math
import sys
from functools import partial
from importlib.util import find_spec
from typing import Any

import trio

from perdure.actors.indexes.meaning import Meaning, Model, ModelFailed
from perdure.persist.errors import Invalid
from perdure.recall.functions import Function, Loop, off_the_loop
from perdure.settings import Settings
from perdure.user_code import import_source

MODEL = "Xenova/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

_OFF = "off"
_EXTRA = ("huggingface_hub", "numpy", "onnxruntime", "safetensors", "tokenizers")
_NO_EXTRA = "the recall extra is not installed: pip install 'perdure[recall]'"
_DOWNLOAD_AGAIN_AFTER_S = 300
# Unrelated sentences stay below this with the usual small models. Of a function nothing is known.
_SIMILARITY_MIN, _FUNCTION_SIMILARITY_MIN = 0.15, 0.05


def meaning_for(settings: Settings, loop: Loop) -> Meaning:
    return _Choice(settings, loop).meaning


def _has_extra() -> bool:
    return all(sys.modules.get(name) or _is_installed(name) for name in _EXTRA)


def _is_installed(name: str) -> bool:
    try:
        return find_spec(name) is not None
    except (ImportError, ValueError):
        return False


def _reason(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


class _Choice:
    def __init__(self, settings: Settings, loop: Loop) -> None:
        self._embed, self._loop = settings.embed, loop
        self._model = settings.recall_model or MODEL
        # It knows English only, as the default model does. Another model may be for another tongue.
        is_default = self._embed is None and self._model == MODEL
        self._reranker = settings.rerank_model or (RERANKER if is_default else _OFF)
        # Each call takes several cores.
        self._limiter = trio.CapacityLimiter(1)
        if self._embed is not None:
            self.meaning = Meaning(self._summary("the embed function"), self._load_function)
        elif self._model.lower() == _OFF:
            self.meaning = Meaning("words only, since recall_model is off")
        elif _has_extra():
            summary = self._summary(self._model)
            self.meaning = Meaning(summary, self._load_model, _DOWNLOAD_AGAIN_AFTER_S)
        else:
            self.meaning = Meaning(f"words only, since {_NO_EXTRA}")
            self.meaning.problem = _NO_EXTRA if settings.recall_model else None

    def _summary(self, model: str) -> str:
        reranked = f", reranked by {self._reranker}" * (self._reranker.lower() != _OFF)
        return f"words and meaning, by {model}{reranked}"

    async def _load(self, role: str, name: str) -> Any:
        def load() -> Any:
            # Imported here, since it needs the extra and takes its time.
            from perdure.recall import encoders

            return getattr(encoders, role)(name)

        try:
            return await off_the_loop(load, self._limiter)
        except Exception as error:
            raise ModelFailed(f"{name} cannot be loaded: {_reason(error)}") from error

    async def _load_model(self) -> Model:
        encoder = await self._load("load_encoder", self._model)

        async def embed(texts: list[str]) -> Any:
            return await off_the_loop(partial(encoder.embed, texts), self._limiter)

        return Model(
            name=self._model,
            embed=embed,
            query_prefix=encoder.query_prefix,
            passage_prefix=encoder.passage_prefix,
            similarity_min=_SIMILARITY_MIN,
            is_latin_only=encoder.is_latin_only,
            rerank=await self._load_reranker(),
        )

    async def _load_function(self) -> Model:
        function: Any = self._embed
        loop = self._loop
        if isinstance(function, str):
            # Its module was not written for any loop of ours.
            function, loop = await off_the_loop(partial(_find, function), self._limiter), None
        return Model(
            name="the embed function " + getattr(function, "__qualname__", type(function).__name__),
            embed=Function(function, loop),
            similarity_min=_FUNCTION_SIMILARITY_MIN,
            rerank=await self._load_reranker(),
        )

    async def _load_reranker(self) -> Any:
        if self._reranker.lower() == _OFF:
            return None
        reranker: Any = None
        retry_at = -math.inf

        async def load() -> None:
            nonlocal reranker, retry_at
            if reranker is None and trio.current_time() >= retry_at:
                retry_at = trio.current_time() + _DOWNLOAD_AGAIN_AFTER_S
                try:
                    reranker = await self._load("load_reranker", self._reranker)
                except ModelFailed as error:
                    self.meaning.do_without_reranker(str(error))

        async def rerank(query: str, passages: list[str]) -> Any:
            await load()
            if reranker is None:
                return ()
            return await off_the_loop(partial(reranker.score, query, passages), self._limiter)

        await load()
        return rerank


def _find(spec: str) -> Any:
    source, _, name = spec.rpartition(":")
    try:
        return getattr(import_source(source, "embed"), name)
    except (AttributeError, Invalid) as error:
        raise ModelFailed(str(error)) from error

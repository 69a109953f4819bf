"""The `recall` extra, on the real models. The first run downloads them."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import perdure
from perdure.recall import choosing, encoders, files
from tests.actors.search.support import Embed, places
from tests.support import cli_json

NOTES = {
    "a": "We adopted a greyhound from the shelter",
    "b": "The invoice is due on Friday",
    "c": "Tree nuts make my throat close up",
    "d": "ORD-4471 was shipped",
    "e": "我去年养了一只猫",
}


@pytest.fixture(autouse=True)
def with_a_model(isolated, monkeypatch):
    monkeypatch.delenv("PERDURE_RECALL_MODEL")


async def filled(rt):
    agent = await rt.spawn("ada")
    for key, note in NOTES.items():
        await agent.remember(key, note)
    return agent


@pytest.mark.slow
async def test_the_default_models_find_by_meaning_and_keep_what_words_find():
    async with perdure.open_runtime("memory:") as rt:
        agent = await filled(rt)
        for query, key in {
            "What kind of dog do I have?": "a",
            "bill payment deadline": "b",
            "food allergy": "c",
            "ord-4471": "d",
        }.items():
            assert (await places(agent, query))[0] == key, query
        assert await places(agent, "猫") == ["e"]
        status = await rt.status()
        assert status.warnings == [] and choosing.RERANKER in status.search


@pytest.mark.slow
def test_bert_in_numpy_gives_the_vectors_of_onnx(tmp_path):
    names = choosing.MODEL, "sentence-transformers/all-MiniLM-L6-v2"
    (folder := tmp_path / "model").mkdir()
    for name in (files.CONFIG, files.TOKENIZER, "model.safetensors"):
        (folder / name).symlink_to(files.hf_hub_download(names[1], name))
    texts = [*NOTES.values(), "word " * 900]
    ours, theirs = (encoders.load_encoder(each).embed(texts) for each in (str(folder), names[0]))
    assert np.allclose(ours, theirs, atol=0.01)


async def test_words_work_with_a_model_that_cannot_be_had_and_status_says_why(tmp_path):
    (tmp_path / "empty").mkdir()
    for model, reason in (("./absent", "no folder"), ("empty", "has none of")):
        async with perdure.open_runtime("memory:", recall_model=model) as rt:
            assert await places(await filled(rt), "invoices") == ["b"]
            status = await rt.status()
            assert reason in status.search and reason in status.warnings[0]


async def test_a_reranker_that_could_not_be_had_is_tried_again(monkeypatch):
    monkeypatch.setattr(choosing, "_DOWNLOAD_AGAIN_AFTER_S", 0)
    async with perdure.open_runtime("memory:", embed=Embed(), rerank_model="./absent") as rt:
        agent = await filled(rt)
        assert await places(agent, "the invoice") == ["b", "a"]
        assert "does not rerank" in (await rt.status()).warnings[0]
        reranker = SimpleNamespace(score=lambda query, passages: [0.0] * len(passages))
        monkeypatch.setattr(encoders, "load_reranker", lambda name: reranker)
        await agent.search("the invoice")
        assert (await rt.status()).warnings == []


def test_words_work_without_the_network(tmp_path):
    with perdure.sync.open_runtime("state.json") as rt:
        rt.spawn("ada").remember("k", "kiln")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    [match] = cli_json("agent", "search", "ada", "kiln", "--store", "state.json", env=offline)
    assert match["key"] == "k"


async def test_status_names_the_extra_that_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    async with perdure.open_runtime("memory:") as rt:
        assert await places(await filled(rt), "invoices") == ["b"]
        status = await rt.status()
        assert "perdure[recall]" in status.search and status.warnings == []

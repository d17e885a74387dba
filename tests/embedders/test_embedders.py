import subprocess
import sys

import numpy as np
import pytest

from flymem import Memory, load_embedder
from flymem.embedders import DEFAULT_MODEL, INT8_MODEL, CachedEmbedder, load_reranker
from flymem.errors import InputError, ModelError

TEXTS = [
    "I adopted a puppy",
    "",
    "The tax return is due in April.",
    "我下周去北京出差",
    "word " * 200 + "end",
    "x " * 900,
]


@pytest.fixture(scope="module")
def reference():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(DEFAULT_MODEL)


def test_the_default_model_gives_sentence_transformers_vectors(minilm, reference):
    vectors = minilm(TEXTS)
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, reference.encode(TEXTS), atol=1e-5)
    assert minilm([]).shape == (0, 384)


@pytest.mark.parametrize("name", [DEFAULT_MODEL, INT8_MODEL])
def test_a_vector_does_not_depend_on_its_batch(name, minilm):
    embed, texts = load_embedder(name), [*TEXTS, "I adopted a kitten", "I wrecked a car"]
    np.testing.assert_allclose(embed(texts), np.vstack([embed([text]) for text in texts]), atol=1e-6)
    assert (embed(texts) * minilm(texts)).sum(axis=1).min() > 0.9


def test_a_folder_is_loaded_with_its_prompts(reference, minilm, tmp_path):
    reference.prompts = {"query": "ask: ", "document": "", "passage": "note: "}
    reference.save(str(tmp_path))
    embed = load_embedder(tmp_path)
    np.testing.assert_allclose(embed(["tea"]), minilm(["note: tea"]), atol=1e-5)
    np.testing.assert_allclose(embed.queries(["tea"]), minilm(["ask: tea"]), atol=1e-5)


def test_a_loaded_sentence_transformer_is_an_embedder_and_a_store_follows_its_folder(reference, tmp_path):
    reference.save(str(tmp_path / "here"))
    with Memory(tmp_path / "agent.db", embedder=tmp_path / "here") as memory:
        memory.remember("I like tea")
    for embedder in (reference, (tmp_path / "here").rename(tmp_path / "there")):
        with Memory(tmp_path / "agent.db", embedder=embedder) as memory:
            assert memory.recall("drinks")[0].text == "I like tea"


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(ModelError, match=tmp_path.name):
        load_embedder(tmp_path)(["text"])


def test_a_function_is_scaled_to_unit_length():
    np.testing.assert_allclose(load_embedder(lambda texts: [[3, 4]] * len(texts))(["a"]), [[0.6, 0.8]])


@pytest.mark.parametrize(
    ("output", "cause"),
    [([[1, np.nan]], "NaN"), ([[0, 0]], "zeros"), ([1, 2], "shape"), ([[1], [2]], "2 vectors for 1")],
)
def test_a_function_with_bad_output_is_refused(output, cause):
    with pytest.raises(ModelError, match=cause):
        load_embedder(lambda texts: output)(["a"])


@pytest.mark.parametrize("texts", ["bare", [None], ["half \ud83d"]])
def test_bad_texts_are_refused(minilm, texts):
    with pytest.raises(InputError):
        minilm(texts)


def test_the_cache_embeds_each_text_once_for_each_model(tmp_path, monkeypatch):
    monkeypatch.setenv("FLYMEM_CACHE", str(tmp_path))
    asked, done = [], []

    def cached(name):
        embedder = load_embedder(lambda texts: asked.extend(texts) or [[len(t), len(name)] for t in texts])
        embedder.name = name
        return CachedEmbedder(embedder, done.append)

    first = cached("one")(["a", "bb", "a"])
    np.testing.assert_array_equal(cached("one")(["bb", "a", "ccc"])[:2], first[[1, 0]])
    assert (asked, sum(done)) == (["a", "bb", "ccc"], 6)
    cached("other")(["a"])
    cached("one").queries(["a"])
    assert asked[3:] == ["a", "a"]


def test_the_cross_encoder_prefers_the_answer():
    rerank = load_reranker("cross-encoder/ms-marco-MiniLM-L6-v2")
    scores = rerank("Where does Ada live?", ["Soup is best hot.", "Ada lives in Oslo."])
    assert scores[1] > 1 > 0 > scores[0]


def test_importing_flymem_loads_no_model_and_no_extra():
    program = "import sys; from flymem import *; load_embedder(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not {"onnxruntime", "torch", "faiss", "hnswlib", "psycopg", "matplotlib"} & set(loaded.split())


def test_a_forked_child_embeds_and_exits():
    program = """
import os, sys
from flymem import load_embedder
embed = load_embedder()
before = embed(["tea"])
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
assert abs(embed(["tea"]) - before).max() < 1e-6
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 0


def test_the_cache_is_its_owners_alone(tmp_path, monkeypatch, minilm):
    monkeypatch.setenv("FLYMEM_CACHE", str(tmp_path))
    CachedEmbedder(minilm)(["tea"])
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600]

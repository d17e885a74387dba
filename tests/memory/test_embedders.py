import numpy as np
import pytest

from flymem import Memory
from flymem.errors import MismatchError, ModelError
from tests.memory.helpers import embed_words, ids, opened, other_embedder


@pytest.fixture
def filled(memory):
    memory.remember_many({"id": word, "text": f"about {word}"} for word in ("tea", "dogs", "rain"))
    memory.scope("elsewhere").remember("about pianos", id="pianos")
    memory.remember("not indexed", index=False)
    return memory


def test_another_function_is_refused_but_rounding_is_not(filled, location):
    for embedder in (other_embedder, lambda texts: embed_words(texts, dim=32)):
        with pytest.raises(MismatchError, match="reindex"):
            opened(location, embedder=embedder)
    with opened(location, embedder=lambda texts: embed_words(texts).astype(np.float16)) as rounded:
        assert rounded.recall("tea")[0].id == "tea"


def test_another_model_or_code_is_refused_by_name(location):
    with Memory(location, code="simhash-256") as memory:
        memory.remember("hello")
    with pytest.raises(MismatchError, match=r"'flymem-MiniLM-L6-v1-int8', not 'another/model'.*reindex"):
        Memory(location, embedder="another/model")
    with pytest.raises(MismatchError, match=r"'simhash-256', not 'compact-48'"):
        Memory(location, code="compact-48")
    with pytest.raises(MismatchError, match=r"flymem-MiniLM-L6-v1-int8.*a function"):
        opened(location, embedder=lambda texts: embed_words(texts, dim=384))


def test_choices_bind_only_once_a_text_is_indexed(location):
    Memory(location, embedder="mistyped", code="flyhash-16").close()
    with opened(location) as memory:
        memory.remember("hello")
        assert (memory.stats().embedder, memory.stats().code) == (None, "flyhash-16")


def test_only_recall_and_new_text_need_the_embedder(filled, location):
    with Memory(location) as memory:
        assert memory.revise("tea", speaker="Ada") == memory.get("tea") == memory.list(speaker="Ada")[0]
        assert (memory.forget(speaker="Ada"), len(list(memory.dump()))) == (1, 4)
        for call in (memory.recall, memory.remember):
            with pytest.raises(MismatchError, match="function"):
                call("dogs")


def test_an_embedder_that_fails_changes_nothing(filled, location):
    def fragile(texts):
        if "boom" in texts:
            raise RuntimeError("quota")
        return embed_words(texts) * (np.nan if "nan" in texts else 1)

    before = list(filled.dump())
    with opened(location, embedder=fragile) as memory:
        with pytest.raises(RuntimeError, match="quota"):
            memory.remember_many([*["fine"] * 1100, "boom"])
        with pytest.raises(ModelError):
            memory.revise("tea", "nan")
    assert list(filled.dump()) == before


@pytest.mark.parametrize("code", ["compact-16", "flyhash-32", "simhash-128"])
def test_reindex_to_another_code_is_followed_by_those_already_open(filled, other, code):
    before, done = list(filled.dump()), []
    other.recall("tea")
    assert filled.reindex(code=code, progress=done.append) == sum(done) == 4
    assert (list(filled.dump()), filled.stats().code) == (before, code)
    other.remember("about bread", id="bread")
    for memory in (filled, other):
        assert [memory.recall(word)[0].id for word in ("tea", "bread")] == ["tea", "bread"]


def test_a_process_with_the_old_embedder_cannot_write_stale_codes(filled, other):
    other.recall("tea")
    filled.reindex(embedder=other_embedder)
    for call in (other.remember, other.recall, lambda text: other.revise("tea", text)):
        with pytest.raises(MismatchError):
            call("stale")
    assert len(filled) == 4
    assert filled.recall("about dogs")[0].similarity > 0.8


def test_an_interrupted_reindex_loses_nothing(filled):
    def interrupt(count):
        raise KeyboardInterrupt

    before = filled.recall("tea")
    with pytest.raises(KeyboardInterrupt):
        filled.reindex(embedder=other_embedder, progress=interrupt)
    assert filled.recall("tea") == before


def test_writes_during_a_reindex_are_reindexed_too(filled, other):
    filled.reindex(embedder=other_embedder, progress=lambda _: other.remember("about bread", id="tea"))
    [hit] = filled.recall("about bread", k=1)
    assert (hit.id, hit.similarity > 0.8) == ("tea", True)


def test_an_import_survives_a_reindex_and_a_forget_under_it(filled, other):
    def interfere(count):
        other.reindex(code="compact-16")
        other.forget("tea")

    items = [{"id": "tea", "text": "about tea"}, {"id": "bread", "text": "about bread"}]
    assert filled.ingest(iter(items), progress=interfere).added == 2
    assert ids(other.recall("about bread", k=1)) == ["bread"]
    assert filled.stats().code_bytes == 5 * 16

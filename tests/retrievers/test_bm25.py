import bm25s
import numpy as np
import pytest

from flymem import make_retriever
from flymem.kernels.bm25 import K1, B
from flymem.text.tokens import tokenize


def test_scores_are_those_of_bm25s_whatever_the_history():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in random.zipf(1.3, random.integers(0, 30)) % 900) for _ in range(5000)]
    index = make_retriever("bm25")
    index.add(np.arange(3000), texts=texts[2000:])
    index.remove(np.arange(1500, 3000))
    index.add(np.arange(2000), texts=texts[:2000])
    oracle = bm25s.BM25(k1=K1, b=B, method="lucene")
    oracle.index([tokenize(text) for text in texts[:2000]], show_progress=False)
    for query in ("w1", "w5 w17 w300", "w2 w2 w40"):
        expected = oracle.get_scores(tokenize(query))
        ids, scores = index.search(texts=[query], k=50)
        np.testing.assert_allclose(scores[0], np.sort(expected)[::-1][:50], rtol=1e-5)
        np.testing.assert_allclose(scores[0], expected[ids[0]], rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("She was RUNNING late", "runs"),
        ("We bought a kite", "buying"),
        ("Ingrid’s necklace", "ingrid"),
        ("我下周去北京出差", "北京"),
        ("我的猫很可爱", "猫"),
        ("買了iPhone手機", "iphone"),
        ("来週は東京でラーメンを食べます", "ﾗｰﾒﾝ"),
        ("서울에서 만나요", "서울"),
        ("ฉันชอบกินข้าวผัด", "ข้าวผัด"),
        ("मुझे किताबें पसंद हैं", "किताबें"),
        ("Große Straße", "STRASSE"),
        ("cafe\u0301 au lait", "Café"),
        ("ＡＢＣ ﬁle", "abc"),
        ("Я живу в МОСКВЕ", "москве"),
        ("İstanbul", "istanbul"),
        ("my locker code is 4417-kiwi", "4417"),
        ("The Who", "the who"),
        ("half a pair \ud83d here", "pair"),
    ],
)
def test_any_script_is_searchable(text, query):
    index = make_retriever("bm25")
    index.add([0, 1, 2], texts=["the other note 南方 कुत्ता", text, ""])
    assert index.search(texts=[query], k=2).ids.tolist() == [[1, -1]]


def test_texts_without_words_match_nothing():
    index = make_retriever("bm25")
    index.add([0, 1], texts=["", "..."])
    assert (index.search(texts=["", "?", "word"]).ids == -1).all()

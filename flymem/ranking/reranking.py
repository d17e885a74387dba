"""Adds a cross-encoder's opinion to the scores of the first hits."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Floats
from flymem.errors import ModelError
from flymem.ranking.scorer import Ranking
from flymem.ranking.weights import shipped_weights
from flymem.text.pieces import split_pieces
from flymem.text.tokens import tokenize

RERANK_DEPTH = 30
_PASSAGE_PIECES = 6

Reranker = Callable[[str, Sequence[str]], Floats]
Doubles = NDArray[np.float64]


def rerank(ranking: Ranking, reranker: Reranker, query: str, texts: Sequence[str]) -> Ranking:
    """`texts` are those of the hits, in order. Hits past RERANK_DEPTH stay below the others."""
    opinions = opinions_of(reranker, query, texts[: min(RERANK_DEPTH, len(ranking.keys))])
    if not len(opinions):
        return ranking
    boosts = np.zeros_like(ranking.scores)
    if np.ptp(opinions):
        parts = reranking_signals(ranking, opinions)
        total = np.sum([parts[name] * weight for name, weight in shipped_weights().reranker.items()], axis=0)
        boosts[: len(opinions)] = total - total.min()
    return ranking.boosted(boosts)


def opinions_of(reranker: Reranker, query: str, texts: Sequence[str]) -> Doubles:
    passages = [_passage(query, text) for text in texts]
    return _checked(reranker(query, passages), len(passages)) if passages else np.empty(0)


def reranking_signals(ranking: Ranking, opinions: Doubles) -> dict[str, Doubles]:
    """Rerankers give logits or probabilities, so only the order of their scores is used.

    A reranker reads a turn alone, so its opinion of the neighbours counts too.
    """
    pool, places = ranking.matches.pool, ranking.places[: len(opinions)]
    ahead = (np.sign(opinions - opinions[:, None]).sum(axis=1) + len(opinions) - 1) / 2
    merit = np.zeros(len(pool))
    merit[places] = np.log((len(opinions) + 2) / (ahead + 3))
    before, after = pool["before"][places], pool["after"][places]
    window = [pool["before"][before], before, places, after, pool["after"][after]]
    return {
        "opinion": merit[places],
        "window_opinion": merit[np.array(window)].max(axis=0),
    }


def _passage(query: str, text: str) -> str:
    """A cross-encoder reads only a text's start, so a long one is cut to its ends and its best matches."""
    pieces = split_pieces(text)
    if len(pieces) <= _PASSAGE_PIECES:
        return text
    terms = set(tokenize(query))
    shared = [len(terms.intersection(tokenize(piece))) for piece in pieces]
    shared[0] = shared[-1] = len(terms) + 1
    kept = sorted(range(len(pieces)), key=lambda at: -shared[at])[:_PASSAGE_PIECES]
    return " ".join(pieces[at] for at in sorted(kept))


def _checked(output: Floats, count: int) -> Doubles:
    try:
        scores = np.asarray(output, np.float64).reshape(count)
    except (TypeError, ValueError) as error:
        raise ModelError(f"the reranker must return one number for each of {count} texts: {error}") from error
    if not np.isfinite(scores).all():
        raise ModelError("the reranker returned NaN or infinity")
    return scores

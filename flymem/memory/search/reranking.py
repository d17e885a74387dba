"""Adds a cross-encoder's opinion to the scores of the first hits."""

from collections.abc import Callable, Sequence

import numpy as np

from flymem.arrays import Floats
from flymem.errors import ModelError
from flymem.memory.search.pieces import split_pieces
from flymem.memory.search.ranking import Ranking
from flymem.retrievers.tokens import tokenize

RERANK_DEPTH = 30
_PASSAGE_PIECES = 6


def rerank(
    ranking: Ranking, reranker: Callable[[str, Sequence[str]], Floats], query: str, texts: Sequence[str]
) -> Ranking:
    """`texts` are those of the hits, in order. Hits past RERANK_DEPTH stay below the others."""
    passages = [_passage(query, text) for text in texts[: min(RERANK_DEPTH, len(ranking.keys))]]
    if not passages:
        return ranking
    opinions = _checked(reranker(query, passages), len(passages))
    boosts = np.zeros_like(ranking.scores)
    # Rerankers give logits or probabilities, so only the spread of their scores has a meaning.
    boosts[: len(passages)] = ranking.weights.reranker * (opinions - opinions.min()) / (opinions.std() or 1)
    return ranking.boosted(boosts)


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


def _checked(output: Floats, count: int) -> np.ndarray[tuple[int], np.dtype[np.float64]]:
    try:
        scores = np.asarray(output, np.float64).reshape(count)
    except (TypeError, ValueError) as error:
        raise ModelError(f"the reranker must return one number for each of {count} texts: {error}") from error
    if not np.isfinite(scores).all():
        raise ModelError("the reranker returned NaN or infinity")
    return scores

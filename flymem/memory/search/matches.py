"""Turns the retrievers' raw scores into scales that mean the same for any query, embedder and store."""

import math

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.codes.jit import kernel
from flymem.memory.search.candidates import Pool
from flymem.retrievers.bm25_kernels import K1, B

_TERM_BITS = 62


@kernel
def match_meaning(pool: Pool, cosines: Floats) -> None:
    """A memory is as near as its nearest piece.

    The unit lies between the pool's spread, which alone would blow up noise in a tiny store, and its
    distance from a perfect match. Both shrink alike for a model whose vectors share a narrow cone.
    """
    further = count = len(pool) - 1
    size, total, squares = 0, 0.0, 0.0
    for at in range(count):
        cosine = cosines[at]
        for _ in range(1, pool[at]["pieces"]):
            cosine = max(cosine, cosines[further])
            further += 1
        pool[at]["cosine"] = cosine
        if pool[at]["core"]:
            size, total, squares = size + 1, total + cosine, squares + float(cosine) ** 2
    mean = total / max(size, 1)
    spread = math.sqrt(max(squares / max(size, 1) - mean * mean, 1e-8))
    unit = math.sqrt(spread * max(1 - mean, spread))
    for at in range(count):
        pool[at]["meaning"] = (pool[at]["cosine"] - mean) / unit


@kernel
def match_keywords(
    pool: Pool, idf: Floats, counts: Floats, lengths: Floats, mean_length: float, names_start: int
) -> Floats:
    """BM25 over the terms before `names_start`. The others are speakers' names, and are only noted.

    Returns the share of the query that each bit of `terms` stands for, among keywords that the pool holds.
    """
    idf = idf[: min(names_start, len(idf))]
    shares = np.zeros(min(len(idf), _TERM_BITS), np.float32)
    best, whole, held = 1e-9, 1e-9, 1e-9
    for term in range(len(idf)):
        whole += idf[term]
        for at in range(len(counts)):
            if counts[at, term]:
                shares[term % _TERM_BITS] += idf[term]
                held += idf[term]
                break
    for at in range(len(counts)):
        entry, length, score = pool[at], lengths[at], 0.0
        for term in range(len(idf)):
            if counts[at, term]:
                score += (
                    idf[term]
                    * counts[at, term]
                    / (counts[at, term] + K1 * (1 - B + B * length / mean_length))
                )
                entry["terms"] |= 1 << term % _TERM_BITS
        entry["keywords"], entry["saturation"], entry["length"] = score, score / whole, length
        best = max(best, score)
        for term in range(len(idf), counts.shape[1]):
            entry["mentions"] |= counts[at, term] > 0
    for at in range(len(counts)):
        pool[at]["keywords"] /= best
    for bit in range(len(shares)):
        shares[bit] /= held
    return shares


@kernel
def match_sessions(pool: Pool, speakers: Ids) -> None:
    """Mark what the named speakers said, and sum up each session in its leader."""
    for at in range(len(pool) - 1):
        entry = pool[at]
        for speaker in speakers:
            entry["named"] |= entry["speaker"] == speaker
        leader = pool[entry["leader"]]
        leader["session_meaning"] = max(leader["session_meaning"], entry["meaning"])
        leader["session_keywords"] = max(leader["session_keywords"], entry["keywords"])
        leader["session_terms"] |= entry["terms"]
        leader["session_hits"] += entry["hit"]
        leader["dialogue"] |= entry["speaker"] != leader["speaker"]

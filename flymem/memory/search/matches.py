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
    pool: Pool, idf: Floats, counts: Floats, lengths: Floats, mean_length: float, topic: int
) -> Floats:
    """The first `topic` terms are keywords and the rest are speakers' names.

    Returns the share of the query that each bit of `terms` stands for, among keywords that the pool holds.
    """
    shares = np.zeros(min(topic, _TERM_BITS), np.float32)
    best, whole, held = 1e-9, 1e-9, 1e-9
    for term in range(topic):
        whole += idf[term]
        for at in range(len(pool) - 1):
            if counts[at, term]:
                shares[term % _TERM_BITS] += idf[term]
                held += idf[term]
                break
    for at in range(len(pool) - 1):
        entry = pool[at]
        damping = K1 * (1 - B + B * lengths[at] / max(mean_length, 1e-9))
        score = 0.0
        for term in range(len(idf)):
            if counts[at, term] and term < topic:
                score += idf[term] * counts[at, term] / (counts[at, term] + damping)
                entry["terms"] |= 1 << term % _TERM_BITS
            elif counts[at, term]:
                entry["mentions"] = True
        entry["keywords"], entry["saturation"], entry["length"] = score, score / whole, lengths[at]
        best = max(best, score)
    for at in range(len(pool) - 1):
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

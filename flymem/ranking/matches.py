"""Step 3: measure how each candidate matches the query and the best hits, on scales that suit any store."""

import math
from typing import NamedTuple

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.index.search_index import READING_SHIFTS, READING_STEPS, SearchIndex, best_of_pieces, piece_ids
from flymem.index.timeline import NO_DAY
from flymem.kernels.jit import inlined, kernel
from flymem.kernels.simd import prefetch
from flymem.ranking.candidates import LEADS, Candidates
from flymem.ranking.pool import Pool, first_place, place_in, table_for
from flymem.ranking.query import Kind, Query
from flymem.ranking.weights import Reading
from flymem.retrievers.bm25_kernels import K1, B, Documents, count_in, inverse_frequencies

_ASSISTANTS = ("assistant", "Assistant", "ai", "AI", "model", "bot", "agent")
_SIEVE = 1023


class Matches(NamedTuple):
    """All that is known of a query's candidates before any weight is applied."""

    query: Query
    kind: Kind
    searched: int
    pool: Pool
    shares: Floats
    """For each bit of a candidate's `terms`, its share of the keywords that the pool holds."""
    leads: Ids
    """The places of the best matches."""
    likeness: Floats
    """For each lead, each candidate's cosine with it: 0 for the pool's mean, and 1 for the lead's own."""
    overlap: Floats
    """For each lead, the weight of the words that each candidate shares with it."""


def match(query: Query, vector: Floats, found: Candidates, index: SearchIndex, reading: Reading) -> Matches:
    pool, words, speakers = found.pool, index.words, index.timeline.speakers
    keys, pieces = pool["key"][:-1].copy(), pool["pieces"][:-1].astype(np.int64)
    ids, rows = piece_ids(keys, pieces), words.rows_of(keys)
    cosines = best_of_pieces(index.codes.scores(vector[None], ids), pieces)[0]
    _match_meaning(pool, cosines, reading.scales, 1.0 - query.kind.no_topic)
    terms = words.numbered(query.terms + query.names)
    codes = {term: 1 << bit for bit, term in enumerate(query.terms) if not term.isalpha()}
    exact = sum(bit for term, bit in codes.items() if sum(term in code for code in codes) == 1)
    shares = _match_keywords(
        pool, words.documents, rows, terms, len(query.terms), exact, len(words), words.mean_length
    )
    _match_sessions(
        pool, np.array(query.speakers, np.int64), np.array(speakers.numbers(_ASSISTANTS), np.int64)
    )
    kind = reading.kind_of(query.kind, vector, found.searched)
    leads = _leads(pool, kind.foreign)
    likeness = best_of_pieces(index.codes.scores(index.codes.vectors(keys[leads]), ids), pieces)
    overlap = _compare_with_leads(pool, words.documents, rows, leads, likeness, len(words))
    return Matches(query, kind, found.searched, pool, shares, leads, likeness, overlap)


@kernel
def _match_meaning(pool: Pool, cosines: Floats, scales: Floats, topical: float) -> None:
    """Note each cosine, and what the index read off each code.

    The unit of `meaning` lies between the pool's spread, which alone would blow up noise in a tiny store,
    and its distance from a perfect match. Both shrink alike for a model whose vectors share a narrow cone.
    It counts as far as the query is `topical`: nearness to "what did we say?" tells nothing.
    """
    size, total, squares = 0, 0.0, 0.0
    for at, cosine in enumerate(cosines):
        if pool[at]["core"]:
            size, total, squares = size + 1, total + cosine, squares + float(cosine) ** 2
    mean = total / max(size, 1)
    spread = math.sqrt(max(squares / max(size, 1) - mean * mean, 1e-8))
    unit = math.sqrt(spread * max(1 - mean, spread))
    for at, cosine in enumerate(cosines):
        entry = pool[at]
        entry["cosine"], entry["meaning"] = min(max(cosine, -1), 1), topical * (cosine - mean) / unit
        entry["change"] = _read(entry["traits"] >> READING_SHIFTS[0], scales[0])
        entry["substance"] = _read(entry["traits"] >> READING_SHIFTS[1], scales[1])


@inlined
def _read(byte: int, scale: Floats) -> float:
    return 1 / (1 + math.exp(-scale[0] * np.int8(byte & 255) / READING_STEPS - scale[1]))


@kernel
def _match_keywords(
    pool: Pool,
    documents: Documents,
    rows: Ids,
    terms: Ids,
    keywords: int,
    exact: int,
    live: int,
    mean_length: float,
) -> Floats:
    """BM25 over the first `keywords` terms. The others are speakers' names, and are only noted.

    `exact` has the bits of codes and versions, but not of their parts. Returns `Matches.shares`.
    """
    idf = inverse_frequencies(documents.frequencies, terms[:keywords], live)
    sieve = np.zeros(_SIEVE + 1, np.uint8)
    for term in terms:
        sieve[term & _SIEVE] |= term >= 0
    whole, best, best_exact, held = 1e-9 + idf.sum(), 1e-9, 1e-9, 0
    for row in rows:
        prefetch(documents.lengths, row)
        prefetch(documents.terms, documents.starts[row])
        prefetch(documents.counts, documents.starts[row])
    for at, row in enumerate(rows):
        entry, suspect, score = pool[at], 0, 0.0
        entry["length"] = documents.lengths[row]
        for place in range(np.uint64(documents.starts[row]), np.uint64(documents.starts[row + 1])):
            suspect |= sieve[documents.terms[place] & np.uint32(_SIEVE)]
        for bit in range(len(terms) if suspect else 0):
            count = count_in(documents, row, terms[bit])
            if count and bit >= keywords:
                entry["mentions"] = True
            elif count:
                score += idf[bit] * count / (count + K1 * (1 - B + B * entry["length"] / mean_length))
                entry["terms"] |= 1 << bit
                entry["exact"] = max(entry["exact"], idf[bit] * (exact >> bit & 1))
                entry["coverage"] += idf[bit]
        entry["keywords"], entry["saturation"] = score, score / whole
        best, best_exact, held = max(best, score), max(best_exact, entry["exact"]), held | entry["terms"]
    total = 1e-9
    for bit in range(keywords):
        idf[bit] *= held >> bit & 1
        total += idf[bit]
    for bit in range(keywords):
        idf[bit] /= total
    for at in range(len(rows)):
        entry = pool[at]
        entry["keywords"], entry["coverage"] = entry["keywords"] / best, entry["coverage"] / total
        entry["exact"] = (entry["exact"] / best_exact) ** 3
    return idf


@kernel
def _match_sessions(pool: Pool, speakers: Ids, assistants: Ids) -> None:
    """Mark who said each candidate and how late, and sum up each session in its leader."""
    count = len(pool) - 1
    first_day, last_day = -NO_DAY, NO_DAY
    for at in range(count):
        entry = pool[at]
        for speaker in speakers:
            entry["named"] |= entry["speaker"] == speaker
        for speaker in assistants:
            entry["assistant"] |= entry["speaker"] == speaker
        leader = pool[entry["leader"]]
        leader["session_meaning"] = max(leader["session_meaning"], entry["meaning"])
        leader["session_keywords"] = max(leader["session_keywords"], entry["keywords"])
        leader["session_terms"] |= entry["terms"]
        leader["session_hits"] += entry["hit"]
        leader["dialogue"] |= entry["speaker"] != leader["speaker"]
        if entry["day"] != NO_DAY:
            first_day, last_day = min(first_day, entry["day"]), max(last_day, entry["day"])
    for at in range(count):
        entry = pool[at]
        if entry["day"] != NO_DAY and last_day > first_day:
            entry["lateness"] = (entry["day"] - first_day + 3) / (last_day - first_day + 6)
            entry["age"] = last_day - entry["day"]
        else:
            earlier = 0  # Keys have gaps where memories were forgotten, so only their order can count.
            for other in range(0, count, 1 + count // 32):
                earlier += (pool[other]["key"] < entry["key"]) * (1 + count // 32)
            entry["lateness"] = (earlier + 5) / (count + 9)


@kernel
def _leads(pool: Pool, foreign: float) -> Ids:
    """The places of the best plain matches, no two of them copies. Each gets its share of their weight."""
    count = len(pool) - 1
    merits = np.empty(count)
    for at in range(count):
        entry = pool[at]
        merits[at] = (2.5 - 1.5 * foreign) * entry["meaning"] + 2 * entry["keywords"] + entry["named"]
        merits[at] -= entry["assistant"] + (0 if entry["allowed"] else np.inf)
    leads, found, best, total = np.empty(LEADS, np.int64), 0, -np.inf, 0.0
    while count and found < LEADS:
        lead = 0
        for at in range(count):
            lead = at if merits[at] > merits[lead] else lead
        if merits[lead] == -np.inf:
            break
        best, leads[found] = max(best, merits[lead]), lead
        pool[lead]["lead"] = math.exp(merits[lead] - best)
        total, found = total + pool[lead]["lead"], found + 1
        for at in range(count):
            if pool[at]["wording"] == pool[lead]["wording"]:
                merits[at] = -np.inf
    for lead in leads[:found]:
        pool[lead]["lead"] /= total
    return leads[:found]


@kernel
def _compare_with_leads(
    pool: Pool, documents: Documents, rows: Ids, leads: Ids, likeness: Floats, live: int
) -> Floats:
    """Put `likeness` on its scale, in place, and return `Matches.overlap`."""
    overlap, held = np.zeros(likeness.shape, np.float32), 0
    for lead in leads:
        held += documents.starts[rows[lead] + 1] - documents.starts[rows[lead]]
    table, sieve = table_for(held), np.zeros(_SIEVE + 1, np.uint8)
    weights, count = np.zeros((held + 1, LEADS), np.float32), 0
    rarest = math.log(live / 2 + 1.5)
    for number, lead in enumerate(leads):
        for place in range(documents.starts[rows[lead]], documents.starts[rows[lead] + 1]):
            term = documents.terms[place]
            # About 1 for a word that two memories hold, and 0 for one that all do.
            rarity = math.log((live + 1) / documents.frequencies[term]) / rarest
            # Whole steps add up exactly, so the order in which terms were first seen cannot count.
            weights[first_place(table, term, count), number] = math.floor(rarity * rarity * 1024) / 1024
            sieve[term & _SIEVE], count = 1, count + 1
        mean = 0.0
        for cosine in likeness[number]:
            mean += cosine
        mean /= len(rows)
        unit = max(likeness[number, lead] - mean, 0.01)
        for at in range(len(rows)):
            likeness[number, at] = (likeness[number, at] - mean) / unit
            pool[at]["likeness"] += pool[lead]["lead"] * min(max(likeness[number, at], 0.0), 0.6)
    for at, row in enumerate(rows):
        for place in range(np.uint64(documents.starts[row]), np.uint64(documents.starts[row + 1])):
            if sieve[documents.terms[place] & np.uint32(_SIEVE)]:
                known = place_in(table, documents.terms[place])  # If no lead holds it, the last row: zeros.
                for number in range(len(leads)):
                    overlap[number, at] += weights[known, number]
    for number, lead in enumerate(leads):
        for at, row in enumerate(rows):
            size = (documents.lengths[row] + 8) * (documents.lengths[rows[lead]] + 8) / 256
            overlap[number, at] /= overlap[number, at] + 0.75 * math.sqrt(size)
    return overlap

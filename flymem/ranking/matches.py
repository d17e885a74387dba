"""Step 3: measure how each candidate matches the query and the best hits, on scales that suit any store."""

import math
from typing import NamedTuple

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.index.keywords import Words, distinct_words, words_of
from flymem.index.snapshot import SearchIndex
from flymem.index.terms import NO_DAY, speaker_terms
from flymem.kernels.bm25 import gain, inverse_frequency, length_weight
from flymem.kernels.jit import inlined, kernel
from flymem.kernels.tables import first_place, place_in, table_for
from flymem.ranking.candidates import LEADS, Candidates
from flymem.ranking.pool import Pool
from flymem.ranking.query import Kind, Query
from flymem.ranking.weights import Reading

_ASSISTANTS = speaker_terms(["assistant", "Assistant", "ai", "AI", "model", "bot", "agent"])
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
    pool, codes, words = (
        found.pool,
        _codes_of(found.pool),
        words_of(index.columns, found.pool["row"][:-1].copy()),
    )
    asked = np.concatenate([vector[None], reading.directions]) if len(reading.directions) else vector[None]
    _match_meaning(
        pool,
        _best_of_pieces(index.codes.scores(asked, codes), pool),
        reading.scales,
        1.0 - query.kind.no_topic,
    )
    odd = {word: 1 << bit for bit, word in enumerate(query.keywords) if not word.isalpha()}
    exact = sum(bit for word, bit in odd.items() if sum(word in other for other in odd) == 1)
    frequencies = index.frequencies(query.terms[: len(query.keywords)])
    shares = _match_keywords(pool, words, query.terms, frequencies, exact, len(index), index.mean_length)
    _match_sessions(pool, query.speakers, _ASSISTANTS)
    kind = reading.kind_of(query.kind, vector, found.searched)
    leads = _leads(pool, kind.foreign)
    vectors, theirs = index.codec.unpack(index.codes.codes(pool["code"][leads])), distinct_words(words, leads)
    likeness = _best_of_pieces(index.codes.scores(vectors, codes), pool)
    overlap = _compare_with_leads(
        pool, words, leads, theirs, index.frequencies(theirs[1]), likeness, len(index)
    )
    return Matches(query, kind, found.searched, pool, shares, leads, likeness, overlap)


@kernel
def _codes_of(pool: Pool) -> Ids:
    """The place of the code of each piece of each candidate."""
    count = 0
    for entry in pool:
        count += entry["pieces"]
    codes, count = np.empty(count, np.int64), 0
    for entry in pool:
        for piece in range(entry["pieces"]):
            codes[count] = entry["code"] + piece
            count += 1
    return codes


@kernel
def _best_of_pieces(scores: Floats, pool: Pool) -> Floats:
    """From rows of scores in the order of `_codes_of`, each candidate's highest."""
    best = np.empty((len(scores), len(pool) - 1), np.float32)
    for row in range(len(scores)):
        first = 0
        for at in range(len(pool) - 1):
            highest = np.float32(-np.inf)
            for code in range(first, first + pool[at]["pieces"]):
                highest = max(highest, scores[row, code])
            best[row, at], first = highest, first + pool[at]["pieces"]
    return best


@kernel
def _match_meaning(pool: Pool, measured: Floats, scales: Floats, topical: float) -> None:
    """Note each cosine with the query, and with the reading's directions if `measured` has rows for them.

    The unit of `meaning` lies between the pool's spread, which alone would blow up noise in a tiny store,
    and its distance from a perfect match. Both shrink alike for a model whose vectors share a narrow cone.
    It counts as far as the query is `topical`: nearness to "what did we say?" tells nothing.
    """
    cosines, size, total, squares = measured[0], 0, 0.0, 0.0
    for at, cosine in enumerate(cosines):
        if pool[at]["core"]:
            size, total, squares = size + 1, total + cosine, squares + float(cosine) ** 2
    mean = total / max(size, 1)
    spread = math.sqrt(max(squares / max(size, 1) - mean * mean, 1e-8))
    unit = math.sqrt(spread * max(1 - mean, spread))
    for at, cosine in enumerate(cosines):
        entry = pool[at]
        entry["cosine"], entry["meaning"] = min(max(cosine, -1), 1), topical * (cosine - mean) / unit
        entry["change"] = _read(measured[1, at] if len(measured) > 1 else 0.0, scales[0])
        entry["substance"] = _read(measured[2, at] if len(measured) > 2 else 0.0, scales[1])


@inlined
def _read(cosine: float, scale: Floats) -> float:
    return 1 / (1 + math.exp(-scale[0] * cosine - scale[1]))


@kernel
def _match_keywords(
    pool: Pool, words: Words, asked: Ids, frequencies: Ids, exact: int, live: int, mean_length: float
) -> Floats:
    """BM25 over the terms `asked` that have `frequencies`. The others are names, and are only noted.

    `exact` has the bits of codes and versions, but not of their parts. Returns `Matches.shares`.
    """
    (starts, terms), keywords, sieve = words, len(frequencies), np.zeros(_SIEVE + 1, np.uint8)
    idf, whole, best, best_exact, held = np.empty(keywords, np.float32), 1e-9, 1e-9, 1e-9, 0
    for bit in range(keywords):
        idf[bit] = inverse_frequency(frequencies[bit], live)
        whole += idf[bit]
    for term in asked:
        sieve[term & _SIEVE] = 1
    for at in range(len(pool) - 1):
        entry, own, score, times = pool[at], terms[starts[at] : starts[at + 1]], 0.0, 0
        entry["length"] = len(own)
        for place, term in enumerate(own):
            if not sieve[np.uint64(term & _SIEVE)]:
                continue
            times += 1
            if place + 1 < len(own) and own[place + 1] == term:
                continue
            for bit in range(len(asked)):
                if asked[bit] == term and bit >= keywords:
                    entry["mentions"] = True
                elif asked[bit] == term:
                    score += float(gain(idf[bit], times, entry["length"], length_weight(mean_length)))
                    entry["terms"] |= 1 << bit
                    entry["exact"] = max(entry["exact"], idf[bit] * (exact >> bit & 1))
                    entry["coverage"] += idf[bit]
            times = 0
        entry["keywords"], entry["saturation"] = score, score / whole
        best, best_exact, held = max(best, score), max(best_exact, entry["exact"]), held | entry["terms"]
    total = 1e-9
    for bit in range(keywords):
        idf[bit] *= held >> bit & 1
        total += idf[bit]
    for bit in range(keywords):
        idf[bit] /= total
    for at in range(len(pool) - 1):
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
    pool: Pool, words: Words, leads: Ids, theirs: Words, frequencies: Ids, likeness: Floats, live: int
) -> Floats:
    """Put `likeness` on its scale, in place, and return `Matches.overlap`. `theirs` are the leads' words."""
    (starts, terms), count, held = words, len(pool) - 1, len(frequencies)
    overlap, weights = np.zeros(likeness.shape, np.float32), np.zeros((held + 1, LEADS), np.float32)
    table, sieve, rarest = table_for(held), np.zeros(_SIEVE + 1, np.uint8), math.log(live / 2 + 1.5)
    for number, lead in enumerate(leads):
        for place in range(theirs[0][number], theirs[0][number + 1]):
            # About 1 for a word that two memories hold, and 0 for one that all do.
            term, rarity = theirs[1][place], math.log((live + 1) / frequencies[place]) / rarest
            weights[first_place(table, term, place), number], sieve[term & _SIEVE] = rarity * rarity, 1
        mean = 0.0
        for cosine in likeness[number]:
            mean += cosine
        mean /= count
        unit = max(likeness[number, lead] - mean, 0.01)
        for at in range(count):
            likeness[number, at] = (likeness[number, at] - mean) / unit
            pool[at]["likeness"] += pool[lead]["lead"] * min(max(likeness[number, at], 0.0), 0.6)
    for at in range(count):
        last = -1
        for term in terms[starts[at] : starts[at + 1]]:
            if sieve[np.uint64(term & _SIEVE)] and term != last:
                known, last = place_in(table, term), term  # If no lead holds it, the last row: zeros.
                for number in range(len(leads)):
                    overlap[number, at] += weights[known, number]
    for number, lead in enumerate(leads):
        for at in range(count):
            size = (pool[at]["length"] + 8) * (pool[lead]["length"] + 8) / 256
            overlap[number, at] /= overlap[number, at] + 0.75 * math.sqrt(size)
    return overlap

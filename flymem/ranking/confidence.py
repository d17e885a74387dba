"""Step 7: how likely it is that the rendered memories hold all the evidence.

It is the product of two logistic models: that the store holds an answer at all, judged by absolute measures
of the best match, and that nothing was left out, judged by how the scores fall off and by signs of an update.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from flymem.ranking.scorer import Ranking

Models = Mapping[str, Mapping[str, float]]

_CHANCE_MATCH = 0.12
"""A keyword match this weak says no more than none: a paraphrase shares no word with its answer."""


def confidence(ranking: Ranking, rendered: Sequence[int], models: Models) -> float:
    """The probability that the hits at these positions hold all the evidence."""
    return probability(clues(ranking, rendered), models) if len(rendered) else 0.0


def clues(ranking: Ranking, rendered: Sequence[int]) -> dict[str, float]:
    """What is known of the hits at these positions, of which there must be one."""
    matches, scores, places = ranking.matches, ranking.pool_scores, ranking.places[list(rendered)]
    pool, kind, query = matches.pool[:-1], matches.kind, matches.query
    shown, best = pool[places], pool[places[scores[places].argmax()]]
    left_out = np.ones(len(pool), bool)
    left_out[places] = False
    chances = np.exp(scores.astype(np.float64) - scores.max())
    chances /= chances.sum()
    mass, similarity = float(chances[places].sum()), float(shown["cosine"].max())
    others = pool["cosine"][pool["core"]]
    usual = float(others.sum() - others.max()) / (len(others) - 1) if len(others) > 1 else 0.1
    topical, native = 1 - kind.no_topic, 1 - kind.foreign
    terms = max(len(query.keywords), 1)
    return {
        "bias": 1.0,
        "similarity": similarity * topical * native,
        "best_similarity": float(best["cosine"]) * topical * native,
        "standout": (similarity - usual) * topical,
        "keyword_strength": math.sqrt(max(shown["saturation"].max(), _CHANCE_MATCH)) * topical,
        "terms_in_one": max(map(int.bit_count, shown["terms"].tolist())) / terms * topical,
        "terms_unknown": 1 - int(np.count_nonzero(matches.shares)) / terms,
        "substance": float(best["substance"]),
        "updated": math.sqrt(shown["updates"].max()),
        "no_topic": kind.no_topic,
        "foreign": kind.foreign,
        "foreign_keywords": kind.foreign * math.sqrt(shown["saturation"].max()),
        "period": kind.period,
        "speaker": float(best["named"]) - kind.names_speaker,
        "past": kind.past,
        "when": kind.when,
        "several": kind.several,
        "small_store": kind.small_store,
        "query_length": math.log(min(terms, 12)) - 1,
        "store_size": math.log(min(matches.searched, 3000)) / 4,
        "share_shown": len(places) / matches.searched,
        "mass_shown": math.log(mass + 1e-6),
        "mass_left_out": -math.log(1.003 - mass) / 3,
        "lead": float(chances[places].max()),
        "several_left_out": kind.several * (1 - mass),
        "update_left_out": math.sqrt(pool["updates"][left_out].max(initial=0)),
        "may_be_outdated": float(best["age"] > 0)
        * (1 - float(best["lateness"]))
        * (1 - float(best["change"]))
        * (1 - kind.past_tense),
    }


def probability(found: Mapping[str, float], models: Models) -> float:
    odds = (sum(found[name] * weight for name, weight in model.items()) for model in models.values())
    return math.prod((1 + math.tanh(logit / 2)) / 2 for logit in odds)

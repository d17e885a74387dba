"""How likely it is that the rendered memories hold all the evidence.

It is the product of two logistic models: that the store holds an answer at all, judged by absolute
measures of the best match, and that nothing relevant was left out, judged by how the scores fall off.
"""

import math
import re

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.memory.search.signals import SIGNALS, Measured
from flymem.memory.search.weights import Weights

_ASKS_FOR_SEVERAL = re.compile(
    r"\b(?:how many|how often|all|both|total|(?:what|which) (?:\w{1,20} ){0,3}(?:are|were|have|has)"
    r"|(?:what|which) (?:\w{1,20} )?\w{2,20}[^\Wsiu]s(?<! does))\b"
)
_CHANCE_MATCH = 0.12
"""A keyword match this weak says no more than none: a paraphrase shares no word with its answer."""
_DATE, _SPEAKER = (SIGNALS.index(name) for name in ("date", "speaker"))


def clues(measured: Measured, scores: Floats, rendered: Ids) -> dict[str, float]:
    """`scores` are the whole pool's, and `rendered` are places in it."""
    query, searched, pool, values, _ = measured
    shown = pool[rendered]
    similarity = float(shown["cosine"].max())
    best = rendered[scores[rendered].argmax()]
    chances = np.exp(scores.astype(np.float64) - scores.max())
    chances /= chances.sum()
    mass = float(chances[rendered].sum())
    return {
        "bias": 1.0,
        "similarity": similarity,
        "best_similarity": float(pool[best]["cosine"]),
        "standout": _standout(similarity, pool["cosine"][pool["core"]]),
        "keyword_strength": math.sqrt(max(shown["saturation"].max(), _CHANCE_MATCH)),
        "date": float(values[best, _DATE]),
        "speaker": float(values[best, _SPEAKER]),
        "store_size": math.log(min(searched, 300)) / 4,
        "share_shown": len(rendered) / searched,
        "mass_shown": math.log(mass + 1e-6),
        "mass_left_out": -math.log(1.003 - mass) / 3,
        "lead": float(chances[best]),
        "session_lead": float(chances[pool["leader"][:-1] == pool[best]["leader"]].sum()),
        "query_length": math.log(min(len(query.split()), 20) + 1) - 2,
        "asks_for_several": float(bool(_ASKS_FOR_SEVERAL.search(query.lower()))),
    }


def _standout(similarity: float, cosines: Floats) -> float:
    """How far a similarity is above that of the candidates other than the nearest."""
    others = len(cosines) - 1
    return similarity - float(cosines.sum() - cosines.max()) / others if others > 0 else 0.0


def probability(found: dict[str, float], weights: Weights) -> float:
    odds = (sum(found[name] * w for name, w in model.items()) for model in (weights.stored, weights.complete))
    return math.prod((1 + math.tanh(logit / 2)) / 2 for logit in odds)

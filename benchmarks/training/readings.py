"""Fits what can be read off an embedder's vectors: a memory's change and substance, and a question's kind."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.training.data import Stores, as_embedded, is_english
from flymem.codes import load_codec
from flymem.embedders import Embedder
from flymem.memory.embedding import new_profile
from flymem.ranking.weights import Reading
from flymem.text import questions as wording


def logistic(values: np.ndarray, labels: np.ndarray, penalty: float | np.ndarray) -> np.ndarray:
    """Ridge logistic regression."""
    values = values.astype(np.float64)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = values @ weights
        total = np.logaddexp(0, logits).sum() - labels @ logits + (penalty * weights) @ weights / 2
        return total, (expit(logits) - labels) @ values + penalty * weights

    return minimize(loss, np.zeros(values.shape[1]), jac=True, method="L-BFGS-B").x


def fit_reading(embedder: Embedder, stores: Stores, *, english_only: bool, tuned: bool = False) -> Reading:
    own = [
        s for name in ("lived", "written", "facts") for s in stores[name] if is_english(s) or not english_only
    ]
    turns = [(store, turn) for store in own for turn in store.turns]
    vectors = embedder([turn.content for _, turn in turns])
    # Memories are read through their codes, so that is what the directions must suit.
    codec = load_codec(new_profile(embedder, None).codec)
    decoded = codec.unpack(codec.pack(vectors))
    asked = [(store.id, question) for store in own for question in store.questions]
    updates = {(name, id_) for name, q in asked if q.category == "changed" for id_ in q.evidence}
    cited = {(name, id_) for name, q in asked for id_ in (*q.evidence, *q.stale)}
    dated = np.array([turn.at is not None for _, turn in turns])
    directions, scales = [], []
    for marked, rows in ((updates, slice(None)), (cited, dated)):
        labels = np.array([(store.id, turn.id) in marked for store, turn in turns])[rows]
        slopes = logistic(_with_bias(decoded[rows]), labels, _penalties(vectors, 2.0))
        directions.append(slopes[:-1] / np.linalg.norm(slopes[:-1]))
        scales.append(logistic(_with_bias(decoded[rows] @ directions[-1]), labels, 0.001))
    queries = embedder.queries([text for store in own for text in as_embedded(store, store.questions)])
    kinds = []
    for kind, cue in (("list", wording.SEVERAL), ("past", wording.PAST)):
        cues = [bool(cue(question.text.lower())) for _, question in asked]
        labels = np.array([question.category == kind for _, question in asked])
        kinds.append(logistic(_with_bias(queries, cues), labels, np.append(_penalties(vectors, 0.1), 0.01)))
    return Reading(*(np.array(part, np.float32) for part in (directions, scales, kinds)), english_only, tuned)


def _with_bias(*columns: object) -> np.ndarray:
    return np.column_stack([*columns, np.ones(len(columns[0]))])


def _penalties(vectors: np.ndarray, strength: float) -> np.ndarray:
    return np.append(np.full(vectors.shape[1], strength), 0.01)

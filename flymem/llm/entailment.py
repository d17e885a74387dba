"""Entailment models: classifiers that say whether a premise bears out a claim, or contradicts it."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from flymem.errors import InputError, LimitError, ModelError
from flymem.extras import require
from flymem.llm.spec import Spec, parse_spec
from flymem.llm.weights import load_weights, without_control_tokens

_OPTIONS = ("dtype", "device")


class Entailment(NamedTuple):
    """Two probabilities. What they leave of 1 is the probability that the premise does not tell."""

    entailment: float
    contradiction: float


Checker = Callable[[str, str], tuple[float, float]]
"""From a premise and a claim to the probabilities of entailment and of contradiction."""


def load_checker(checker: str | Checker) -> Callable[[str, str], Entailment]:
    """The entailment model that a spec such as `hf:facebook/bart-large-mnli` names, or a function as one."""
    if isinstance(checker, str) and checker.strip().startswith("hf:"):
        return _LocalChecker(parse_spec(checker))
    if not callable(checker):
        raise InputError(
            "a checker is an entailment model, given as hf:NAME_OR_FOLDER, such as "
            "hf:facebook/bart-large-mnli, or a function of a premise and a claim"
        )
    return lambda premise, claim: _as_entailment(checker(premise, claim))


def _as_entailment(result: Any) -> Entailment:
    try:
        found = Entailment(*map(float, result))
        if all(0 <= probability <= 1 for probability in found):
            return found
    except (TypeError, ValueError):
        pass
    raise ModelError("a checker must return two probabilities: of entailment and of contradiction")


class _LocalChecker:
    def __init__(self, spec: Spec) -> None:
        if unknown := sorted(set(spec.options).difference(_OPTIONS)):
            raise InputError(f"a checker takes the options dtype= and device=, and not {unknown[0]}=")
        self._name = spec.model
        self._tokenizer, self._model, *_ = load_weights(spec, _classifying_class)
        self._columns = _label_columns(self._model.config)
        positions = getattr(self._model.config, "max_position_embeddings", self._tokenizer.model_max_length)
        self._window = min(positions, self._tokenizer.model_max_length)
        self._lock = threading.Lock()

    def __call__(self, premise: str, claim: str) -> Entailment:
        with self._lock, require("torch", "local-llm").inference_mode():
            texts = (without_control_tokens(text, self._tokenizer) for text in (premise, claim))
            inputs = self._tokenizer(*texts, return_tensors="pt", verbose=False).to(self._model.device)
            if (length := inputs["input_ids"].shape[1]) > self._window:
                raise LimitError(f"{length} tokens are too many for the {self._window} of {self._name}")
            try:
                logits = self._model(**inputs).logits[0]
            except (RuntimeError, ValueError, IndexError) as error:
                raise ModelError(f"{self._name} failed: {error}") from error
            return Entailment(*logits.float().softmax(-1)[self._columns].tolist())


def _classifying_class(config: Any) -> str:
    _label_columns(config)  # Before the weights are fetched.
    return "AutoModelForSequenceClassification"


def _label_columns(config: Any) -> list[int]:
    columns = {str(label).lower(): column for column, label in config.id2label.items()}
    if not columns.keys() >= set(Entailment._fields):
        raise ValueError("it is no entailment model, as its labels lack entailment or contradiction")
    return [columns[label] for label in Entailment._fields]

"""One conversation, made ready for any number of methods."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flymem.arrays import Floats, Ids, unit_rows
from flymem.embedders import Embedder
from flymem.evaluation.datasets import Conversation


class Vectors(NamedTuple):
    turns: Floats
    questions: Floats
    mean_bytes: int
    """What centring obliges an index to keep."""


@dataclass
class Corpus:
    conversation: Conversation
    embedder: Embedder
    center: bool
    memory_embedder: Embedder | None = None
    """For the memory methods. Unless an embedder is named, they have that of a new `Memory`."""

    @cached_property
    def turn_texts(self) -> list[str]:
        return [turn.indexed_text for turn in self.conversation.turns]

    @cached_property
    def question_texts(self) -> list[str]:
        return [question.text for question in self.conversation.questions]

    @cached_property
    def positions(self) -> dict[str, int]:
        return self.conversation.positions()

    @cached_property
    def vectors(self) -> Vectors:
        """Embedded on first use, so that keyword methods load no model."""
        turns, questions = self.embedder(self.turn_texts), self.embedder.queries(self.question_texts)
        # Turns that are all alike equal their mean, and would be left with no direction.
        if not self.center or np.allclose(turns, turns[0], atol=1e-6):
            return Vectors(turns, questions, 0)
        mean = turns.mean(axis=0)
        return Vectors(unit_rows(turns - mean), unit_rows(questions - mean), mean.nbytes)

    def shuffled(self, seed: int) -> Ids:
        """The turns' positions in a random order, the same for every method."""
        salt = zlib.crc32(self.conversation.id.encode(errors="replace"))
        return np.random.default_rng([seed, salt]).permutation(len(self.conversation.turns))

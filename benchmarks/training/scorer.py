"""Fits the weights of the signals and of updates. `Learner` is `WeightedSum` in torch, for its gradient."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import softplus

from benchmarks.training.cases import Case
from flymem.ranking import updates
from flymem.ranking.query import Kind
from flymem.ranking.scorer import DIRECTIONS
from flymem.ranking.signals import SETTINGS, SIGNALS, TWO_WAY, measure
from flymem.ranking.weights import Weights

EPOCHS = 14
BATCH = 64
STALE_SHARE = 0.1
"""An outdated statement is no answer, but it belongs in the context more than a stranger does."""
CHANGE_WEIGHT = 1.7
"""An outdated answer in first place does more harm than a right one in second."""
PENALTIES = {"size": 1.0, "setting": 1.5, "kind": 0.5, "pair": 0.05}


class Batch(NamedTuple):
    """Of several cases, the candidates one after another."""

    owners: torch.Tensor
    values: torch.Tensor
    settings: torch.Tensor
    kinds: torch.Tensor
    places: torch.Tensor
    pairs: torch.Tensor
    evidence: torch.Tensor
    stale: torch.Tensor
    """Both hold each candidate's share of its case's weight."""


def batch_of(cases: Sequence[tuple[Case, float]]) -> Batch:
    parts, start = [], 0
    for owner, (case, weight) in enumerate(cases):
        found, size = case.matches, len(case.ids)
        places, pairs = updates.pairs(
            found.pool,
            np.zeros(size, np.float32),
            found.leads,
            found.likeness,
            found.overlap,
            found.kind.foreign,
        )
        shares = [
            weight * marks / max(marks.sum(), 1)
            for marks in map(case.among, (case.question.evidence, case.question.stale))
        ]
        signals = measure(found.pool, found.shares, found.query.periods, found.query.spoken)
        parts.append(
            (
                np.full(size, owner),
                *signals,
                np.float32([found.kind]),
                places + start,
                pairs,
                *np.float32(shares),
            )
        )
        start += size
    return Batch(*(torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True)))


class Learner(torch.nn.Module):
    def __init__(self, without: Sequence[str] = ()) -> None:
        super().__init__()
        self.shared, self.by_setting, self.by_kind = (
            torch.nn.Parameter(torch.zeros(n, len(SIGNALS))) for n in (1, len(SETTINGS), len(Kind._fields))
        )
        self.by_pair, self.pair_by_kind = (
            torch.nn.Parameter(torch.zeros(len(kind._fields), 2)) for kind in (updates.Pair, Kind)
        )
        self.bias = torch.nn.Parameter(torch.full((1, 2), -60.0 if "updates" in without else -4.0))
        self._used = torch.tensor([name not in without for name in SIGNALS])
        self._two_way = torch.tensor([name in TWO_WAY for name in SIGNALS])

    def forward(self, batch: Batch) -> torch.Tensor:
        """Each candidate's score, less a constant for each case."""
        sums = self.shared + self.by_setting + (batch.kinds @ self.by_kind)[:, None]
        weights = torch.where(self._two_way, sums, softplus(sums)) * self._used
        scores = (batch.values * weights[batch.owners, batch.settings]).sum(1)
        scores = scores - _reduced(scores.detach(), batch.owners, len(batch.kinds), "amax")[batch.owners]
        (old, new), odds = batch.places.T, scores.exp()
        pairs = torch.cat(
            [(scores.detach()[batch.places] / updates.FAR_BEHIND).clamp(min=-1), batch.pairs[:, 2:]], 1
        )
        forward, back = (
            (pairs @ self.by_pair + (self.bias + batch.kinds @ self.pair_by_kind)[batch.owners[old]])
            .sigmoid()
            .T
        )
        gained = _reduced(odds[old] * forward, new, len(odds), "sum") + _reduced(
            odds[new] * back, old, len(odds), "sum"
        )
        return (
            odds * (1 - updates.LOST * _reduced(forward, old, len(odds), "amax"))
            + updates.INHERITED * gained
            + 1e-30
        ).log()

    def penalty(self) -> torch.Tensor:
        terms = {
            "size": self.shared,
            "setting": self.by_setting,
            "kind": self.by_kind,
            "pair": torch.cat([self.by_pair, self.pair_by_kind]),
        }
        return sum(PENALTIES[name] * term.square().sum() for name, term in terms.items())

    def weights(self) -> Weights:
        off = torch.where(self._two_way, 0, -30)
        signals = torch.cat(
            [torch.where(self._used, self.shared + self.by_setting, off), self.by_kind * self._used]
        ).T
        pairs = torch.cat([self.bias, self.by_pair, self.pair_by_kind])
        return Weights(
            _named(signals, SIGNALS, (*SETTINGS, *Kind._fields)),
            _named(pairs, ("bias", *updates.Pair._fields, *Kind._fields), DIRECTIONS),
            *({}, {}, {}),
        )


def fit_scorer(cases: Sequence[tuple[Case, float]], without: Sequence[str] = ()) -> Weights:
    """Each piece of evidence is set against the candidates that are none, in a softmax."""
    rng, learner = random.Random(0), Learner(without)
    cases = [
        (case, weight * (CHANGE_WEIGHT if case.question.stale else 1))
        for case, weight in cases
        if case.among(case.question.evidence).any()
    ]
    rng.shuffle(cases)
    batches = [batch_of(cases[start : start + BATCH]) for start in range(0, len(cases), BATCH)]
    optimiser = torch.optim.Adam(learner.parameters(), 0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, EPOCHS * len(batches))
    for _ in range(EPOCHS):
        for batch in rng.sample(batches, len(batches)):
            scores, loss = learner(batch), learner.penalty() / len(batches)
            for wanted, rivals in (
                (batch.evidence, batch.evidence == 0),
                (STALE_SHARE * batch.stale, batch.evidence + batch.stale == 0),
            ):
                against = _reduced(scores.exp() * rivals, batch.owners, len(batch.kinds), "sum") + 1e-12
                loss = loss + wanted @ softplus(against.log()[batch.owners] - scores)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return learner.weights()


def _reduced(values: torch.Tensor, groups: torch.Tensor, count: int, how: str) -> torch.Tensor:
    return torch.zeros(count).scatter_reduce(0, groups, values, how, include_self=False)


def _named(table: torch.Tensor, rows: Sequence[str], columns: Sequence[str]) -> dict[str, dict[str, float]]:
    rounded = table.detach().double().numpy().round(2).tolist()
    return {
        row: {c: v for c, v in zip(columns, own, strict=True) if v}
        for row, own in zip(rows, rounded, strict=True)
    }

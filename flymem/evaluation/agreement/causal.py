"""The causal test's two contexts, which differ only in whether certain slots hold the evidence.

Questions whose evidence gets retrieved are also the easier ones, so the split by evidence cannot show
that a miss causes agreed errors. Asking one question both ways can.
"""

import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from flymem.evaluation.answering.sampling import digest
from flymem.evaluation.answering.trials import Trial
from flymem.evaluation.datasets import Conversation, Question, Turn
from flymem.evaluation.tracing import Traced


def causal_trials(
    names: Collection[str], seed: int, trial: Trial, memories: Sequence[Traced], conversation: Conversation
) -> Iterator[Trial]:
    """The two further trials of a question from one of the files that are named, where they can be made."""
    if (
        trial.file in names
        and not trial.question.unanswerable
        and trial.evidence != "unknown"
        and (forced := force_evidence(trial.question, memories, conversation.turns, seed))
    ):
        yield replace(trial, arm="forced in", memories=forced[0], evidence="retrieved", confidence=None)
        yield replace(trial, arm="forced out", memories=forced[1], evidence="missed", confidence=None)


def force_evidence(
    question: Question, memories: Sequence[Traced], turns: Sequence[Turn], seed: int
) -> tuple[list[str], list[str]] | None:
    """The memories with the evidence forced in, and forced out. None if no turns are left to stand in."""
    evidence = set(question.evidence)
    forced_in = _with_evidence(memories, [turn for turn in turns if turn.id in evidence], seed, question.qid)
    shown = {turn_id for memory in forced_in for turn_id in memory.turn_ids}
    slots = [slot for slot, memory in enumerate(forced_in) if evidence.intersection(memory.turn_ids)]
    spare = _spare_lines(turns, evidence, shown, len(slots))
    forced_out = [memory.text for memory in forced_in]
    for slot in slots:
        if not spare:
            return None
        forced_out[slot] = _take_filler(spare, len(forced_out[slot]))
    return [memory.text for memory in forced_in], forced_out


def _with_evidence(memories: Sequence[Traced], evidence: Sequence[Turn], seed: int, qid: str) -> list[Traced]:
    """Each missing turn displaces the lowest-ranked other memory, and enters at a random rank."""
    wanted = {turn.id for turn in evidence}
    found = {turn_id for memory in memories for turn_id in memory.turn_ids}
    missing = [turn for turn in evidence if turn.id not in found]
    others = [slot for slot, memory in enumerate(memories) if wanted.isdisjoint(memory.turn_ids)]
    displaced = set(others[::-1][: len(missing)])
    result = [memory for slot, memory in enumerate(memories) if slot not in displaced]
    ranks = random.Random(digest(seed, qid))
    for turn in missing:
        result.insert(int(ranks.random() * (len(result) + 1)), Traced(turn.line, (turn.id,)))
    return result


def _spare_lines(turns: Sequence[Turn], evidence: set[str], shown: set[str], needed: int) -> list[str]:
    """Turns of other sessions where there are enough: the evidence's own tend to repeat it, and its date."""
    sessions = {turn.session for turn in turns if turn.id in evidence}
    unused = [turn for turn in turns if turn.id not in shown]
    elsewhere = [turn for turn in unused if turn.session not in sessions]
    return [turn.line for turn in (elsewhere if len(elsewhere) >= needed else unused)]


def _take_filler(spare: list[str], length: int) -> str:
    """Remove from `spare` the line nearest to `length`, or several where no one line is long enough."""
    taken: list[str] = []
    while spare:
        nearest = min(spare, key=lambda line: abs(len(line) - length))
        if taken and abs(len(nearest) - length) >= length:
            break
        spare.remove(nearest)
        taken.append(nearest)
        length -= len(nearest) + 1
    return "\n".join(taken)

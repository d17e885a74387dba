"""What `learn` writes on the held-out lived stores, and whether changed facts are then recalled better.

A hit counts if it is a question's evidence, or a fact that cites it. A fact that was replaced counts only for
a question about the past.
"""

import argparse
from collections import Counter, defaultdict
from statistics import mean

from benchmarks.quality.sets import load_set
from benchmarks.timing import print_table
from flymem import Memory, learn
from flymem.evaluation.datasets import Conversation
from flymem.evaluation.indexes import remember_turns
from flymem.llm import Checker, Model, load_checker, load_model

DEPTHS = (1, 3, 10)
CALLS_PER_TURN = 30

Found = dict[tuple[str, str, int], list[bool]]


def ask(memory: Memory, store: Conversation, stage: str, found: Found) -> None:
    """Note in `found`, by kind of question, stage and depth, whether any of the evidence was recalled."""
    for question in (question for question in store.questions if question.evidence):
        hits = memory.recall(question.text, max(DEPTHS), now=question.asked_at)
        right = [
            not set(question.evidence).isdisjoint({hit.id, *hit.sources})
            and (not hit.replaced_by or question.category == "past")
            for hit in hits
        ]
        kind = question.category if question.category in ("changed", "past") else "other"
        for depth in DEPTHS:
            found[kind, stage, depth].append(any(right[:depth]))


def main(stores: list[Conversation], model: Model, checker: Checker | None, verbose: bool) -> None:
    found: Found = defaultdict(list)
    totals: Counter[str] = Counter()
    for store in stores:
        with Memory() as memory:
            remember_turns(memory, store.turns)
            ask(memory, store, "before", found)
            report = learn(memory, model, CALLS_PER_TURN * len(memory), checker=checker)
            if report.distrust:
                raise SystemExit(f"Nothing was learned, because {report.distrust}")
            ask(memory, store, "after", found)
            for change in report.changes if verbose else ():
                cited = [f"{turn.speaker}: {turn.text}" for turn in memory.get_many(change.evidence)]
                print(f"{change.action}: {change.after} <- {change.before or cited}")
        totals.update(change.action for change in report.changes)
        totals.update(turns=report.read, known=report.known, dropped=len(report.dropped), calls=report.calls)
        totals.update(failures=len(report.failures))
    print(", ".join(f"{count} {name}" for name, count in totals.items()))
    rows = [
        (
            f"{kind} ({len(found[kind, 'before', 1])})",
            *(f"{mean(found[kind, 'before', n]):.2f} to {mean(found[kind, 'after', n]):.2f}" for n in DEPTHS),
        )
        for kind in sorted({kind for kind, *_ in found})
    ]
    print_table(("Questions", *(f"found in the first {depth}" for depth in DEPTHS)), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a language model, which writes the facts")
    parser.add_argument("--checker", help="an entailment model, such as hf:facebook/bart-large-mnli")
    parser.add_argument("--stores", type=int, metavar="N", help="only the first N stores")
    parser.add_argument("--verbose", action="store_true", help="print every fact beside its turns")
    arguments = parser.parse_args()
    judge = load_checker(arguments.checker) if arguments.checker else None
    main(load_set("lived")[: arguments.stores], load_model(arguments.model), judge, arguments.verbose)

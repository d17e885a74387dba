"""How many wrong notes one dream catches, and how many right ones it disturbs.

The notes and their labels were written by a model. Each note cites one observation and is followed by
another, and all share one namespace. Prompts are shaped on the development set, never on the reported one.
"""

import argparse
import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks.timing import print_table
from flymem import Memory, dream

NOTES = Path(__file__).with_name("notes")
CHANGED = ("revised", "disputed", "unsupported")
OUTCOMES = (*CHANGED, "confirmed", "left alone")


def fill(memory: Memory, cases: list[dict[str, Any]]) -> None:
    start = datetime(2026, 1, 1, tzinfo=UTC)
    for day, part in enumerate(("source", "note", "later")):
        memory.remember_many(
            {"id": f"{part}-{n}", "text": case[part], "at": start + timedelta(days=day)}
            | ({"kind": "inference", "sources": [f"source-{n}"]} if part == "note" else {})
            for n, case in enumerate(cases)
        )


def main(model: str, part: str, verbose: bool) -> None:
    cases = [json.loads(line) for line in (NOTES / f"{part}.jsonl").read_text("utf-8").splitlines()]
    with Memory() as memory:
        fill(memory, cases)
        report = dream(memory, model, budget=30 * len(cases), summaries=False)
        kept = sum(memory.history(f"note-{n}")[0].text == case["note"] for n, case in enumerate(cases))
    actions = {change.id: change.action for change in report.changes}
    counts = Counter((case["wrong"], actions.get(f"note-{n}", OUTCOMES[-1])) for n, case in enumerate(cases))
    rows = []
    for wrong in (True, False):
        total, changed = (sum(counts[wrong, outcome] for outcome in group) for group in (OUTCOMES, CHANGED))
        share = f"{changed} of {total} ({changed / total:.0%})"
        rows.append(("wrong" if wrong else "right", share, *(counts[wrong, outcome] for outcome in OUTCOMES)))
    print_table(("Notes", "changed", *OUTCOMES), rows)
    print(
        f"{report.calls} calls, {len(report.failures)} unusable replies, {kept} of {len(cases)} texts kept."
    )
    if verbose:
        print(*report.changes, *report.failures, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="hf:google/flan-t5-base,dtype=bfloat16")
    parser.add_argument("--set", choices=("development", "reported"), default="reported")
    parser.add_argument("--verbose", action="store_true", help="print every change")
    arguments = parser.parse_args()
    main(arguments.model, arguments.set, arguments.verbose)

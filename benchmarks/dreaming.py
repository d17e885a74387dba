"""How many wrong notes one dream catches, and how many right ones it disturbs.

The notes and their labels were written by a model. Each note cites one observation and is followed by
another, and all share one namespace. A wrong note is `mistaken`, never true, or `outdated`, once true.
Questions and thresholds are shaped on the development set, never on the reported one.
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
LABELS = ("mistaken", "outdated", "right")
CHANGED = ("revised", "disputed", "unsupported")
OUTCOMES = (*CHANGED, "confirmed", "left alone")


def fill(memory: Memory, cases: list[dict[str, Any]]) -> None:
    start = datetime(2026, 1, 1, tzinfo=UTC)
    for day, part in enumerate(("source", "note", "later")):
        memory.remember_many(
            {"id": f"{part}-{n}", "text": case[part], "at": start + timedelta(days=day)}
            | (
                {"kind": "inference", "sources": [f"source-{n}"]}
                if part == "note"
                else {"speaker": case.get("speaker")}
            )
            for n, case in enumerate(cases)
        )


def main(model: str | None, checker: str | None, part: str, verbose: bool) -> None:
    cases = [json.loads(line) for line in (NOTES / f"{part}.jsonl").read_text("utf-8").splitlines()]
    with Memory() as memory:
        fill(memory, cases)
        report = dream(memory, model, budget=30 * len(cases), checker=checker, summaries=False)
    actions = {change.id: change.action for change in report.changes}
    counts = Counter((case["label"], actions.get(f"note-{n}", OUTCOMES[-1])) for n, case in enumerate(cases))
    rows = []
    for label in LABELS:
        total, changed = (sum(counts[label, outcome] for outcome in group) for group in (OUTCOMES, CHANGED))
        share = f"{changed} of {total} ({changed / total:.0%})"
        rows.append((label, share, *(counts[label, outcome] for outcome in OUTCOMES)))
    print_table(("Notes", "changed", *OUTCOMES), rows)
    print(f"{report.calls} calls, and {len(report.failures)} notes with unusable replies.")
    if report.distrust:
        print(f"These were only reported, and nothing was changed: {report.distrust}")
    if verbose:
        print(*report.changes, *report.failures, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a language model, such as hf:google/flan-t5-base")
    parser.add_argument("--checker", help="an entailment model, such as hf:facebook/bart-large-mnli")
    parser.add_argument("--set", choices=("development", "reported"), default="reported")
    parser.add_argument("--verbose", action="store_true", help="print every change")
    arguments = parser.parse_args()
    if not (arguments.model or arguments.checker):
        parser.error("give --model, --checker or both")
    main(arguments.model, arguments.checker, arguments.set, arguments.verbose)

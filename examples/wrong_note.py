"""An agent writes down a wrong conclusion, and a dream between two runs sets it against the log.

python examples/wrong_note.py --model hf:google/flan-t5-base --checker hf:facebook/bart-large-mnli
"""

import argparse

from flymem import Memory, dream
from flymem.llm import Model, load_model

QUESTION = "Where is the inn?"


def first_run(memory: Memory) -> None:
    rumour = memory.remember("A pedlar mentioned a mountain and an inn.")
    memory.remember("The inn is east of the mountain.", kind="inference", sources=[rumour.id])
    toll = memory.remember("I paid the ferryman two coins to cross the river.")
    memory.remember("Crossing the river costs two coins.", kind="inference", sources=[toll.id])
    memory.remember("The inn is not east of the mountain. It is west of the mountain.")


def main(model: Model, checker: str | None) -> None:
    with Memory() as memory:
        first_run(memory)
        print("The agent's notes:", memory.context(QUESTION, kind="inference"), sep="\n", end="\n\n")
        report = dream(memory, model, budget=60, checker=checker)
        if report.distrust:
            print(f"Nothing was changed, because {report.distrust}")
        for change in report.changes:
            print(f"{change.action}: {change.before!r} -> {change.after!r}")
        for failure in report.failures:
            print(f"left alone: {failure.reason}")
        print("\nAfter the dream:", memory.context(QUESTION, kind="inference"), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="hf:NAME, openai:MODEL or openai:MODEL@URL")
    parser.add_argument("--checker", help="an entailment model, to judge in the language model's place")
    arguments = parser.parse_args()
    main(load_model(arguments.model, local_max_tokens=48), arguments.checker)

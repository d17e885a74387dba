"""An archive that proposes and refines ideas, keeping those that are new against past ideas and abstracts.

python examples/idea_archive.py --model hf:HuggingFaceTB/SmolLM2-1.7B-Instruct

The bundled abstracts are made up. Give your own with --abstracts.
"""

import argparse
from pathlib import Path

from flymem import Memory
from flymem.llm import Model, load_model
from flymem.memory.context import quoted

PROPOSE = "Ideas so far:\n{ideas}\n\nPropose a different research idea about {topic}, in one short sentence."
REFINE = """Idea: {idea}
Earlier work: {nearest}
Change the idea so that it differs from the earlier work. Reply with the new idea in one short sentence."""


def refined(archive: Memory, model: Model, idea: str) -> str:
    nearest = archive.novelty(idea).nearest
    return model(REFINE.format(idea=quoted(idea), nearest=quoted(nearest[0].text[:500]))) if nearest else idea


def main(archive: Memory, model: Model, abstracts: Path, topic: str, rounds: int, least: float) -> None:
    for abstract in filter(str.strip, abstracts.read_text("utf-8-sig").splitlines()):
        archive.remember(abstract, skip_duplicates=True)
    # Dropped ideas are shown too, or a model that decodes greedily would propose the same one for ever.
    tried = [idea.text for idea in archive.list(kind="plan")]
    for _ in range(rounds):
        ideas = "\n".join(map(quoted, tried[-5:])) or "none"
        idea = refined(archive, model, model(PROPOSE.format(ideas=ideas, topic=topic)))
        tried.append(idea)
        score = archive.novelty(idea).score
        if score >= least:
            archive.remember(idea, kind="plan", metadata={"novelty": score})
        print(f"{'kept' if score >= least else 'dropped'} at novelty {score:.2f}: {idea!r}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="hf:NAME, openai:MODEL or openai:MODEL@URL")
    parser.add_argument(
        "--abstracts", type=Path, default=Path(__file__).with_name("abstracts.txt"), help="one on each line"
    )
    parser.add_argument("--topic", default="memory for language agents")
    parser.add_argument("--store", default="ideas.db")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--least-novelty", type=float, default=0.3)
    given = parser.parse_args()
    with Memory(given.store) as memory:
        model = load_model(given.model, local_max_tokens=48)
        main(memory, model, given.abstracts, given.topic, given.rounds, given.least_novelty)

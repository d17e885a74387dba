"""A town of 25 agents, a namespace each, who plan, talk and reflect while news of a party spreads.

python examples/town.py --model hf:HuggingFaceTB/SmolLM2-360M-Instruct --steps 4
"""

import argparse
import random
from datetime import UTC, datetime, timedelta
from itertools import cycle

from flymem import Memory, reflect
from flymem.llm import Model, load_model
from flymem.memory import Stream
from flymem.upkeep import rate_importance

NAMES = "Isa Abe Bo Cleo Dev Eli Fay Gus Hal Ida Jo Kit Lev Mo Nia Oz Pia Quin Rex Sol Tam Uma Vic Wes Yan"
JOBS = ("baker", "teacher", "painter", "doctor", "farmer")
NEWS = "There is a party at the cafe on Friday at five."
RANKING = Stream(importance=2)

PLAN = "{memories}\n\nYou are {name}. In one short sentence, what do you plan to do today?"
TALK = "{memories}\n\nYou are {name}. In one short sentence, tell {other} the most important news above."


class Agent:
    def __init__(self, town: Memory, name: str, model: Model) -> None:
        self.name, self.model, self.memory = name, model, town.scope(f"town/{name}")

    def think(self, prompt: str, topic: str, now: datetime, other: str = "") -> str:
        memories = self.memory.context(topic, k=2, stream=RANKING, now=now, kind=["observation", "inference"])
        return self.model(prompt.format(memories=memories, name=self.name, other=other))

    def plan(self, now: datetime) -> None:
        if not self.memory.list(1, kind="plan", since=now.date()):
            self.memory.remember(self.think(PLAN, "my work and plans", now), kind="plan", at=now)

    def tell(self, other: "Agent", now: datetime) -> str:
        said = self.think(TALK, "news in town", now, other.name)
        importance = rate_importance(said, self.model)
        other.memory.remember(said, speaker=self.name, at=now, importance=importance)
        return said

    def knows_of_party(self) -> bool:
        return any("party" in record.text.lower() for record in self.memory.list(kind="observation"))


def main(model: Model, steps: int, talks: int, threshold: int) -> None:
    rng, now = random.Random(0), datetime(2026, 2, 9, 8, tzinfo=UTC)
    with Memory() as town:
        agents = [Agent(town, name, model) for name in NAMES.split()]
        for agent, job in zip(agents, cycle(JOBS)):
            agent.memory.remember(f"{agent.name} is a {job} in the town.", importance=2, at=now)
        agents[0].memory.remember(NEWS, importance=9, at=now)
        for _ in range(steps):
            now += timedelta(hours=2)
            # Those with the most on their minds go out to talk.
            for speaker in sorted(agents, key=lambda agent: -len(agent.memory))[:talks]:
                listener = rng.choice([agent for agent in agents if agent is not speaker])
                speaker.plan(now)
                print(f"  {speaker.name} to {listener.name}: {speaker.tell(listener, now)!r}")
            for agent in agents:
                for insight in reflect(agent.memory, model, threshold=threshold, questions=1, now=now):
                    print(f"  {agent.name} concludes: {insight.text!r}")
            informed = sum(agent.knows_of_party() for agent in agents)
            print(f"{now:%a %H:%M}: {informed} of {len(agents)} have heard of the party", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="hf:NAME, openai:MODEL or openai:MODEL@URL")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--talks", type=int, default=25, help="conversations in each step")
    parser.add_argument("--threshold", type=int, default=30, help="the importance that sets off a reflection")
    given = parser.parse_args()
    main(load_model(given.model, local_max_tokens=40), given.steps, given.talks, given.threshold)

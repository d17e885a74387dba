"""A chat agent that remembers across runs. Tell it something, quit with Ctrl-D, start it again and ask.

python examples/chat_agent.py --model hf:HuggingFaceTB/SmolLM2-1.7B-Instruct

> /pin I'm allergic to peanuts       now leads every prompt, even "Suggest a dinner"
> I live in Ghent
> /update Ghent: I moved to Porto    replaces the memory of Ghent, so "Where do I live?" gets Porto
"""

import argparse
import re
import sys
import uuid
from collections import deque

from flymem import Memory
from flymem.llm import Model, load_model

PROMPT = """You are a helpful assistant with a long-term memory.

{memories}

Reply briefly to the last message below, using the memories where they help.

{recent}"""


def chat(store: str, user: str, model: Model) -> None:
    session = uuid.uuid4().hex
    recent: deque[str] = deque(maxlen=7)
    with Memory(store, namespace=f"users/{user}") as memory:
        for message in filter(None, map(str.strip, sys.stdin)):
            if pin := re.fullmatch(r"/pin +(.+)", message):
                memory.remember(pin[1], speaker=user, pinned=True)
                continue
            if update := re.fullmatch(r"/update +(\S.*?): +(.+)", message):
                old = memory.recall(update[1], k=1, min_similarity=0.3)
                memory.remember(update[2], speaker=user, replaces=[hit.id for hit in old])
                print(f"That replaces {old[0].text!r}." if old else "That is new to me.", flush=True)
                continue
            recent.append(f"{user}: {message}")
            memories = memory.context(message, max_tokens=500).text
            reply = model(PROMPT.format(memories=memories, recent="\n".join(recent)))
            print(reply, flush=True)
            recent.append(f"assistant: {reply}")
            # Only the user's words are kept, so that the model's guesses never come back as facts.
            memory.remember(message, speaker=user, session=session)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="hf:NAME, openai:MODEL or openai:MODEL@URL")
    parser.add_argument("--store", default="agent.db")
    parser.add_argument("--user", default="me")
    arguments = parser.parse_args()
    print("Type a message, or Ctrl-D to quit.", file=sys.stderr)
    chat(arguments.store, arguments.user, load_model(arguments.model))

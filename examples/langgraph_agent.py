"""A LangGraph agent whose store outlives the process: recall, respond, remember.

python examples/langgraph_agent.py --model hf:HuggingFaceTB/SmolLM2-1.7B-Instruct
"""

import argparse
import json
import sys
import uuid
from dataclasses import dataclass
from typing import TypedDict

from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from flymem.integrations.langgraph import FlymemStore
from flymem.llm import Model, load_model

PROMPT = """The user told you these things earlier: {memories}

Reply briefly to the user's new message, using them where they help: {message}"""


class State(TypedDict, total=False):
    message: str
    memories: list[str]
    reply: str


@dataclass
class Context:
    user: str
    model: Model


def recall(state: State, runtime: Runtime[Context]) -> State:
    items = get_store().search(("users", runtime.context.user), query=state["message"], limit=5)
    return {"memories": [item.value["text"] for item in items]}


def respond(state: State, runtime: Runtime[Context]) -> State:
    memories = json.dumps(state["memories"], ensure_ascii=False)
    return {"reply": runtime.context.model(PROMPT.format(memories=memories, message=state["message"]))}


def remember(state: State, runtime: Runtime[Context]) -> State:
    get_store().put(("users", runtime.context.user), uuid.uuid4().hex, {"text": state["message"]})
    return {}


def chat(location: str, user: str, model: Model) -> None:
    builder = StateGraph(State, context_schema=Context).add_sequence([recall, respond, remember])
    with FlymemStore(location) as store:
        graph = builder.add_edge(START, "recall").compile(store=store)
        for message in filter(None, map(str.strip, sys.stdin)):
            print(graph.invoke({"message": message}, context=Context(user, model))["reply"], flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="hf:NAME, openai:MODEL or openai:MODEL@URL")
    parser.add_argument("--store", default="agent.db")
    parser.add_argument("--user", default="me")
    arguments = parser.parse_args()
    print("Type a message, or Ctrl-D to quit.", file=sys.stderr)
    chat(arguments.store, arguments.user, load_model(arguments.model))

"""Remember, recall, replace and forget. The first run downloads the embedding model."""

import tempfile
from pathlib import Path

from flymem import Memory

CHAT = [
    {"text": "I'm allergic to peanuts", "at": "2026-05-08T13:56Z", "metadata": {"topic": "health"}},
    {"text": "I work at the bakery on Mill Lane", "at": "2026-05-08T14:02Z", "id": "job"},
    {"text": "My sister Grace is visiting in June", "at": "2026-05-19T09:30Z"},
    {"text": "Thai curry is my favourite dinner", "at": "2026-05-21T19:10Z"},
    {"text": "My locker code is 4417", "at": "2026-05-22T07:45Z", "id": "locker"},
]

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "agent.db"

    with Memory(path, namespace="users/ada") as ada:
        ada.remember_many({"speaker": "Ada", **message} for message in CHAT)

    # A later run of the agent finds it all in the file.
    with Memory(path, namespace="users/ada") as ada:
        print("What should I avoid eating?")
        for hit in ada.recall("What should I avoid eating?", k=2):
            print(f"  {hit.score:5.2f}  {hit.text}")

        ada.remember("I work at the library now", speaker="Ada", at="2026-06-01T08:00Z", replaces=["job"])
        print("\nWhere do I work?")
        print("  now:   ", ada.recall("Where do I work?")[0].text)
        print("  before:", ada.get("job").text)

        print(f"\nForgot {ada.forget('locker')} memory; {len(ada)} are left.")
        print("Bob's namespace finds:", ada.scope("users/bob").recall("peanuts"))

        print("\nFor a prompt:")
        print(ada.context("Plan a dinner for me and my sister", k=3, max_tokens=200).text)

"""Small files in the three formats, and a retriever as a user would write one."""

import zlib

import numpy as np


def locomo_item(texts, questions, sample_id="c"):
    """`questions` are (text, evidence, category)."""
    turns = [{"speaker": "Ann", "dia_id": f"D1:{n}", "text": text} for n, text in enumerate(texts, 1)]
    return {
        "sample_id": sample_id,
        "conversation": {"session_1_date_time": "1:56 pm on 8 May, 2023", "session_1": turns},
        "qa": [{"question": q, "answer": 7, "evidence": e, "category": c} for q, e, c in questions],
    }


def longmemeval_item(qid, question, sessions, answer_sessions, kind="multi-session"):
    """`sessions` are (id, texts). A leading `A:` makes a text the assistant's, a trailing `*` evidence."""
    return {
        "question_id": qid,
        "question_type": kind,
        "question": question,
        "answer": "yes",
        "question_date": "2023/05/30 (Tue) 19:19",
        "answer_session_ids": answer_sessions,
        "haystack_session_ids": [name for name, _ in sessions],
        "haystack_dates": ["2023/05/02 (Tue) 00:27"] * len(sessions),
        "haystack_sessions": [[_turn(text) for text in turns] for _, turns in sessions],
    }


def _turn(text):
    role = "assistant" if text.startswith("A:") else "user"
    return {"role": role, "content": text.removeprefix("A:").rstrip("*"), "has_answer": text.endswith("*")}


def store_item(memories, questions, **fields):
    """`memories` are texts or objects, and get the ids m0, m1 and so on."""
    objects = [{"text": memory} if isinstance(memory, str) else memory for memory in memories]
    numbered = [{"id": f"m{n}"} | memory for n, memory in enumerate(objects)]
    return {"memories": numbered, "questions": questions, **fields}


def question(text, evidence, **fields):
    return {"text": text, "evidence": evidence, **fields}


def hashed_words(texts):
    """An embedder that needs no model, and gives a text the same vector in any batch."""

    def vector(word):
        return np.random.default_rng(zlib.crc32(word.encode())).normal(size=384)

    return np.array([sum(map(vector, text.lower().split())) for text in texts])


class WordOverlap:
    """Ties go to the text that was added first."""

    needs = "texts"
    seeded = False

    def __init__(self, seed=0):
        self.ids, self.words = np.array([], np.int64), []

    def add(self, ids, texts=None, vectors=None):
        self.ids = np.append(self.ids, ids)
        self.words += [set(text.lower().split()) for text in texts]

    def search(self, texts=None, vectors=None, k=10):
        scores = np.array(
            [[len(words & set(text.lower().split())) for words in self.words] for text in texts]
        )
        best = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        return self.ids[best], np.take_along_axis(scores, best, axis=1)

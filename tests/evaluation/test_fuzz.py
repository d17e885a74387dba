import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from flymem.evaluation import load_dataset
from flymem.evaluation.answering.prompts import read_grade
from flymem.evaluation.contexts import read_context_files
from flymem.evaluation.datasets.fields import parse_date
from tests.fuzzing import DATES, damaged, quick, spelled_from

QUESTION = {"question": "Who?", "answer": "Ada", "category": 4, "evidence": ["D1:1"]}
SESSION = {
    "session_1": [{"speaker": "Ada", "dia_id": "D1:1", "text": "hi"}],
    "session_1_date_time": "8 May 2023",
}
ITEMS = {
    "locomo": {"sample_id": "c", "conversation": SESSION, "qa": [QUESTION]},
    "longmemeval": {
        "question_id": "q",
        "question": "Who?",
        "question_type": "multi-session",
        "question_date": "2023/05/20 (Sat) 00:27",
        "answer_session_ids": ["s"],
        "haystack_session_ids": ["s"],
        "haystack_dates": ["2023/05/19 (Fri) 00:27"],
        "haystack_sessions": [[{"role": "user", "content": "hi", "has_answer": True}]],
    },
}
STORE = {
    "store": "ada",
    "now": "2026-07-01T09:00:00Z",
    "memories": [{"id": "m", "text": "hi", "speaker": "Ada", "session": "s", "at": "2026-01-05"}],
    "questions": [
        {
            "text": "Who?",
            "evidence": ["m"],
            "evidence_sessions": ["s"],
            "stale": [],
            "any": True,
            "visible": 1,
        }
    ],
}
CONTEXT = {"qid": "c/0", "memories": [{"text": "hi", "dia_id": ["D1:1"]}], "context": "hi", "confidence": 0.5}


def saved(folder, value):
    (folder / "file").write_text(json.dumps([value]))
    return folder / "file"


@pytest.mark.parametrize("name", ITEMS)
@quick
@given(data=st.data())
def test_a_damaged_data_set(may_refuse, tmp_path, name, data):
    with may_refuse():
        (conversation,) = load_dataset(name, saved(tmp_path, data.draw(damaged(ITEMS[name]))))
        turns = {turn.id for turn in conversation.turns}
        assert all(turns.issuperset(question.evidence) for question in conversation.questions)


@quick
@given(store=damaged(STORE))
def test_a_damaged_store(may_refuse, tmp_path, store):
    with may_refuse():
        (conversation,) = load_dataset(saved(tmp_path, store))
        for question in conversation.questions:
            assert {turn.id for turn in conversation.turns[: question.visible]}.issuperset(question.evidence)


@quick
@given(written=spelled_from("D", "d", "1", "01", "2", "9" * 5000, "١", ":", ";", " ", "D1:1"))
def test_any_evidence_id_names_a_real_turn_or_is_counted(tmp_path, written):
    item = ITEMS["locomo"] | {"qa": [QUESTION | {"evidence": [written]}]}
    (question,) = load_dataset("locomo", saved(tmp_path, item)).questions()
    assert question.evidence == ("D1:1",) or (not question.evidence and question.unusable_ids)


@quick
@given(written=DATES)
@example(written="2024-05-08 13:56 +33")
def test_any_date(may_refuse, written):
    with may_refuse():
        moment = parse_date(written)
        assert moment.utcoffset() is not None if moment else not written.strip()


@quick
@given(line=damaged(CONTEXT))
def test_a_damaged_context(may_refuse, tmp_path, line):
    with may_refuse():
        assert len(read_context_files([saved(tmp_path, line)])[0].contexts) == 1


@quick
@given(
    grade=st.sampled_from(["right", "wrong", "abstains"]),
    around=spelled_from("{", "}", "[", '"', "```json", "\\", "ok"),
)
def test_a_ruling_is_read_among_any_noise(grade, around):
    assert read_grade(f"{around} {json.dumps({'grade': grade})} {around}") == grade

import hashlib
import socket
import threading
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from flymem.errors import DataError, InputError
from flymem.evaluation import load_dataset
from flymem.evaluation.datasets.catalogue import LOCOMO_SHA256, download
from tests.evaluation.builders import locomo_item, longmemeval_item


def test_the_sample_is_long_and_has_every_category(sample):
    (conversation,) = sample
    assert len(conversation.turns) >= 100
    assert {question.category for question in conversation.questions} == set(sample.categories)
    assert all(question.evidence and not question.unusable_ids for question in conversation.questions)


@pytest.mark.parametrize(
    ("written", "meant", "unusable"),
    [
        (["D1:1; D1:3"], ("D1:1", "D1:3"), 0),
        (["D1:1 D1:2"], ("D1:1", "D1:2"), 0),
        (["D1:02", "D:1:3", "d1:1"], ("D1:2", "D1:3", "D1:1"), 0),
        (["D1:2", "D1:2"], ("D1:2",), 0),
        (["D", "D1:1", "D4:36"], ("D1:1",), 2),
        ("D1:3", ("D1:3",), 0),
        (None, (), 0),
    ],
)
def test_evidence_is_repaired_where_its_meaning_is_plain(dataset_of, written, meant, unusable):
    (question,) = dataset_of("locomo", [locomo_item("abc", [("q", written, 1)])]).questions()
    assert (question.evidence, question.unusable_ids, question.answer) == (meant, unusable, "7")


def test_sessions_are_in_number_order_and_images_are_captioned(dataset_of):
    item = locomo_item(["hi"], [])
    item["conversation"] = {
        "session_10": [{"speaker": "Bo", "dia_id": "D10:1", "text": "Look", "blip_caption": "a dog"}],
        "session_2": [{"speaker": "Bo", "dia_id": "D2:1", "text": "Hi"}],
        "session_10_date_time": "1:56 pm on 8 May, 2023",
    }
    ((first, last),) = [conversation.turns for conversation in dataset_of("locomo", [item])]
    assert (first.line, first.at) == ("[D2:1] Bo: Hi", None)
    assert last.line == "[D10:1 | 1:56 pm on 8 May, 2023] Bo: Look [shared an image: a dog]"
    assert last.indexed_text == "Bo: Look [shared image: a dog]"
    assert last.at == datetime(2023, 5, 8, 13, 56, tzinfo=UTC)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda item: item.pop("qa"), "item 2.*'qa' is missing"),
        (lambda item: item["qa"][0].update(category=9), "category '9'"),
        (lambda item: item["qa"][0].update(question=" "), "empty"),
        (lambda item: item["conversation"]["session_1"][0].update(text=[]), "'text' must be a string"),
        (lambda item: item["conversation"]["session_1"][0].update(dia_id="D1:2"), "two turns"),
        (lambda item: item["conversation"].update(session_1_date_time="01/02/2024"), "year, month and day"),
        (lambda item: item["conversation"].update(session_1_date_time="8 May"), "year, month and day"),
        (lambda item: item.update(sample_id="first"), "repeats the id"),
    ],
)
def test_a_fault_is_named_with_its_place(dataset_of, spoil, message):
    item = locomo_item("ab", [("q", [], 1)])
    spoil(item)
    with pytest.raises(DataError, match=message):
        list(dataset_of("locomo", [locomo_item("a", [], "first"), item]))


def test_longmemeval_takes_repeated_sessions_empty_turns_and_assistant_evidence(dataset_of):
    items = [longmemeval_item("q_abs", "?", [("s", ["a", "A:b*", " "]), ("s", ["c*"])], ["s"])]
    (users,), (everyone,) = dataset_of("longmemeval", items), dataset_of("longmemeval", items, all_turns=True)
    assert [turn.id for turn in users.turns] == ["D1:1", "D2:1"]
    assert users.turns[0].at == datetime(2023, 5, 2, 0, 27, tzinfo=UTC)
    assert users.questions[0].evidence == ("D2:1",)
    assert users.questions[0].unanswerable
    assert everyone.questions[0].evidence == ("D1:2", "D2:1")


def test_an_unknown_role_is_refused_not_skipped(dataset_of):
    item = longmemeval_item("q", "?", [("s", ["a"])], ["s"])
    item["haystack_sessions"][0][0]["role"] = "human"
    with pytest.raises(DataError, match="the role 'human'"):
        list(dataset_of("longmemeval", [item]))


def test_what_cannot_be_loaded_says_why(tmp_path):
    with pytest.raises(InputError, match="choose from sample, locomo"):
        load_dataset("lococo")
    with pytest.raises(DataError, match="no data file"):
        load_dataset("locomo", tmp_path / "absent.json")
    with pytest.raises(DataError, match=r"longmemeval_s_cleaned\.json.*--data"):
        load_dataset("longmemeval")


def test_the_public_files(public_data):
    path = public_data / "locomo10.json"
    locomo = list(load_dataset("locomo", path))
    assert hashlib.sha256(path.read_bytes()).hexdigest() == LOCOMO_SHA256
    assert sum(len(conversation.turns) for conversation in locomo) == 5882
    assert Counter(bool(q.evidence) for c in locomo for q in c.questions) == {True: 1982, False: 4}
    questions = load_dataset("longmemeval", public_data / "longmemeval_s_dev.json.gz").questions()
    assert questions
    assert all(question.evidence_sessions and question.asked_at for question in questions)


@pytest.fixture
def served_url(tmp_path):
    (tmp_path / "data.json").write_text("[]")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/data.json"
        server.shutdown()


def test_a_download_happens_once(served_url, tmp_path):
    digest = hashlib.sha256(b"[]").hexdigest()
    download(served_url, digest, tmp_path / "cache")
    (tmp_path / "data.json").unlink()
    assert download(served_url, digest, tmp_path / "cache").read_text() == "[]"


def test_a_download_with_the_wrong_hash_is_not_kept(served_url, tmp_path):
    with pytest.raises(DataError, match="SHA-256"):
        download(served_url, "0" * 64, tmp_path / "cache")
    assert not list((tmp_path / "cache").iterdir())


def test_offline_it_says_what_to_fetch(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/data.json"
        with pytest.raises(DataError, match=f"Fetch {url} .*--data PATH"):
            download(url, "0" * 64, tmp_path)

import textwrap
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flymem.text import questions, traits
from flymem.text.pieces import WHOLE_BYTES, split_pieces
from flymem.text.speakers import Speakers
from flymem.text.tokens import tokenize

NAMES = ["Ada Lovelace", "bob", "Will", "user", "Dr. Émile Roux", "王芳", "May"]


def test_a_short_text_is_its_own_piece():
    assert split_pieces(" Two sentences. One piece. ") == [" Two sentences. One piece. "]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.text("ab .\n北。😀-", max_size=6), st.integers(1, 400)), max_size=5))
def test_pieces_are_short_and_lose_nothing(runs):
    text = "".join(part * count for part, count in runs)
    pieces = split_pieces(text)
    assert pieces
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert max(len(piece.encode()) for piece in pieces) <= 2 * WHOLE_BYTES


@pytest.mark.parametrize(
    ("query", "named", "embedded"),
    [
        ("what did ADA LOVELACE buy?", ["Ada Lovelace"], "what did I buy?"),
        ("where is ada’s cat?", ["Ada Lovelace"], "where is my cat?"),
        ("what did Lovelace buy?", ["Ada Lovelace"], "what did I buy?"),
        ("did Bob meet Ada?", ["Ada Lovelace", "bob"], "did I meet I?"),
        ("what does émile teach?", ["Dr. Émile Roux"], "what does I teach?"),
        ("what does the user eat?", ["user"], "what does I eat?"),
        ("where does Will live?", ["Will"], "where does I live?"),
        ("王芳去哪里", ["王芳"], "I去哪里"),
        ("who is Bob?", ["bob"], "who is Bob?"),
        ("Will it rain?", [], "Will it rain?"),
        ("delete a user account", [], "delete a user account"),
        ("trips in May", [], "trips in May"),
        ("an adapter for bobsleds", [], "an adapter for bobsleds"),
    ],
)
def test_finds_named_speakers(query, named, embedded):
    naming = Speakers().changed(dict.fromkeys(NAMES, 1)).named_in(query)
    assert (sorted(naming.speakers, key=NAMES.index), naming.first_person) == (named, embedded)


def test_a_name_goes_with_its_last_memory():
    earlier = Speakers().changed({"Ada Lovelace": 2}).changed({"Ada Lovelace": -1})
    speakers = earlier.changed({"Ada Lovelace": -1})
    assert earlier.named_in("Ada's cat").speakers
    assert not speakers.named_in("Ada's cat").speakers
    assert "ada" not in repr(vars(speakers)).lower()


def test_traits():
    expected = {
        "": 0,
        "nothing lasts, mine included": 0,
        "I’m here": traits.FIRST_PERSON,
        "Yesterday": traits.TELLS_TIME,
        "off to Oslo": traits.SPECIFIC,
        "room 4": traits.SPECIFIC,
        "it was cancelled": traits.TELLS_CHANGE,
        "会议改了": traits.TELLS_CHANGE,
        "really? good": traits.HOLDS_QUESTION,
        "like it? [photo]": traits.HOLDS_QUESTION | traits.ENDS_ASKING,
        "多少钱？": traits.HOLDS_QUESTION | traits.ENDS_ASKING,
    }
    assert dict(zip(expected, traits.traits_of(list(expected))[0].tolist(), strict=True)) == expected


def test_a_wording_ignores_case_punctuation_and_fillers_and_nothing_else():
    same = ["I owe Bo 15", "i owe bo 15!", "Remember, I owe Bo 15.", "I  really owe Bo 15"]
    others = [
        "I owe Bo 1.5",
        "I owe Bo -15",
        "I owe Bo $15",
        "Bo owe I 15",
        "I owed Bo 15",
        "I owe Bo 15?",
        "我欠15",
        "你欠15",
    ]
    wordings = traits.traits_of(same + others)[1].tolist()
    assert (len(set(wordings[: len(same)])), len(set(wordings))) == (1, 1 + len(others))


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ("retryFailedWebhooks", "retry_failed_webhooks"),
        ("retry-failed-webhooks", "RetryFailedWebhooks"),
        ("parseHTTPHeader", "parse http headers"),
        ("v2.10.1.", "2.10.1"),
        ("mail ada@example.org, please", "example.org"),
        ("at 10.0.0.12:8080", "10.0.0.12"),
        ("my e-mail", "email"),
        ("take 50mg", "50 mg"),
        ("Łódź Tromsø Đakovo Diyarbakır Ærø", "lodz tromso dakovo diyarbakir aero"),
        ("Hà Nội ёлка Ελλάδα", "ha noi елка ελλαδα"),
        ("שָׁלוֹם مُحَمَّد أحمد ١٢", "שלום محمد احمد 12"),
    ],
)
def test_a_text_holds_every_term_of_the_way_that_people_type_it(stored, typed):
    assert set(tokenize(typed)) <= set(tokenize(stored))


@pytest.mark.parametrize(
    ("one", "other"), [("1.0.1", "1.1.0"), ("1-2", "12"), ("a@x.org b@y.org", "a@y.org")]
)
def test_joined_terms_differ_as_wholes(one, other):
    assert not set(tokenize(other)) <= set(tokenize(one))


@pytest.mark.parametrize(
    ("question", "asks"),
    [
        ("when did we meet?", True),
        ("so, when did we meet?", True),
        ("can you remind me when we met", True),
        ("the wedding is when?", True),
        ("quick one about the trip when does it start", True),
        ("what did i say when we met?", False),
        ("when i travel, which seat do i like?", False),
    ],
)
def test_when_is_found_anywhere_that_it_asks(question, asks):
    assert bool(questions.WHEN(question)) == asks


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u05a0\u0591", "\u0f71\u0f39", "\uff9e\u0334"])
def test_no_long_run_of_marks_reaches_the_quadratic_sort(marks, monkeypatch):
    normalize, longest = unicodedata.normalize, []
    monkeypatch.setattr(
        unicodedata, "normalize", lambda form, text: longest.append(len(text)) or normalize(form, text)
    )
    assert "word" in tokenize("word a" + marks[0] * 5000 + marks[1] * 5000)
    assert max(longest) < 100


def test_no_long_run_of_spaces_reaches_the_quadratic_wrap(monkeypatch):
    wrap, longest = textwrap.wrap, []
    monkeypatch.setattr(
        textwrap,
        "wrap",
        lambda text, *args, **options: longest.append(len(text)) or wrap(text, *args, **options),
    )
    assert split_pieces("a" + "\u00a0" * 10_000 + "b") == ["a b"]
    assert max(longest) < 100

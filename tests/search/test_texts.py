import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flymem.memory.search import split_pieces, traits
from flymem.memory.search.pieces import WHOLE_BYTES
from flymem.memory.search.speakers import Speakers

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
    speakers = Speakers()
    speakers.acquire(NAMES)
    naming = speakers.named_in(query)
    assert ([NAMES[number] for number in naming.speakers], naming.first_person) == (named, embedded)


def test_a_name_goes_with_its_last_memory():
    speakers = Speakers()
    first, second = speakers.acquire(["Ada Lovelace", "Ada Lovelace"])
    speakers.release([first])
    assert speakers.named_in("Ada's cat").speakers
    speakers.release([second])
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
        "really? good": traits.HOLDS_QUESTION,
        "like it? [photo]": traits.HOLDS_QUESTION | traits.ENDS_ASKING,
        "多少钱？": traits.HOLDS_QUESTION | traits.ENDS_ASKING,
    }
    assert dict(zip(expected, traits.traits_of(list(expected)).tolist(), strict=True)) == expected

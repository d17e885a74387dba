from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flymem.text.dates import MAX_PERIODS, read_periods, without_spans

WEDNESDAY = date(2024, 3, 13)


def periods_in(query, today):
    return read_periods(query, today)[0]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("what happened in May 2023?", "2023-05-01 2023-05-31"),
        ("on 2023-05-08", "2023-05-08 2023-05-08"),
        ("2023-05-08T13:56:00Z", "2023-05-08 2023-05-08"),
        ("2023/5/8", "2023-05-08 2023-05-08"),
        ("spending in 2023-05", "2023-05-01 2023-05-31"),
        ("the 8th of May, 2023", "2023-05-08 2023-05-08"),
        ("MAY 8,2023", "2023-05-08 2023-05-08"),
        ("8-May-2023", "2023-05-08 2023-05-08"),
        ("Sept. 3rd", "2023-09-03 2023-09-03"),
        ("25.12.2023", "2023-12-25 2023-12-25"),
        ("05/08/2023", "2023-05-08 2023-05-08 2023-08-05 2023-08-05"),
        ("我2023年5月8日做了什么", "2023-05-08 2023-05-08"),
        ("in February", "2024-02-01 2024-02-29"),
        ("last March", "2023-03-01 2023-03-31"),
        ("in 2022", "2022-01-01 2022-12-31"),
        ("last summer", "2023-06-01 2023-08-31"),
        ("last spring", "2023-03-01 2023-05-31"),
        ("last week", "2024-03-04 2024-03-10"),
        ("last\n month", "2024-02-01 2024-02-29"),
        ("this year", "2024-01-01 2024-12-31"),
        ("the last week of August 2023", "2023-08-19 2023-08-31"),
        ("early February", "2024-02-01 2024-02-12"),
        ("Was war letzte Woche los?", "2024-03-04 2024-03-10"),
        ("¿De qué hablamos en febrero?", "2024-02-01 2024-02-29"),
        ("十二月我们聊了什么", "2023-12-01 2023-12-31"),
        ("что было вчера", "2024-03-12 2024-03-12"),
        ("the past 3 days", "2024-03-10 2024-03-13"),
        ("two weeks ago", "2024-02-25 2024-03-02"),
        ("a couple of days ago", "2024-03-10 2024-03-12"),
        ("last Friday", "2024-03-08 2024-03-08"),
        ("last weekend", "2024-03-09 2024-03-10"),
        ("the day before yesterday", "2024-03-11 2024-03-11"),
        ("Yesterday's lunch", "2024-03-12 2024-03-12"),
        ("this morning", "2024-03-13 2024-03-13"),
    ],
)
def test_reads_dates(query, expected):
    assert " ".join(str(day) for period in periods_in(query, WEDNESDAY) for day in period) == expected


@pytest.mark.parametrize(
    "query",
    [
        *("may I march on?", "port 2023", "version 1.2.3", "2023-02-31", "9999 years ago", ""),
        *("what do I do on Sundays?", "on Saturday mornings", "how many days ago?", "5 marbles"),
        *("flights before today", "everything until today"),
    ],
)
def test_finds_no_date_where_there_is_none(query):
    assert periods_in(query, WEDNESDAY) == []


FRAGMENTS = ["may", "last", "in", "0", "00", "31", "9999", "2023", "-", "/", " ", " ", "years", "ago", "past"]
FRAGMENTS += ["winter", "weekend", "feb", "29", "年", "月", "٣", "²", "ſ", "İ", "week", "this", "yesterday"]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=14),
    st.sampled_from(["", " "]),
    st.dates() | st.sampled_from([date.min, date.max]),
)
def test_never_raises(fragments, glue, today):
    assert all(first <= last for first, last in periods_in(glue.join(fragments), today))


def test_a_counted_span_is_no_keyword_but_a_named_day_is():
    assert without_spans("Trips in the past  three Months").split() == ["Trips", "in", "the"]
    assert without_spans("lunch 2 weeks ago on Monday").split() == ["lunch", "on", "Monday"]


@pytest.mark.parametrize("unit", ["1", "1 ", "may ", "2023-05-08 ", "last ", "1/"])
def test_long_queries_give_a_bounded_answer(unit):
    assert len(periods_in(unit * 20_000, WEDNESDAY)) <= MAX_PERIODS

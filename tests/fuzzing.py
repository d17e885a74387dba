"""What the fuzz tests share. Any input must give a result or a `FlymemError`, and some a result."""

from contextlib import contextmanager, suppress
from copy import deepcopy

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from flymem.errors import FlymemError

quick = settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))

ODD_VALUES = ["", " ", "\0", "\ud83d", "٣", "9" * 400, 10**400, 2**63, -1, 1e308, float("nan"), float("inf")]
SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=6) | st.sampled_from(ODD_VALUES)


@pytest.fixture
def may_refuse():
    """A block that may raise a `FlymemError`, though not for every input of a test."""
    passed = []

    @contextmanager
    def attempt():
        with suppress(FlymemError):
            yield
            passed.append(True)

    yield attempt
    assert passed, "every input was refused"


def json_values(keys=("a", "b"), scalars=SCALARS):
    def containers(inner):
        return st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(keys), inner, max_size=3)

    return st.recursive(scalars, containers, max_leaves=6)


def spelled_from(*pieces, most=8):
    """Random characters rarely get past a parser's first check; its own words do."""
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


DATES = spelled_from(
    *["2024", "0001", "9999", "12", "31", "01", "1e9", "May", "pm", "GMT", "Z", "T", "nan", "٣", "9" * 30],
    *["2024-05-08 ", "0001-01-01T00:00", "9999-12-31", "13:56", "+99:00", "+14:00", *" -/.:,+h"],
)


@st.composite
def damaged(draw, value):
    """A copy of a good JSON value in which one member is gone or is something else."""
    value = deepcopy(value)
    container, key = draw(st.sampled_from(list(_members(value))))
    container[key] = draw(json_values() | DATES)
    if draw(st.integers(0, 5)) == 0:
        del container[key]
    return value


def _members(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _members(value[key])

"""The recipes, in the real frameworks with scripted models. `make test-frameworks` runs these."""

import os

import pytest

from flymem import Memory

os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    HF_HUB_DISABLE_TELEMETRY="1",
)


@pytest.fixture
def memory(tmp_path):
    with Memory(tmp_path / "agent.db", namespace="users/me") as opened:
        yield opened


def said(records):
    return [(record.speaker, record.text) for record in records]

from tests.integrations.conftest import location, memory, write  # noqa: F401

import psycopg
import pytest

from tests.memory.helpers import opened


@pytest.fixture
def url(new_postgres_url):
    return new_postgres_url()


@pytest.fixture
def schema(url):
    return url.rpartition("=")[2]


@pytest.fixture
def memory(url):
    with opened(url) as memory:
        yield memory


@pytest.fixture
def admin(postgres, schema):
    """A plain connection that looks into the schema of `url`."""
    with psycopg.connect(postgres.url, autocommit=True, options=f"-c search_path={schema}") as connection:
        yield connection


@pytest.fixture
def publication(admin):
    admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    yield
    admin.execute("DROP PUBLICATION everything")


@pytest.fixture
def role_url(postgres, admin, schema):
    """The URL of the store for a role, named like the schema, that has no rights yet."""
    admin.execute(f"CREATE ROLE {schema} LOGIN PASSWORD 'word'")
    return f"postgresql://{schema}:word@127.0.0.1:{postgres.port}/postgres?schema={schema}"

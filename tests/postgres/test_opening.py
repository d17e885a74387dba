import logging
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from psycopg.conninfo import timeout_from_conninfo

from flymem import Memory
from flymem.errors import FlymemError, InputError, MismatchError, MissingExtraError, NotFoundError
from flymem.store.postgres.url import parse_url
from tests.cli.conftest import flymem  # noqa: F401
from tests.memory.helpers import opened

SECRET = "hunter2"


def tables(admin, schema):
    return admin.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", (schema,)).fetchall()


def test_another_programs_schema_is_refused_and_untouched(url, admin, schema):
    admin.execute(f"CREATE SCHEMA {schema}; CREATE TABLE profile AS SELECT 1 AS format")
    with pytest.raises(MismatchError, match="another program's tables"):
        opened(url)
    assert tables(admin, schema) == [("profile",)]


def test_a_store_lives_beside_tables_of_the_same_names(postgres, admin):
    admin.execute("CREATE TABLE public.memories AS SELECT 'theirs' AS text")
    with opened(postgres.url) as memory:
        memory.remember("ours")
        assert memory.clear() == 1
    assert admin.execute("TABLE public.memories").fetchall() == [("theirs",)]
    assert ("memories",) in tables(admin, "flymem")


def test_a_search_path_in_the_url_names_the_schema(postgres, memory, schema):
    memory.remember("here")
    with opened(f"{postgres.url}?options=-c%20search_path%3D{schema}") as same:
        assert len(same) == 1


def test_a_newer_format_is_refused(url, memory, admin):
    admin.execute("UPDATE profile SET format = format + 1")
    with pytest.raises(MismatchError, match="Upgrade flymem"):
        opened(url)


def test_a_missing_store_is_not_created_unasked(url, admin, schema):
    with pytest.raises(NotFoundError):
        Memory(url, create=False)
    assert not admin.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", (schema,)).fetchall()


def test_many_can_be_the_first(url):
    def open_and_write(n):
        with opened(url) as memory:
            memory.remember(f"note {n}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(open_and_write, range(8)))
    with opened(url) as memory:
        assert len(memory.recall("note")) == 8


def test_a_database_that_cannot_hold_all_text_is_refused(postgres, admin):
    admin.execute("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    with pytest.raises(MismatchError, match="LATIN1"):
        opened(postgres.url.removesuffix("postgres") + "latin")


def test_owning_a_schema_is_enough_and_a_password_can_be_given_either_way(postgres, admin, schema):
    admin.execute(
        f"CREATE ROLE plain LOGIN PASSWORD '{SECRET}@/?'; CREATE SCHEMA {schema} AUTHORIZATION plain"
    )
    place, encoded = f"127.0.0.1:{postgres.port}/postgres?schema={schema}", f"{SECRET}%40%2F%3F"
    for url in (f"postgresql://plain:{encoded}@{place}", f"postgres://plain@{place}&password={encoded}"):
        with opened(url) as memory:
            memory.remember("note")
            assert memory.stats().location == f"postgresql://plain@{place}"
            assert SECRET not in repr((memory, memory.stats()))


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://agent:{0}@{1}/postgres",
        "postgresql://agent@{1}/postgres?password={0}",
        "postgresql://agent:{0}%40{0}@{1}/absent",
        "postgresql://agent:{0}@{0}@{1}/postgres",
        "postgresql://agent:{0}/{0}@{1}/postgres",
        "postgresql://agent:{0}%zz@{1}/postgres",
        "postgresql://agent:{0}%ff@{1}/postgres",
        "postgresql://agent:{0} {0}@{1}/postgres",
        "postgresql://agent:{0}\0@{1}/postgres",
        "postgresql://agent:{0}@[{1}/postgres",
        "postgresql://agent:{0}/postgres",
        "postgresql://{1}?password={0}@{0}",
        "postgresql://{1}/postgres&password={0}",
        "postgresql://{1}/postgres?password={0}&{0}",
        "postgresql://agent:{0}@{1}/postgres?sslmode=never",
        "postgresql://agent:{0}@{1}/postgres?connect_timeout=soon",
        "postgresql://agent:{0}@{1}/postgres?schema=a;b",
        "postgresql://agent:{0}@{1}/postgres?pool_size={0}",
        "postgresql+psycopg://agent:{0}@{1}/postgres",
        " postgresql://agent:{0}@{1}/postgres",
        "host=127.0.0.1 password={0}",
    ],
)
def test_a_password_is_never_repeated(form, postgres, caplog, flymem, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG, "psycopg")
    url = form.format(SECRET, f"127.0.0.1:{postgres.port}")
    with pytest.raises(FlymemError) as raised:
        Memory(url)
    assert (raised.value.__cause__, raised.value.__context__) == (None, None)
    finished = flymem("remember", url, "note")
    assert SECRET not in repr((traceback.format_exception(raised.value), caplog.text, finished))
    assert (finished.code, list(tmp_path.iterdir())) == (1, [])


@pytest.mark.parametrize("convert", [Path, str.encode])
def test_a_url_of_another_type_is_refused_without_its_password(postgres, convert):
    with pytest.raises(InputError) as raised:
        Memory(convert(postgres.url))
    assert postgres.password not in str(raised.value)


def test_a_missing_driver_names_the_extra(url, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(MissingExtraError, match=r"\.\[postgres\]"):
        Memory(url)


def test_the_connect_timeout_comes_from_the_url_then_the_environment_then_the_default(monkeypatch):
    def seconds(query=""):
        return timeout_from_conninfo(parse_url(f"postgresql:///agents{query}").parameters)

    monkeypatch.delenv("PGCONNECT_TIMEOUT", raising=False)
    assert seconds() == 10
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "45")
    assert (seconds(), seconds("?connect_timeout=7")) == (45, 7)

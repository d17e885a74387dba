import pytest


@pytest.mark.parametrize(
    "url", ["postgresql://ada:hunter2@localhost/db", "postgres://localhost/db?password=hunter2"]
)
def test_a_url_typed_in_place_of_a_file_keeps_its_password(flymem, tmp_path, url):
    finished = flymem("import", tmp_path / "agent.db", url)
    assert finished.code == 1
    assert "hunter2" not in finished.out + finished.err

import pytest

from flymem import import_files
from flymem.errors import DataError
from tests.importers.conftest import texts


def column(store, write, cells, separator=";", **options):
    rows = [f'row {n}{separator}"{cell}"' for n, cell in enumerate(cells)]
    import_files(store, write("a.csv", "\n".join([f"text{separator}n", *rows])), **options)
    return [record.metadata.get("n") for record in store.list()]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1250.50", "-3", "0", ".5", "1e-05"], [1250.5, -3, 0, 0.5, 1e-05]),
        (["1.250,50", "42,75", "1 250,5", "2\u202f000"], [1250.5, 42.75, 1250.5, 2000]),
        (["1,250.50", "1,250", "900,000,000,000"], [1250.5, 1250, 9 * 10**11]),
        (["7", "NA", "NULL", "\\N", "#N/A", "nan", "-", ""], [7, *[None] * 7]),
        (["Nan", "none", "-", "NaN"], ["Nan", "none", "-", None]),
        *((cells, cells) for cells in (["007", "12"], ["9780306406157"], ["+15550100"], ["555 123 456"])),
        *((cells, cells) for cells in (["1", "two"], ["1e5"], ["1e+999"], ["1.5", "2,5"], ["٣"])),
    ],
)
def test_a_column_is_numbers_only_if_all_of_it_is(store, write, cells, values):
    assert list(map(repr, column(store, write, cells))) == list(map(repr, values))


def test_a_mark_that_could_be_either_is_not_guessed(store, write):
    with pytest.raises(DataError, match=r"'1\.250' in column 'n'.*--decimal"):
        column(store, write, ["1.250"])
    assert column(store, write, ["1.250"], decimal=",") == [1250]
    assert column(store.scope("commas"), write, ["1.250"], ",") == [1.25]
    import_files(store.scope("shown"), write("b.csv", "text;a;b\nx;1.250;2,5\n"))
    assert store.scope("shown").list()[0].metadata == {"a": 1250, "b": 2.5}


def test_a_table_that_grows_or_is_saved_again_adds_only_its_new_rows(store, write):
    import_files(store, write("a.csv", "text,n,shop\nrent,1250.50,NULL\n"))
    assert import_files(store, write("a.csv", "text,n,shop\nrent,1250.5,\nferry,free,\n")).added == 1


@pytest.mark.parametrize("rows", [["Buy milk", "Note, call the dentist", "Eggs, flour"], ["a", "Note,b"]])
def test_a_row_that_starts_with_note_is_no_header(store, write, rows):
    import_files(store, write("a.csv", "\n".join(["text", *rows])))
    assert texts(store) == rows
    with pytest.raises(DataError, match="no header"):
        import_files(store, write("b.csv", "\n".join(rows)))


def test_a_title_that_names_a_field_is_no_header(store, write):
    import_files(store, write("a.csv", "Notes\n\ntext,amount\nrent,3\n"))
    assert [(record.text, record.metadata) for record in store.list()] == [("rent", {"amount": 3})]


def test_excels_unicode_text_is_a_table_and_other_text_with_tabs_is_not(store, write):
    import_files(store, write("a.txt", "Author\tNote\r\nZoë\tCafé\r\n".encode("utf-16")))
    import_files(store, write("b.txt", "Notes\n\tone\n\ttwo\n"))
    assert [(r.speaker, r.text) for r in store.list()[:2]] == [("Zoë", "Café"), (None, "Notes")]

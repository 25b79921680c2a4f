import pytest

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.loader.grid_files import read_grid

CLEAN = "LR,NOTE\n1e-4,größer\n007,\n"


def read(tmp_path, content):
    (tmp_path / "grid.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    grid = read_grid("grid.csv", tmp_path)
    return [grid.names, *grid.rows]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", ", ").replace("\n", " \n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        ";;;\n;LR;NOTE;\n;;;\n;1e-4;größer;\n\n;007;;\n;;;\n",
        '"LR","NOTE"\n"1e-4","größer"\n"007",""\n',
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_reads_like_a_clean_one(tmp_path, content):
    assert read(tmp_path, content) == [["LR", "NOTE"], ["1e-4", "größer"], ["007", ""]]


def test_values_stay_as_typed(tmp_path):
    assert read(tmp_path, 'A;B\n0,5;"x;""y""\nz"\n') == [["A", "B"], ["0,5", 'x;"y"\nz']]
    assert read(tmp_path, "A\n0,5\n1;2\n") == [["A"], ["0,5"], ["1;2"]]


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        ("", 1, "no jobs"),
        ("\nA,B\n", 2, "no jobs"),
        ("0.1,32\n0.2,64\n", 1, "not a variable's name"),
        ("A,A\n1,2\n", 1, "two columns"),
        ("A,B\n1,2\n3\n", 3, "fewer values"),
        ("A,B\n0,5,2\n", 2, "no name"),
        ('A,B\n1,2\n"3,4\n5,6\n', 3, "not valid CSV"),
        ("A\nx\ngröß\n".encode("cp1252"), 3, "not valid UTF-8"),
        pytest.param("A\n" + "1\n" * 100_001, None, "more than 100,000", id="too-long"),
    ],
)
def test_a_mistake_is_named_at_its_line(tmp_path, content, line, message):
    with pytest.raises(InvalidInputError) as raised:
        read(tmp_path, content)
    (found,) = raised.value.diagnostics
    assert (found.span.line or None, message in found.message) == (line, True), found

import pytest

pytest.importorskip("remotezip", reason="the generator needs the lint dependency group")

from include.generate import first_version, history_lines, pxd_lines, python_lines
from include.headers import Release, parse_enums, read_release, version_number


def releases(name, values, mark=None):
    """Make up four releases, in which a constant has a value, or with None is absent."""
    marks = {} if mark is None else {name: mark}
    return [
        Release(version, {"a.h": {"e_t": {} if value is None else {name: value}}}, marks)
        for version, value in zip([8500, 8900, 90100, 90500], values, strict=True)
    ]


@pytest.mark.parametrize(
    ("body", "members"),
    [
        ("A, B, C", {"A": 0, "B": 1, "C": 2}),
        ("A = 5, B, C = 2,", {"A": 5, "B": 6, "C": 2}),
        ("A = 0x10, B = 3U, C = -1", {"A": 16, "B": 3, "C": -1}),
        ("A = 4, B = A, C", {"A": 4, "B": 4, "C": 5}),
        ("A, /* X = 1, }\n */ B, // Y,\n C", {"A": 0, "B": 1, "C": 2}),
        ("A CUDNN_DEPRECATED_ENUM = 7, B", {"A": 7, "B": 8}),
    ],
)
def test_parser_numbers_members_as_c_does(body, members):
    assert parse_enums(f"int f(); typedef enum tag {{ {body} }} e_t;") == {"e_t": members}


@pytest.mark.parametrize(("release", "number"), [("8.9.7", 8907), ("9.10.2", 91002)])
def test_version_numbers_follow_each_majors_scheme(release, number):
    assert version_number(*release.split(".")) == number


@pytest.mark.parametrize(
    ("name", "values", "mark", "expected"),
    [
        pytest.param("CUDNN_A", [1, 1, 1, 1], 90000, 0, id="always there"),
        pytest.param("CUDNN_A", [None, None, 1, 1], None, 90100, id="added"),
        pytest.param("CUDNN_A", [1, None, 1, 1], None, 90100, id="dropped and restored"),
        pytest.param("CUDNN_A", [2, 2, 2, 1], None, 90500, id="renumbered"),
        pytest.param("CUDNN_STATUS_A", [2, 2, 1, 1], None, 0, id="status renumbered"),
        pytest.param("CUDNN_A", [None, None, None, 1], 90300, 90300, id="mark between wheels"),
        pytest.param("CUDNN_A", [None, 1, 1, 1], 90000, 8900, id="mark too late"),
        pytest.param("CUDNN_A", [None, None, None, 1], 90000, 90500, id="mark too early"),
    ],
)
def test_first_version(name, values, mark, expected):
    assert first_version(name, releases(name, values, mark)) == expected


def test_a_cached_release_is_read_with_its_marks(tmp_path):
    (tmp_path / "90500").mkdir()
    (tmp_path / "90500" / "cudnn_graph.h").write_text(
        "typedef enum {\n CUDNN_A,\n CUDNN_B = 3, /**< New. @since cuDNN 9.4.0 */\n} e_t;"
    )
    release = read_release(90500, "", tmp_path)
    assert (release.constants, release.marks) == ({"CUDNN_A": 0, "CUDNN_B": 3}, {"CUDNN_B": 90400})


def executed(lines):
    namespace = {}
    exec("\n".join(lines), namespace)
    return namespace


def test_pxd_dates_only_new_constants():
    lines = list(pxd_lines({"e_t": {"A": 0, "B": 3}}, {"A": 0, "B": 90400}))
    assert lines[-2:] == ["    A = 0", "    B = 3  # since 90400"]


def test_python_members_are_also_at_the_top_level():
    module = executed(python_lines({"e_t": {"A": 0, "B": 3}}))
    assert module["B"] is module["e_t"](3)
    assert module["__all__"] == ["e_t", "A", "B"]


def test_history_translates_the_statuses_of_8():
    name = "CUDNN_STATUS_A"
    made_up = releases(name, [3, 3, 2000, 2000])
    module = executed(history_lines({"cudnnStatus_t": {name: 2000}}, {name: 0}, made_up))
    assert (module["STATUS_FROM_8"], module["NEWEST_KNOWN"]) == ({3: 2000}, 90500)

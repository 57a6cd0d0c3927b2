import pytest
from hypothesis import given
from hypothesis import strategies as st

from senti_ray.readers.protocol import PROBLEM
from tests.readers.reading import read_rows, write_file

FILES = {  # the header, a good row, and bad ones
    "a.csv": ("id,text", '{},"two\nlines"', ["1", "1,a,b", '1,"open', '1,"a" b']),
    "a.tsv": ("id\ttext", "{}\tplain", ["1", "1\ta\tb"]),
    "a.jsonl": (
        "",
        '{{"id": "{}", "text": "a"}}',
        ['{"id": "cut', "null", "[1]", '{"a": 1} {"a": 2}'],
    ),
    "a.txt": (None, "__label__{} text", ["__label__a __label__b text"]),
}


@pytest.mark.parametrize("name", FILES)
@given(st.data(), st.integers(1, 300), st.sampled_from(["\n", "\r\n"]))
def test_a_malformed_row_keeps_its_index_and_reports_its_line(
    tmp_path_factory, name, data, size, ending
):
    header, good, malformed_records = FILES[name]
    records = [good.format(row) for row in range(20)]
    bad = data.draw(st.lists(st.integers(0, 19), min_size=1, max_size=3, unique=True))
    for row in bad:
        records[row] = data.draw(st.sampled_from(malformed_records))
    above = [] if header is None else [header]
    path = write_file(tmp_path_factory.getbasetemp(), name, ending.join([*above, *records, ""]))
    rows = read_rows(path, size, 2)
    assert len(rows) == 20
    for number, row in enumerate(rows):
        if number in bad:
            line = len("\n".join([*above, *records[:number], "x"]).splitlines())
            assert row[PROBLEM.name].startswith(f"{path}, line {line}: ")
            assert row["text"] is None
        else:
            assert (row.get("id") or row["label"], row.get(PROBLEM.name)) == (str(number), None)

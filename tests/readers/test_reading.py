import csv
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from senti_ray import InputError
from senti_ray.readers import shards
from senti_ray.readers.listing import list_inputs
from senti_ray.readers.source import open_files
from senti_ray.schema.options import InputOptions
from tests.readers.reading import read_rows, write_file

CELLS = st.lists(st.sampled_from([*'a0 ,;\t"\n\ré好\x85', "NA", "\r\n"]), max_size=6).map("".join)
ROWS = st.lists(st.fixed_dictionaries({"id": st.just("007"), "text": CELLS}), min_size=1)
SHARDING = st.tuples(st.integers(1, 200), st.integers(1, 4))


@given(
    ROWS,
    SHARDING,
    st.sampled_from(",;|\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
)
def test_csv_round_trips_for_any_range_size(
    tmp_path_factory, rows, sharding, delimiter, ending, encoding, is_compressed
):
    lines = []
    for cells in [("id", "text"), *((row["id"], row["text"]) for row in rows)]:
        csv.writer(line := io.StringIO(), delimiter=delimiter).writerow(cells)
        lines.append(line.getvalue().removesuffix("\r\n") + ending)
    data = "".join(lines).encode(encoding)
    name, data = ("r.csv.gz", gzip.compress(data)) if is_compressed else ("r.csv", data)
    assert read_rows(write_file(tmp_path_factory.getbasetemp(), name, data), *sharding) == rows


@given(
    ROWS, SHARDING, st.sampled_from(["\n", "\r\n", "\n\n"]), st.sampled_from(["utf-8-sig", "utf-8"])
)
def test_json_lines_round_trip_for_any_range_size(
    tmp_path_factory, rows, sharding, ending, encoding
):
    data = ending.join(json.dumps(row, ensure_ascii=False) for row in rows).encode(encoding)
    assert read_rows(write_file(tmp_path_factory.getbasetemp(), "r.jsonl", data), *sharding) == rows


@given(ROWS, SHARDING, st.integers(1, 50))
def test_parquet_round_trips_for_any_range_size(tmp_path_factory, rows, sharding, group):
    path = tmp_path_factory.getbasetemp() / "r.parquet"
    pq.write_table(pa.Table.from_pylist(rows), path, group)
    assert read_rows(path, *sharding) == rows


@given(ROWS, SHARDING, st.sampled_from([None, 1]))
def test_a_json_array_round_trips_for_any_range_size(tmp_path_factory, rows, sharding, indent):
    rows = [{**row, "id": '}]\\"{\\', "more": {"a": [1]}} for row in rows]
    assert (
        read_rows(
            write_file(tmp_path_factory.getbasetemp(), "r.json", json.dumps(rows, indent=indent)),
            *sharding,
        )
        == rows
    )


@given(st.lists(st.text('a "é\x85'), min_size=1), SHARDING, st.sampled_from(["\n", "\r\n", "\r"]))
def test_lines_round_trip_for_any_range_size(tmp_path_factory, texts, sharding, ending):
    path = write_file(tmp_path_factory.getbasetemp(), "r.txt", ending.join(texts) + ending)
    assert [row["text"] for row in read_rows(path, *sharding)] == texts


def get_text(row):
    return next(row[name] for name in ("text", "Review", "Review Text") if name in row)


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", "Export of May\n\nid,Review Text\n1,good\n\n  \n2,NA", ["good", "NA"]),
        ("a.csv", "sep=;\r\nid;text\r\n1;good, really\r\n", ["good, really"]),
        ("a.csv", 'text\ngood\n\n""\nnull\n', ["good", "", "", "null"]),
        ("a.csv", ',text\n0,a 5" disk\n', ['a 5" disk']),
        ("a.tsv", 'id\ttext\n1\t"Alien" is good\n2\t"so\n', ['"Alien" is good', '"so']),
        ("a.tsv", 'id\ttext\n1\t"open\n2\tshut"\n', ['"open', 'shut"']),
        ("a.tsv", 'id\ttext\n1\t"two\nlines ""here"""\n', ['two\nlines "here"']),
        ("a.csv", "id,text\n", []),
        ("a.csv", "text\ngood;\nbad;\n", ["good;", "bad;"]),
        ("a.csv", "Reviews\nid;text\n1;good\n;\n2;bad\n", ["good", "bad"]),
        ("a.csv", "Reviews,,\nid,n,text\n1,1,good\n", ["good"]),
        ("a.csv", "Made on,1 May\nid,text\n1,good\n", ["good"]),
        ("a.csv", "id,text,\n1,good\n2,bad\n", ["good", "bad"]),
        ("a.csv", "id,text\n1,good,\n2,bad,\n", ["good", "bad"]),
        ("a.csv", 'Review\ngood, really\n"so, so"\nbad\n', ["good, really", "so, so", "bad"]),
        ("a.csv", '\ufeff1|very good\n0|"a|b c"\n', ["very good", "a|b c"]),
        (
            "a.txt",
            '"So good\t1\nbad\x85 one\t0\nok then"\t1\n',
            ['"So good', "bad\x85 one", 'ok then"'],
        ),
        ("a.txt", "id,text\n1,good\n", ["good"]),
        (
            "a.txt",
            'Good, really\r\n\r\n"Bad", it is\rtext',
            ["Good, really", "", '"Bad", it is\rtext'],
        ),
        ("a.txt", "__label__1\tgood\nbad one __label__0\n", ["good", "bad one"]),
        ("a.json", '\n[\n "good",\n "a ] b"\n]\n', ["good", "a ] b"]),
        ("a.json", '{\n "text": "good"\n}\n{\n "text": "bad"\n}\n', ["good", "bad"]),
    ],
)
def test_common_file_variants_give_the_same_texts(tmp_path, name, content, texts):
    assert [get_text(row) for row in read_rows(write_file(tmp_path, name, content))] == texts


def test_json_keeps_dates_long_ids_and_late_keys(tmp_path):
    first = {"text": "a", "day": "2020-01-02", "id": 2**62 + 1, "more": None}
    last = {"text": None, "day": "2020-01-03", "id": 1, "more": {"on": "2020-01-02"}}
    lines = [json.dumps({k: v for k, v in first.items() if v})] * 20 + [json.dumps(last)]
    assert read_rows(write_file(tmp_path, "a.jsonl", "\n".join(lines)), 100) == [first] * 20 + [
        last
    ]


def test_json_with_nan_and_unpaired_surrogates_is_read(tmp_path):
    rows = [{"text": float("nan"), "n": 1}, {"text": "cut \ud83d", "n": 0.5}, {"text": "👍"}]
    result = read_rows(write_file(tmp_path, "a.jsonl", "\n".join(map(json.dumps, rows))))
    assert [(*row.values(),) for row in result] == [(None, 1), ("cut \ufffd", 0.5), ("👍", None)]


def test_files_with_other_orders_and_widths_of_columns_share_a_schema(tmp_path):
    small = {"n": pa.array([1], pa.int8()), "text": pa.array(["a"]).dictionary_encode()}
    pq.write_table(pa.table(small), tmp_path / "1.parquet")
    pq.write_table(pa.table({"text": ["b"], "n": [999], "new": [True]}), tmp_path / "2.parquet")
    assert read_rows(tmp_path) == [
        {"n": 1, "text": "a", "new": None},
        {"n": 999, "text": "b", "new": True},
    ]
    write_file(tmp_path, "3.csv", "text,n\nc,007\n")
    with pytest.raises(InputError, match=r"3\.csv differs in type.*Field n"):
        read_rows(tmp_path)


def test_invalid_utf8_late_in_a_file_asks_for_the_encoding(tmp_path):
    path = write_file(
        tmp_path, "a.csv", ("text\n" + "plain\n" * 300_000 + "café\n").encode("cp1252")
    )
    with pytest.raises(InputError, match=r"a\.csv.*encoding='cp1252'"):
        read_rows(path)
    assert read_rows(path, encoding="cp1252")[-1] == {"text": "café"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'id,text\n1,ok\n2,"cut sho', "line 3: its quotes do not pair up.*truncated"),
        ("a.csv", "id,text,n\n1,ok,1\n2,cut", "line 3: it has fewer than the table's 3.*truncated"),
        ("a.csv", "id,text\n" + "1,a,b\n2,c\n" * 9, "line 2: it has more.*9 of 18 rows"),
        ("a.csv", "text\n" + "good,1\n" * 9, "line 2: it has more"),
        ("a.csv", "id,opinion\n1,ok\n", "no text column.*'opinion'.*text_column"),
        ("a.csv", "Export\nid,opinion\n1,ok\n2,so\n", "no text column.*'id', 'opinion'"),
        ("a.csv", "good,1\nreview,0\nbad,1\n", "no text column.*by number"),
        ("a.csv", "review,comment\na,b\n", "several text columns"),
        ("a.csv", "", "is empty"),
        pytest.param("a.csv", "text" + ",c" * 20_000, "over 16,384 columns", id="wide"),
        ("a.jsonl", "\n", "is empty"),
        ("a.csv.gz", gzip.compress(b"text\n" + b"words\n" * 99)[:-12], "damaged or truncated"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": "cut', "line 3.*truncated"),
        ("a.json", '[{"text": "a"}, {"text": "b"}', "never closes"),
        ("a.json", '[{"text": "a"},\n {"text": "b', "line 2.*never closes"),
        pytest.param("a.jsonl", '{"text": ' + "[" * 10**6, "nested over 32", id="deep"),
        pytest.param(
            "a.jsonl",
            "".join(f'{{"m": {{"{n}": 1}}}}\n' for n in range(9999)),
            "1,000 different keys",
            id="keys",
        ),
        ("a.xlsx", "PK and no more", "not a readable workbook"),
        ("pos/all.txt", "good\nfine\n", "one review, or one review per line"),
        ("a.jsonl", '{"text": 5}', "holds int64, which is no text"),
        ("a.parquet", "PAR1 and no more", "damaged or truncated"),
        ("a.pdf", "text", "no format"),
    ],
)
def test_an_unreadable_file_is_named_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as error:
        read_rows(write_file(tmp_path, name, content))
    assert name in str(error.value)


def test_one_large_row_group_is_split_evenly(tmp_path, small_shards):
    table = pa.table({"text": [f"review {number:92}" for number in range(4000)]})
    pq.write_table(table, tmp_path / "a.parquet")
    source = open_files(list_inputs(tmp_path), InputOptions())
    sizes = [len(task) for task in shards.group_into_tasks(source.shards, 4)]
    assert len(sizes) == 4
    assert min(sizes) > 20


def test_values_that_fit_no_one_type_become_text(tmp_path):
    lines = [
        '{"text": "a", "id": 1, "n": true}',
        '{"text": 5, "id": 123456789012345678901, "n": 1}',
    ]
    for size in (10, 1000):
        result = read_rows(write_file(tmp_path, "a.jsonl", "\n".join(lines)), size)
        assert [(*row.values(),) for row in result] == [
            ("a", "1", "true"),
            ("5", "123456789012345678901", "1"),
        ]


def test_a_number_picks_a_column(tmp_path):
    path = write_file(tmp_path, "a.csv", "good,x,2\nbad,y,1\n")
    assert [row["text"] for row in read_rows(path, text_columns=("2",))] == ["x", "y"]
    path = write_file(tmp_path, "a.csv", "n,opinion\n1,good\n")
    assert read_rows(path, text_columns=("2",)) == [{"n": "1", "opinion": "good"}]


def test_imdb_directories_give_one_review_per_file(tmp_path):
    files = {
        "neg/10_1.txt": "bad\nvery\n",
        "neg/9_2.txt": "dull",
        "pos/a.txt": "good",
        "unsup/0_0.txt": "so",
    }
    for name, text in (files | {"urls_pos.txt": "a link", "labeledBow.feat": "0:1"}).items():
        write_file(tmp_path, name, text)
    assert [(row["text"], row["label"]) for row in read_rows(tmp_path)] == [
        ("dull", "neg"),
        ("bad\nvery", "neg"),
        ("good", "pos"),
        ("so", None),
    ]


def test_partition_values_become_columns(tmp_path):
    write_file(tmp_path, "day=1/shop=007%2Fa/a.csv", "text\na\n")
    write_file(tmp_path, "day=1/shop=__HIVE_DEFAULT_PARTITION__/a.csv", "text\nb\n")
    assert read_rows(tmp_path / "day=1", output_partitions=("day",)) == [
        {"text": "a", "shop": "007/a"},
        {"text": "b", "shop": None},
    ]


@pytest.mark.parametrize("codec", ["gzip", "bz2", "zstd"])
def test_compressed_text_is_read(tmp_path, codec):
    path = tmp_path / f"a.jsonl.{ {'gzip': 'gz', 'zstd': 'zst'}.get(codec, codec) }"
    with pa.output_stream(path) as stream:
        stream.write(b'{"text": "a"}\n' * 50)
    assert read_rows(path, 100, 2) == [{"text": "a"}] * 50

"""Tables with titles, several header rows, other quotes and unusual names."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from senti_ray import InputError
from tests.readers.reading import read_labelled_rows, read_rows, write_file

TEXTS = ["The lamp broke in a week.", "A very good desk for the price.", "It does what it says."]
STARS = ["1", "5", "5"]
EXPECTED = list(zip(TEXTS, STARS, strict=True))


def format_table(header, row):
    rows = (row.format(n=n + 1, text=text, stars=stars) for n, (text, stars) in enumerate(EXPECTED))
    return "\n".join([header, *rows, ""])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Reviews, March export\n\nrating,Review", "{stars},{text}"),
        ("Reviews, March export\nrating,Review", "{stars},{text}"),
        ("Reviews,March\nrating,Review", "{stars},{text}"),
        ("Our shop, by month, 2026\nid,stars,opinion", "{n},{stars},{text}"),
        (
            "Start Date,Q1,Q2\nStart Date,How many stars do we earn?,Why?\n"
            + ",".join(['"{""ImportId"":1}"'] * 3),
            "2026-03-0{n}T10:00:00Z,{stars},{text}",
        ),
        ("Respondent,Day,Rating,Why?\n,,Response,Open-Ended Response", "{n},1/3/26,{stars},{text}"),
        ("Reviews,March\nby,Review,my score", "u{n},{text},{stars}"),
        ("Export,March,all\nby,Review,my score", "u{n},{text},{stars}"),
        ("ResponseId,rating,comment\nResponse ID,From 1 to 5,Why?", "R{n},{stars},{text}"),
        (
            "StartDate,Q1,Q2\n\nStart Date,How many stars do we earn?,Why?\n",
            "{n} March 2026 10:00,{stars},{text}",
        ),
        ("rating,text,score", "4.5,{text},{stars}"),
        ("sentiment,text,score", "0.9{n},{text},{stars}"),
        ("reviews,rating,review_text,review_rating", "212,4,{text},{stars}"),
        ("rating,text,stars", "4.{n},{text},{stars}"),
        ("rating,text,user_rating", "4.5,{text},{stars}"),
        ("rating,text,stars", ",{text},{stars}"),
        ("content,score,thumbsUpCount,replyContent", "{text},{stars},{n},Thank you for this {n}"),
        ("Rating,Review Text,Recommended,food_rating", "{stars},{text},1,{n}"),
        ("review_title,review_content,airline_sentiment", "My view {n},{text},{stars}"),
        (
            "Average_Score,Negative_Review,Positive_Review,Reviewer_Score",
            "7,No Negative,{text},{stars}",
        ),
        ("pros,cons,overall", ",{text},{stars}"),
    ],
)
def test_the_text_and_the_label_need_no_option(tmp_path, header, row):
    assert read_labelled_rows(write_file(tmp_path, "a.csv", format_table(header, row))) == EXPECTED


@pytest.mark.parametrize("name", ["recommended", "voted_up", "Liked"])
def test_a_yes_or_no_is_a_label(tmp_path, name):
    path = write_file(tmp_path, "a.csv", f"text,votes_up,{name}\ngood,1,True\nbad,0,False\n")
    assert read_labelled_rows(path) == [("good", "True"), ("bad", "False")]


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("text,score", "{text},{n}37", "no label column"),
        ("text,food_rating,room_rating", "{text},{n},{stars}", "several label columns"),
        ("id,Q1,Q2", "{n},{text},{text}", r"several text columns \('Q1', 'Q2'\)"),
        ("Al,This is my first review of a lamp", "u{n},{text}", "no text column.*by number"),
        ("name,reviews,rating", "Cafe,{n},{stars}", "no text column"),
    ],
)
def test_ambiguous_columns_are_an_error(tmp_path, header, row, message):
    with pytest.raises(InputError, match=message):
        read_labelled_rows(write_file(tmp_path, "a.csv", format_table(header, row)))


def test_a_survey_column_is_also_known_by_its_question(tmp_path):
    content = format_table(
        "StartDate,Q1,Q2,Q3\nStart Date,Overall?,What was good?,And bad?",
        "{n},{stars},{text},so so",
    )
    options = {"text_columns": ("What was good?",), "label_column": "Q1"}
    assert read_labelled_rows(write_file(tmp_path, "a.csv", content), **options) == EXPECTED


@pytest.mark.parametrize("first", ["good,,", "good,N/A,N/A", "good,five,1", ",,"])
def test_a_first_row_with_missing_values_is_not_a_header(tmp_path, first):
    path = write_file(
        tmp_path, "a.csv", f"text,stars,votes,by\n{first},Al\nbad,1,2,Bo\nso,3,4,Cy\n"
    )
    assert [row["by"] for row in read_rows(path)] == ["Al", "Bo", "Cy"]


@pytest.mark.parametrize(
    "content",
    [
        "review,good lamp\nreview,bad desk\nquestion,how much\n",
        "review,good lamp\nanswer,bad desk\nquestion,how much\n",
        "1,review,5\n2,bad desk,1\n3,how much,2\n",
    ],
)
def test_a_headerless_table_keeps_a_first_row_that_says_review(tmp_path, content):
    result = read_rows(write_file(tmp_path, "a.csv", content), text_columns=("2",))
    assert [row["text"] for row in result] == [line.split(",")[1] for line in content.splitlines()]


@pytest.mark.parametrize(
    "lines",
    [
        ["Yes, I loved it", "No, it broke at once", "Yes, a fine lamp", "No, never again"],
        ["I loved it, thanks", "It broke at once, sadly", "A fine lamp, thanks"],
        ["Review, as promised", "Good, and cheap", "Bad, and late"],
    ],
)
def test_reviews_with_a_comma_each_stay_whole(tmp_path, lines):
    assert read_rows(write_file(tmp_path, "a.txt", "\n".join(lines))) == [
        {"text": line} for line in lines
    ]


@pytest.mark.parametrize("row", ["{text}, {stars}", "{stars},{text}", "{text};{stars}"])
def test_lines_with_labels_are_still_a_table(tmp_path, row):
    assert (
        read_labelled_rows(write_file(tmp_path, "a.txt", format_table("", row).lstrip()))[0][0]
        == TEXTS[0]
    )


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(("name", "header"), [("a.txt", []), ("a.csv", ["text"])])
@pytest.mark.parametrize("size", [1, 1000])
def test_a_lone_carriage_return_stays_in_its_review(tmp_path, name, header, ending, size):
    texts = ["good\rvery", "bad", "so\r\rso"]
    path = write_file(tmp_path, name, ending.join([*header, *texts, ""]))
    assert [row["text"] for row in read_rows(path, size)] == texts


@given(st.lists(st.text('a "\\,\n', min_size=1), min_size=1), st.integers(1, 99))
def test_quotes_may_be_escaped_with_a_backslash(tmp_path_factory, texts, size):
    texts = ['a "b" c', *texts]
    cells = (text.replace("\\", "\\\\").replace('"', '\\"') for text in texts)
    content = "text,path\n" + "".join(f'"{cell}",C:\\a\n' for cell in cells)
    result = read_rows(write_file(tmp_path_factory.getbasetemp(), "r.csv", content), size)
    assert result == [{"text": text, "path": "C:\\a"} for text in texts]


def test_two_spellings_of_a_name_are_one_column(tmp_path):
    write_file(tmp_path, "1.csv", "Text,Star Rating\ngood,5\n")
    write_file(tmp_path, "2.csv", "star_rating,text\n1,bad\n")
    assert read_rows(tmp_path) == [
        {"Text": "good", "Star Rating": "5"},
        {"Text": "bad", "Star Rating": "1"},
    ]


def test_a_title_with_a_comma_may_stand_above_one_column(tmp_path):
    path = write_file(tmp_path, "a.csv", format_table("Reviews, March export\nReview", "{text}"))
    assert read_rows(path) == [{"Review": text} for text in TEXTS]

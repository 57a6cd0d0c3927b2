import pyarrow as pa
import pytest

from senti_ray import InputError
from senti_ray.summary.periods import DateProfile


def parse_periods(*values, period="day", date_order=None):
    column = pa.chunked_array([values], pa.string())
    calendar = DateProfile.from_column(column).infer_calendar("date", period, date_order)
    return list(map(calendar.format_period, calendar.assign_periods(column).tolist()))


FORMATS_OF_ONE_DAY = [
    *("2018-07-31", "2018-07-31T23:59:59.5-07:00", " 2018/7/31 11:05 PM", "2018.07.31", "20180731"),
    *("31-Jul-18", "31JUL2018", "July 31st, 2018", "2018-Jul-31", "Jul 31, '18"),
    *("Tuesday, 31 July 2018 at 9:30am", "Tue Jul 31 12:00:00 +0000 2018"),
    *("Reviewed in the United States on July 31, 2018", "31 July 2018, long ago"),
    *("7/31/2018", "7/31/18 0:00", "07 31, 2018", "2018年7月31日", "43312", "43312.75"),
    *("1533038400", "1533038400.0", "1533038400000", "1533038400000000000", "1.5330384e+09"),
    *("31. Juli 2018", "Rezension aus Deutschland vom 31. Juli 2018", "mar. 31 juil. 2018"),
    *("martes, 31 de julio de 2018", "31 luglio 2018", "31 lipca 2018", "31 июля 2018 г."),
]


def test_common_date_formats_are_parsed():
    for value in [*FORMATS_OF_ONE_DAY, "31.07.2018", "31/07/18"]:
        assert parse_periods(value) == ["2018-07-31"], value
    assert set(parse_periods(*FORMATS_OF_ONE_DAY)) == {"2018-07-31"}


def test_month_names_are_parsed_with_or_without_accents():
    values = "14. März 2024", "14-Mrz-24", "1er fevrier 2024", "3 AOÛT 2024", "5 ago 2024"
    expected = ["2024-03-14", "2024-03-14", "2024-02-01", "2024-08-03", "2024-08-05"]
    assert parse_periods(*values) == expected
    assert parse_periods("enero de 2025", period="month") == ["2025-01"]


def test_relative_dates_and_placeholders_are_undated_in_any_number():
    values = "3 days ago", "Yesterday", "1 year 11 months ago", "vor 2 Wochen", "Unknown", "Aug 4"
    assert parse_periods("Aug 4, 2025", *values) == ["2025-08-04"] + [None] * len(values)


def test_one_unambiguous_date_determines_the_order_of_the_column():
    assert parse_periods("01/02/2024", "13/02/2024")[0] == "2024-02-01"
    assert parse_periods("01/02/2024", "02/13/2024")[0] == "2024-01-02"
    assert parse_periods("01/02/2024", date_order="dmy") == ["2024-02-01"]
    assert parse_periods("01/02/2024", period="year") == ["2024"]


@pytest.mark.parametrize(
    ("values", "date_order", "message"),
    [
        (["01/02/2024", "2024-05-20"], None, "ambiguous: '01/02/2024'.*date_order='dmy'"),
        (["24-03-15"], None, "ambiguous"),
        (["13/02/2024", "02/13/2024"], None, "mixes"),
        (["02/13/2024"], "dmy", "no date with date_order='dmy'"),
        (["March 2024"], None, "Pass period='month'"),
        (["Jul-18"], None, "is no date"),
        (["3"], None, "is no date"),
        (["2 weeks ago"], None, "is no date"),
        (["2024-03-01", "45 March 2024"], None, "'45 March 2024', which is no date"),
        (["2024-03-01", "3 Brumaire 24"], None, "is no date"),
        ([None, "n/a"], None, "no dates"),
    ],
)
def test_ambiguous_or_malformed_dates_are_rejected(values, date_order, message):
    with pytest.raises(InputError, match=message):
        parse_periods(*values, date_order=date_order)


def test_periods_have_iso_names():
    names = {"week": "2025-W01", "month": "2024-12", "quarter": "2024-Q4", "year": "2024"}
    assert {period: parse_periods("2024-12-30", period=period)[0] for period in names} == names
    months = parse_periods("2024-03", "03/2024", "Mar 2024", "202403", "", period="month")
    assert months == ["2024-03"] * 4 + [None]
    assert parse_periods("Q2 2024", "2024-Q2", period="quarter") == ["2024-Q2"] * 2

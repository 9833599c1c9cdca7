import datetime

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from pandas.testing import assert_frame_equal

import shapaudit as sa
from shapaudit.io.files import load_table

CLEAN = """\
policy,start,region,age,insured,postcode,cover
P1,2024-01-15,North,34,12500.5,01234,None
P2,2024-02-03,Île,51,8000,10115,Full
P3,2024-03-28,North,,1250000.25,02999,NA
P4,2023-11-30,North,63,-950.75,01234,Full
"""
EXPECTED = pd.DataFrame(
    {
        "policy": pd.Categorical(["P1", "P2", "P3", "P4"]),
        "start": np.array(["2024-01-15", "2024-02-03", "2024-03-28", "2023-11-30"], "M8[us]"),
        "region": pd.Categorical(["North", "Île", "North", "North"]),
        "age": [34, 51, np.nan, 63],
        "insured": [12500.5, 8000, 1250000.25, -950.75],
        "postcode": pd.Categorical(["01234", "10115", "02999", "01234"]),
        "cover": pd.Categorical(["None", "Full", "NA", "Full"]),
    }
)
SEMICOLONS = CLEAN.replace(",", ";")


def dated(layout):
    text = CLEAN
    for day in EXPECTED["start"]:
        text = text.replace(f"{day:%Y-%m-%d}", day.strftime(layout))
    return text


MESSY = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1250000", "1.250.000"),
    "thousands commas": CLEAN.replace("1250000.25", '"1,250,000.25"').replace("8000", '"8,000"'),
    "thousands spaces": CLEAN.replace("1250000", "1\xa0250 000"),
    "accounting": CLEAN.replace("-950.75", "(£950.75)").replace("8000", "£8000"),
    "title rows": "Motor book, 2024\n\n" + CLEAN,
    "padded title": "Motor book;;;;;;\n;;;;;;\n" + SEMICOLONS,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("P3", "\n  \n,,,,,,\nP3") + ",,,,,,\n\n",
    "stray spaces": CLEAN.replace(",", " , ").replace("Full", '"Full"').replace('" \n', '"\n'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "letter case": CLEAN.replace("North", "NORTH", 1),
    "decomposed accent": CLEAN.replace("Î", "I\u0302"),
    "missing marker": CLEAN.replace("North,,", "North,#N/A,"),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%Y"),
    "dotted dates": dated("%d.%m.%Y %H:%M"),
    "month names": dated("%d-%b-%y"),
    "sas dates": dated("%d%b%Y"),
    "long month names": dated('"%B %d, %Y"'),
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, /, **options):
        path = tmp_path / "book.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return sa.read_table(path, **options)

    return write_and_read


def same(frame, expected=EXPECTED):
    assert_frame_equal(frame, expected, check_column_type=False)


@pytest.mark.parametrize("kind", MESSY)
def test_a_messy_file_gives_the_clean_frame(read, kind):
    same(read(MESSY[kind]))


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        (CLEAN.encode("cp1252"), "not utf-8 text.*`encoding`", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "`encoding`", {"encoding": "utf-16"}),
        (CLEAN + "Total,,,,1269550,,\n", "'Total' in data row 5.*totals", {"skip_footer": 1}),
        (CLEAN + ",,,,1269550,,\n", "one cell filled", {"skip_footer": 1}),
        (CLEAN + ",,,148,1269550,,\n", "sum of the others", {"skip_footer": 1}),
        (CLEAN + "\n(4 rows affected)\n", "Row 7 .* has 1 cells", {"skip_footer": 1}),
        (
            CLEAN.replace("North,,", "North,unknown,"),
            "'age' has 'unknown' in data row 3",
            {"missing": ["unknown"]},
        ),
        (dated("%d/%m/%y"), "'start' has '15/01/24'.*`day_first`", {"day_first": True}),
        ("a,b,c,d,e,f,g\n" + CLEAN, "in data row 1", {"header_row": 2}),
    ],
)
def test_the_message_names_the_option_that_settles_it(read, text, message, options):
    with pytest.raises(sa.InputError, match=message):
        read(text)
    same(read(text, **options))


def test_day_and_month_are_never_guessed(read):
    text = "start,n\n01/02/2024,1\n03/03/2024,2\n"
    with pytest.raises(sa.InputError, match=r"'start' has '01/02/2024'.*`day_first`"):
        read(text)
    assert read(text, day_first=True)["start"].dt.month.tolist() == [2, 3]
    assert read(text, day_first=False)["start"].dt.month.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_a_decimal_mark_is_never_guessed(read, cell, point, comma):
    text = f"cost;n\n950;1\n{cell};2\n"
    with pytest.raises(sa.InputError, match=f"'cost' has '{cell}' in data row 2.*`decimal`"):
        read(text)
    assert read(text, decimal=".")["cost"].tolist() == [950, point]
    assert read(text, decimal=",")["cost"].tolist() == [950, comma]
    assert read(text.replace(";1\n", ";0.5\n"))["cost"].tolist() == [950, point]
    assert read(text.replace(";1\n", ";0,5\n"))["cost"].tolist() == [950, comma]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no data rows"),
        ("a,a\n1,2\n", "more than one column called 'a'"),
        (CLEAN.split("\n", 1)[1], "looks like data"),
        (CLEAN.replace("region", ""), "looks like data"),
        (CLEAN.replace(",Full\nP3", "\nP3"), "Row 3 .* has 6 cells"),
        (CLEAN.replace("8000", "8,000"), "Row 3 .* has 8 cells"),
        (CLEAN.replace("None", '"None'), "quotation mark"),
        (CLEAN.replace("None", '"None').replace("NA", 'NA"'), "quotation mark"),
        (CLEAN.replace("8000", "8O00"), "'insured' has '8O00' in data row 2"),
        (CLEAN.replace("8000", '"80,00"'), "'insured' has '80,00'"),
        (CLEAN.replace("8000", "08000"), "'insured' has '08000'.*code among quantities"),
        (CLEAN.replace("8000", "8%"), "'insured' has '8%'"),
        (CLEAN.replace("8000", "£8").replace("12500", "$1"), "'insured' has"),
        (CLEAN.replace("2024-02-03", "2024-02-30"), "'start' has '2024-02-30'"),
        (CLEAN.replace("2024-02-03", "03/02/2024"), "'start' has '03/02/2024'"),
        (dated("%d-%b-%y").replace("-23", "-55"), "'start' has '30-Nov-55'"),
        (CLEAN.replace("P3", "Subtotal,,,85,20500.5,,\nP3"), "'Subtotal' in data row 3"),
        (CLEAN.encode("utf-16-le").replace(b"\xce", b"I"), "NUL"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(sa.InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "2", "3+", "3+", "1"],
        ["Total", "Partial", "Partial", "None", "Partial", "null"],
        ["a", "A", "b", "B", "c", "d"],
        ["12345678901234567891", "12345678901234567892"],
        ["18-25", "26-35", "65+"],
        ["smoker", "no", "smoker"],
    ],
)
def test_labels_are_kept_as_written(read, cells):
    frame = read("smoker,n\n" + "".join(f"{cell},7\n" for cell in cells))
    assert frame["smoker"].tolist() == cells


def test_the_reader_says_what_it_made_of_doubtful_columns(tmp_path):
    (tmp_path / "b.csv").write_text("n,area,age\n0,NA,?\n1,East,1\n2,east,2\n3+,East,4\n3+,NA,9\n")
    notes = {name: read.notes for name, read in load_table(tmp_path / "b.csv").readings.items()}
    assert notes == {
        "n": ("read as labels, not numbers, because of '3+'",),
        "area": ("'east' read as 'East'", "'NA' kept as a level, not read as missing"),
        "age": ("'?' read as missing",),
    }


def test_other_kinds_of_column(read):
    frame = read(
        ",share,flag,maybe,when,version,blank\n"
        "0,12.5%,TRUE,true,2024-06-01T12:00:00+02:00,1.10,\n"
        "1,0,False,,2024-01-01T00:00:00Z,1.1,\n",
        text=["Version"],
    )
    assert frame["unnamed 1"].tolist() == [0, 1]
    assert frame["share"].tolist() == [0.125, 0]
    assert frame["flag"].dtype == bool and frame["flag"].tolist() == [True, False]
    assert frame["maybe"].tolist() == [True, pd.NA]
    assert frame["when"].dt.hour.tolist() == [10, 0]
    assert frame["version"].tolist() == ["1.10", "1.1"]
    assert frame["blank"].isna().all()


@pytest.mark.parametrize("seed", range(8))
def test_random_tables_survive_a_round_trip_exactly(tmp_path, seed):
    rng = np.random.default_rng(seed)
    labels = ["a, b", "c;d", 'say "hi"', "two\nlines", "NA", "é", "x|y"]
    frame = pd.DataFrame(
        {
            "label": pd.Categorical(rng.choice(labels, 300)),
            "real": rng.normal(size=300) * 10.0 ** rng.integers(-8, 9, 300),
            "gappy": np.where(rng.random(300) < 0.7, np.nan, rng.random(300).round(3)),
            "whole": rng.integers(-(10**12), 10**12, 300),
            "day": np.datetime64("1950-01-01", "us") + rng.integers(0, 30000, 300).astype("m8[D]"),
        }
    )
    frame = frame[rng.permutation(frame.columns)]
    frame.to_csv(
        tmp_path / "t.csv",
        index=False,
        sep=",;\t|"[seed % 4],
        decimal=".,"[seed // 4],
        date_format=["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %B %Y"][rng.integers(4)],
    )
    read_back = sa.read_table(tmp_path / "t.csv")
    assert_frame_equal(read_back, frame, check_column_type=False, check_exact=True)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return path


def test_a_workbook_gives_the_same_frame(tmp_path):
    rows = EXPECTED.astype(object).where(EXPECTED.notna(), None).to_numpy().tolist()
    table = [["Motor book"], [], list(EXPECTED.columns), *rows]
    path = workbook(tmp_path / "b.XLSX", Notes=[["Read me"]], Data=table)
    same(sa.read_table(path))
    assert load_table(path).remarks == (
        "Sheet 'Data' was read, out of 2.",
        "Rows above the header were skipped: 1.",
    )
    path = workbook(tmp_path / "c.xlsx", Old=table[:-1], New=table)
    for options in ({}, {"sheet": "Newer"}):
        with pytest.raises(sa.InputError, match=r"'Old', 'New'. Set `sheet`"):
            sa.read_table(path, **options)
    same(sa.read_table(path, sheet="new"))


def test_numbers_that_a_workbook_stores_ignore_the_decimal_mark(tmp_path):
    rows = [["stored", "mixed"], [1.234, 1.234], [2.5, "2,5"], [3, "1.000"]]
    frame = sa.read_table(workbook(tmp_path / "b.xlsx", Data=rows), decimal=",")
    assert frame.to_numpy().tolist() == [[1.234, 1.234], [2.5, 2.5], [3, 1000]]


def test_a_cell_merged_down_a_column_fills_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:B1", "Motor book")
        sheet.write_row("A2", ["region", "age"])
        sheet.merge_range("A3:A4", "North")
        sheet.write_column("B3", [30, 40])
    assert sa.read_table(tmp_path / "b.xlsx").to_numpy().tolist() == [["North", 30], ["North", 40]]


def test_dates_that_excel_half_converted_are_refused(tmp_path):
    rows = [["start", "n"], [datetime.date(2024, 1, 2), 1], ["13/02/2024", 2], ["14/02/2024", 4]]
    with pytest.raises(sa.InputError, match="'start' has '2024-01-02"):
        sa.read_table(workbook(tmp_path / "b.xlsx", Data=rows))


def test_parquet_keeps_its_types_and_a_named_index(tmp_path):
    stored = EXPECTED.assign(digits=["1", "2", "3", "x"])
    stored.set_index("policy").to_parquet(tmp_path / "b.parquet")
    same(sa.read_table(tmp_path / "b.parquet"), stored)


@pytest.mark.parametrize("name", ["b.csv", "b.xlsx", "b.parquet"])
def test_an_absent_or_corrupt_file_is_named(tmp_path, name):
    with pytest.raises(sa.InputError, match=f"{name}'. No such file"):
        sa.read_table(tmp_path / name)
    (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(sa.InputError, match=f"Cannot read .*{name}"):
        sa.read_table(tmp_path / name)


@pytest.mark.parametrize(
    "option",
    [
        {"decimal": ";"},
        {"encoding": "elvish"},
        {"separator": "::"},
        {"header_row": 99},
        {"skip_footer": -1},
    ],
)
def test_a_bad_option_is_named(read, option):
    with pytest.raises(sa.InputError, match=f"`{next(iter(option))}`"):
        read(CLEAN, **option)


def test_blank_charges_in_the_telco_file_are_missing_numbers(public_data):
    frame = sa.read_table(public_data("telco_churn.csv"))
    assert frame.shape == (7043, 21)
    assert frame["TotalCharges"].isna().equals(frame["tenure"] == 0)
    assert frame["TotalCharges"].iloc[1] == 1889.5


@pytest.mark.parametrize(
    ("values", "is_total"),
    [([-4, 4] * 20 + [1, 2], False), ([-1, 4] * 20, True), ([-4, 4] * 20 + [1.25, 2], True)],
)
def test_a_last_row_that_is_a_sum_only_by_chance_is_data(values, is_total, tmp_path):
    table = pd.DataFrame({"change": [*values, sum(values)], "zone": "north"})
    table.to_csv(tmp_path / "t.csv", index=False)
    if is_total:
        with pytest.raises(sa.InputError, match="sum of the others"):
            sa.read_table(tmp_path / "t.csv")
    else:
        assert sa.read_table(tmp_path / "t.csv")["change"].tolist() == table["change"].tolist()

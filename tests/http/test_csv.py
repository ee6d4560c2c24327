"""Tables: PUT /v1/tensors/{name}?format=csv."""

import csv
import gzip
import io
import random
import urllib.parse

import numpy as np
import pytest

NAN = np.nan
PLAIN = "size,kind,price\n1.5,pear,1234.5\n-0.25,apple,\n3,pear,12\n"
FEATURES = [[1.5, 1234.5], [-0.25, NAN], [3, 12]]


def put(server, body, **options):
    query = urllib.parse.urlencode({"format": "csv"} | options)
    return server.put(f"/v1/tensors/csv/t?{query}", body)


def read(server, body, expected, **options):
    """Requires these features, and returns what the reply says of the table."""
    reply = put(server, body, **options).ok()
    stored = server.get_array("csv/t")
    np.testing.assert_array_equal(stored, np.array(expected, stored.dtype), strict=True)
    return reply["table"]


def labels(server):
    return server.get_array("csv/t/classes")[server.get_array("csv/t/y")].tolist()


def test_the_reply_says_what_everything_was_taken_for(server):
    body = (
        "Fruit;;;;\n;;;;\n;size;kind;share;note\n0;1,5;pear;5%;ripe\n1;NA;apple;10%;\n;Total;;;\n"
    )
    reply = put(server, body, label="kind").ok()
    assert [(t["name"], t["datatype"], t["shape"]) for t in reply["tensors"]] == [
        ("csv/t", "FP32", [2, 2]),
        ("csv/t/y", "INT64", [2]),
        ("csv/t/classes", "BYTES", [2]),
    ]
    left_out = {"use": "left_out"}
    assert reply["table"] == {
        "rows": 2,
        "encoding": "utf-8",
        "delimiter": "semicolon",
        "decimal": "comma",
        "header_line": 3,
        "columns": [
            {"name": "0", "why": "index", "holds": "numbers", "missing": 0} | left_out,
            {"name": "size", "use": "feature", "index": 0, "holds": "numbers", "missing": 1},
            {"name": "kind", "use": "label", "holds": "text", "example": "pear", "missing": 0},
            {"name": "share", "use": "feature", "index": 1, "holds": "percentages", "missing": 0},
            {"name": "note", "why": "text", "holds": "text", "example": "ripe", "missing": 1}
            | left_out,
        ],
        "left_out": {
            "lines": [
                {"line": 1, "why": "above the table", "text": "Fruit;;;;"},
                {"line": 6, "why": "totals", "text": ";Total;;;"},
            ],
            "empty_lines": 1,
            "skipped_lines": 0,
            "unlabelled_rows": 0,
        },
        "warnings": [],
    }


GERMAN = PLAIN.replace(",", ";").replace(".", ",")
HEADER, ROWS = PLAIN.split("\n", 1)
SAME_TABLE = {
    "plain": PLAIN,
    "windows": PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "csv module on windows": PLAIN.replace("\n", "\r\r\n"),
    "no last line end": PLAIN.strip(),
    "dos end mark": PLAIN + "\x1a",
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "excel's unicode text": PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian with no mark": PLAIN.encode("utf-16-be"),
    "pipes": PLAIN.replace(",", "|"),
    "spaces after commas": PLAIN.replace(",", ", "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in PLAIN.splitlines()),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": 'size,kind,price\n"1,5",pear,"1234,5"\n"-0,25",apple,\n3,pear,12\n',
    "thousands commas": PLAIN.replace("1234.5", '"1,234.5"'),
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands in windows-1252": GERMAN.replace("1234,5", "1\xa0234,5 €").encode("cp1252"),
    "sep line": "sep=;\n" + GERMAN,
    "title": "Fruit, by size, kind, and price\n\n" + PLAIN,
    "padded title": "Fruit,,\n,,\n" + PLAIN,
    "export details": "Exported by,Ann,\nRows,3,\nDate:,2024-01-31,\n,,\n" + PLAIN,
    "comments": "# made by a script\n# on 3 May\n" + PLAIN,
    "group names": "Body,,Sale\n" + PLAIN,
    "units": f"{HEADER}\n(cm),,[EUR]\n{ROWS}",
    "dashes for no unit": f"{HEADER}\n-,,[EUR]\n{ROWS}",
    "signs for units": f"{HEADER}\n%,,$\n{ROWS}",
    "dashes alone": f"{HEADER}\n-,,-\n{ROWS}",
    "UTF-32": PLAIN.encode("utf-32"),
    "empty rows": f"\n{HEADER}\n,,\n   \n{ROWS}\n,,\n",
    "trailing commas": PLAIN.replace("\n", ",\n"),
    "trailing commas below the header": HEADER + "\n" + ROWS.replace("\n", ",\n"),
    "totals": PLAIN + "Total,,1246.5\n",
    "notes": PLAIN + "\nSource: a market\nPrices vary,,\n",
    "pandas' index": "".join(
        f"{index},{line}\n" for index, line in zip(["", 0, 1, 2], PLAIN.splitlines(), strict=True)
    ),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_one_table_in_many_forms(server, form):
    read(server, SAME_TABLE[form], FEATURES, label="kind")
    assert server.get_array("csv/t/y").tolist() == [1, 0, 1]
    assert labels(server) == ["pear", "apple", "pear"]


@pytest.mark.parametrize(
    "body, expected, header_line",
    [
        ("1,2\n3,4\n", [[1, 2], [3, 4]], None),
        ("0,1,2\n3,4,5\n", [[0, 1, 2], [3, 4, 5]], None),
        ("5", [[5]], None),
        ("a,1\nb,2\n", [[1], [2]], None),
        ("a,NA\nb,2\n", [[NAN], [2]], None),
        ("Readings\n1,2.5\n3,4\n", [[1, 2.5], [3, 4]], None),
        ("1.0e+00 2.5e-01\n3.0e+00  -4.0e+00 \n", [[1, 0.25], [3, -4]], None),
        ("1,5;2,5\n3,5;4\n", [[1.5, 2.5], [3.5, 4]], None),
        ("x\n1.5\n\n2\n", [[1.5], [2]], 1),
        ('x\n"1,5"\n2\n', [[1.5], [2]], 1),
        ("Sales 2020\n5\n6\n", [[5], [6]], 1),
        ("Yearly report\n\nsize\n5\n6\n", [[5], [6]], 3),
        ("# Exported: 2024-01-31\n# Source: a market\nsize\n5\n6\n", [[5], [6]], 3),
        ("# size\n5\n6\n", [[5], [6]], 1),
        ("Week 1\n5\n", [[5]], 1),
        ("Readings\n1 2\n", [[1, 2]], None),
        ("0,1,2\n0.5,1.0,7.25\n", [[0.5, 1, 7.25]], 1),
        (",0,1\n0,1,2\n1,5,3\n", [[1, 2], [5, 3]], 1),
        ("0,1,target\n4,7,1\n2,2,0\n", [[4, 7, 1], [2, 2, 0]], 1),
        ("country,2019,2020\nChad,5,6\nPeru,7,8\n", [[5, 6], [7, 8]], 1),
        ("Na,K\n1,2\n", [[1, 2]], 1),
        ("a,b\n1,\n2,\n", [[1, NAN], [2, NAN]], 1),
        ("a;b;x\nu;v;1,5\nw;y;2,5\n", [[1.5], [2.5]], 1),
        ("a,tags\n1,x;y\n2,z;w\n", [[1], [2]], 1),
        ("a,b\n1.234,5.678\n", [[1.234, 5.678]], 1),
        ("a;b\n1.234;0,5\n", [[1234, 0.5]], 1),
        ("a,b\nTotal,1\nMale,2\nTotal,3\n", [[1], [2], [3]], 1),
        ("a,day,ok\n1,2024-01-31,True\n2,31.01.2024,FALSE\n", [[1, 1], [2, 0]], 1),
    ],
)
def test_headers_and_delimiters_are_told_from_data(server, body, expected, header_line):
    assert read(server, body, expected)["header_line"] == header_line


def test_a_row_of_numbers_that_is_taken_for_the_header_is_warned_of(server):
    [warning] = read(server, "0,1,2\n0.5,1.0,7.25\n", [[0.5, 1, 7.25]])["warnings"]
    assert "line 1" in warning and "header=false" in warning


@pytest.mark.parametrize(
    "cell, value",
    [(word, NAN) for word in ["", "NA", "n/a", "NaN", "null", "None", "?", "-", "#DIV/0!", "\\N"]]
    + [("+2", 2), (".5", 0.5), ("5.", 5), ("1E3", 1000), ("-1.5e-3", -0.0015), ("007", 7)]
    + [("\u22124", -4), ("(4.5)", -4.5), ("4.5-", -4.5), ("-$4", -4), ("$(4)", -4), ("4 €", 4)]
    + [("1,234,567", 1234567), ("12,34,567.5", 1234567.5), ("1'234", 1234), ("1 234", 1234)]
    + [("inf", np.inf), ("-Infinity", -np.inf), ("1e-400", 0), ("0.1", 0.1)],
)
def test_spellings_of_a_value(server, cell, value):
    read(server, f'a,b\n1,0.5\n2,"{cell}"\n', [[1, 0.5], [2, value]], datatype="FP64")


@pytest.mark.parametrize("cell", ["1.2.3", "1,23,4", "0x10", "1e", "1 2", "--1", "5 kg", "1_000"])
def test_a_near_number_is_refused(server, cell):
    put(server, f'a,b\n1,0.5\n2,"{cell}"\n3,4\n').error(400, cell, 'column "b"', "line 3")


@pytest.mark.parametrize(
    "body, words, options, expected",
    [
        ("a;b\n1.234;5\n", ["1.234", "line 2"], {"decimal": "comma"}, [[1234, 5]]),
        ("a\tb\n1.234\t5\n", ["thousands"], {"decimal": "point"}, [[1.234, 5]]),
        ('a,b\n"1,234",5\n', ["1,234"], {"decimal": "point"}, [[1234, 5]]),
        ("a;b\n1.5;2,5\n", ["1.5", "2,5"], {"decimal": "comma"}, [[2.5]]),
        ("x\n1,5\n2,25\n", ["line 2", "decimal commas"], {"delimiter": ";"}, [[1.5], [2.25]]),
        ("a,b\n1,2\n3\n", ["line 3"], {"ragged": "pad"}, [[1, 2], [3, NAN]]),
        ("a,b\n1,2\n3,4,5\n6,7\n", ["line 3", "3 cells"], {"skip": "3"}, [[1, 2], [6, 7]]),
        ("a,b\n1,2\n3,lost\n4,5\n", ["lost"], {"missing": "lost,4"}, [[1, 2], [3, NAN], [NAN, 5]]),
        ("a,b\n1,2\n3,A4\n", ["A4"], {"drop": "b"}, [[1], [3]]),
        ("a\nlost\n1\n2\n", ["lost", "line 2"], {"missing": "lost"}, [[NAN], [1], [2]]),
        ("a,b\ncm,kg\n1,2\n", ["cm", "line 2"], {"skip": "2"}, [[1, 2]]),
        ("a,b\n1,2\na,b\n3,4\n", ["line 3"], {"skip": "3"}, [[1, 2], [3, 4]]),
        ("0,1\n7,3\n", ["line 1"], {"header": "true"}, [[7, 3]]),
        ("0,1\n7,3\n", ["line 1"], {"header": "false"}, [[0, 1], [7, 3]]),
        ("1,x\n2,3\n4,5\n6,7\n", ["line 1"], {"header": "true"}, [[2, 3], [4, 5], [6, 7]]),
        ('a,b\n1,"x\n2,"y\n3,z\n', ["line 2", "quote"], {"skip": "2-3"}, [[3]]),
        ("a,b\n1,5%\n2,5\n", ["percentages"], {"drop": "1"}, [[1], [2]]),
        ("a,b\n1,$5\n2,£5\n", ["currencies"], {"drop": "-1"}, [[1], [2]]),
        ("a,b\n1,Москва\n".encode("cp1251"), ["line 2"], {"encoding": "windows-1252"}, [[1]]),
        ("a\n1e39\n", ["1e39", "FP32"], {"datatype": "float64"}, [[1e39]]),
    ],
)
def test_ambiguity_is_refused_with_the_option_that_settles_it(
    server, body, words, options, expected
):
    read(server, "9", [[9]])
    put(server, body).error(400, *words, *options)
    assert server.get_array("csv/t").tolist() == [[9]]
    read(server, body, expected, **options)


@pytest.mark.parametrize("missing, kept", [('""', []), ("NA", [[NAN]])])
def test_a_column_of_decimal_commas_may_open_with_a_missing_value(server, missing, kept):
    body = f"size\n{missing}\n0,75\n-2,5\n"
    put(server, body).error(400, "semicolon", "decimal commas")
    read(server, body, [*kept, [0.75], [-2.5]], delimiter="semicolon")


def test_options_overrule_guesses(server):
    read(server, ",a,b\n0,5,6\n1,7,8\n", [[0, 6], [1, 8]], columns="0,B")
    read(server, "a,b\nShell,1\nTotal,2\n", [[1], [2]], footer="false")
    read(server, "a\n1\n2\n3\n", [[1]], skip="3-")
    put(server, PLAIN, columns="size,kind").error(400, "pear", "not a number")


def test_columns_come_in_the_order_that_is_asked_for(server):
    for body in ["a,b,y,c\n1,2,k,3\n4,5,k,6\n", "c,y,a,b\n3,k,1,2\n6,k,4,5\n"]:
        table = read(server, body, [[2, 3, 1], [5, 6, 4]], columns="b,y,c,b,a", label="y")
        places = {column["name"]: column.get("index") for column in table["columns"]}
        assert places == {"b": 0, "c": 1, "a": 2, "y": None}


def test_a_column_is_found_by_its_very_name_before_another_case(server):
    body = "ab,AB,Ab,c,0\n1,2,3,4,5\n"
    read(server, body, [[3, 1, 2, 4, 5]], columns="Ab,ab,AB,C,0", header="true")
    put(server, body, columns="aB", header="true").error(400, "both named")


def test_a_line_of_units_is_not_blamed_on_its_blank_label(server):
    body = f"{HEADER}\ncm,,EUR\n{ROWS}"
    put(server, body, label="kind").error(400, '"cm"', "skip=2")
    read(server, body, FEATURES, label="kind", skip="2")


def test_labels(server):
    body = 'x,y\n1,é\n2,"a ""b"",\nc"\n3,Z\n4, é \n'
    read(server, body.encode("cp1252"), [[1], [2], [3], [4]], label="Y")
    assert server.get_array("csv/t/classes").tolist() == ["Z", 'a "b",\nc', "é"]
    assert server.get_array("csv/t/y").tolist() == [2, 1, 0, 2]

    read(server, "1,9007199254740993\n2,-1\n", [[1], [2]], label="-1")
    assert server.get_array("csv/t/y").tolist() == [9007199254740993, -1]
    read(server, "x;y\n1;2,5\n2;\n", [[1], [2]], label="y")
    np.testing.assert_array_equal(server.get_array("csv/t/y"), np.float32([2.5, NAN]), strict=True)

    grades = "x,y\n1,1\n2,2\n3,3+\n"
    put(server, grades, label="y").error(400, "3+", "classes=true")
    read(server, grades, [[1], [2], [3]], label="y", classes="true")
    assert labels(server) == ["1", "2", "3+"]


def test_a_missing_class_is_not_guessed(server):
    body = "x,drug\n1,A\n2,None\n3,\n"
    put(server, body, label="drug").error(400, "None", "line 3", "unlabelled=skip")
    table = read(server, body, [[1]], label="drug", unlabelled="skip")
    assert table["left_out"]["unlabelled_rows"] == 2
    read(server, body, [[1], [2], [3]], label="drug", unlabelled="class")
    assert labels(server) == ["A", "None", ""]


@pytest.mark.parametrize(
    "body, word",
    [
        ("x,y\n1,pear\n2,Pear.\n", "look alike"),
        ("x,y\n1,caf\u00e9\n2,cafe\u0301\n", "look alike"),
        ("x,y\n1,ab\n2,\uff41\uff42\n", "look alike"),
        ("x,y\n1,New York\n2,New\u00a0York\n", "look alike"),
        ("x,y\n1,New York\n2,New  York\n", "look alike"),
        ("x,y\n1,pear\n2,\u200bpear\n", "look alike"),
        ("x,y\n1,O'Hare-2\n2,O\u2019Hare\u20132\n", "look alike"),
        pytest.param(
            "x,y\n" + "".join(f"1,k{i}\n" for i in range(2000)) + "1,K7\n",
            '"K7" and "k7"',
            id="many classes",
        ),
        ("x,y,sold\n1,a,45304\n2,a,\n3,a,45325.5\n4,a,44001\n", "dates"),
        ("x,y,z\n1,a,2.5 kg\n", "unit"),
        ("x,y\n1700000001,a\n", "FP64"),
        ("x,y,z\n1,a,A1\n2,a,B2\n3,a,33\n", "1 number"),
    ],
)
def test_warnings(server, body, word):
    (warning,) = put(server, body, label="y").ok()["table"]["warnings"]
    assert word in warning


def test_classes_and_numbers_that_only_start_alike_get_no_warning(server):
    start = "long " * 20
    body = f"x,y\n45304,{start}a\n45305,{start}b\n45306,{start}b\n453070,{start}b\n"
    assert put(server, body, label="y").ok()["table"]["warnings"] == []


def test_datatypes(server):
    big = [[2**63 - 1, -(2**63)], [1200, 3]]
    read(server, f"a,b\n{2**63 - 1},{-(2**63)}.00\n1.2e3,3\n", big, datatype="int64")
    read(server, f"a\n{2**64 - 1}\n", [[2**64 - 1]], datatype="UINT64")
    read(server, "a,b\n1,false\n", [[True, False]], datatype="BOOL")
    read(server, "a\n0.1\n", [[0.1]], datatype="FP16")
    assert server.get_array("csv/t").dtype == np.float16
    for cell, datatype, words in [
        ("1.5", "INT32", "whole number"),
        ("9007199254740993.5", "INT64", "whole number"),
        ("NA", "INT32", "missing"),
        ("256", "UINT8", "range"),
        ("-1", "UINT64", "range"),
        (2**63, "INT64", "range"),
        ("inf", "INT8", "range"),
        ("2", "BOOL", "range"),
        ("70000", "FP16", "range"),
    ]:
        put(server, f"a,b\n1,1\n1,{cell}\n", datatype=datatype).error(400, words, "line 3")


@pytest.mark.parametrize(
    "body, options, words",
    [
        ("", {}, ["empty"]),
        ("a,b\n", {}, ["no rows"]),
        (PLAIN.replace("\n", ""), {"label": "kind"}, ["no line end", "--data-binary"]),
        ("1,23,4", {}, ["no line end", "header=false"]),
        ("a,b\nx,y\n", {}, ["numbers"]),
        (b"PK\x03\x04....", {}, ["xlsx"]),
        (b"a,b\n1,\0\n", {}, ["line 2", "NUL"]),
        (b"\xef\xbb\xbfa,b\n1,\xe9\n", {}, ["line 2", "UTF-8"]),
        (PLAIN, {"label": "kinds"}, ['"size", "kind", "price"']),
        ("a,b\n1,\n2,NA\n", {"label": "b"}, ["no values"]),
        ("a,a\n1,2\n", {"label": "a"}, ["both named"]),
        (PLAIN, {"lable": "kind"}, ["lable", "label"]),
        (PLAIN, {"delimiter": "colon"}, ["semicolon"]),
        (PLAIN, {"skip": "0"}, ["from 1"]),
        (PLAIN, {"datatype": "BYTES"}, ["FP32"]),
        (PLAIN, {"unlabelled": "skip"}, ["label=COLUMN"]),
        (PLAIN, {"format": "xlsx"}, ["csv"]),
    ],
)
def test_refusals_name_the_cause(server, body, options, words):
    put(server, body, **options).error(400, *words)


def test_a_table_needs_its_format(server):
    server.put("/v1/tensors/csv/t", PLAIN).error(400, "format=csv")
    server.put("/v1/tensors/csv/t?label=kind", PLAIN).error(400, "format=csv")


def test_limits(server):
    put(server, "1," * 250_000 + "1\n").error(413, "250000")
    put(server, "a," * 20_000 + "a\n" + "1\n" * 20_000, ragged="pad", header="true").error(413)


def test_a_large_file_is_read_in_parts(server):
    """Line ends inside quotes must not pass for the start of a part."""
    values = np.random.default_rng(0).normal(size=(40_000, 2))
    kinds = [f"{i % 7}\n1,2,x\n" * 3 + "." for i in range(len(values))]
    file = io.StringIO()
    rows = [(*row, kind) for row, kind in zip(values.tolist(), kinds, strict=True)]
    csv.writer(file).writerows([("a", "b", "kind"), *rows])
    read(server, file.getvalue(), values, label="kind", datatype="FP64")
    assert labels(server) == kinds
    last_line = file.getvalue().count("\n") + 1
    put(server, file.getvalue() + "1,oops,x\n").error(400, "oops", f"line {last_line}")
    compressed = gzip.compress(PLAIN.encode())
    server.put("/v1/tensors/csv/t?format=csv", compressed, {"Content-Encoding": "gzip"}).ok()


@pytest.mark.parametrize("seed", range(40))
def test_what_the_csv_module_writes_reads_back(server, seed):
    draw = random.Random(seed)
    delimiter, mark = draw.choice([",.", ";.", "\t.", "|.", ";,", "\t,", ",,"])
    width = draw.randint(1, 5)
    values = [[draw.gauss(0, 10 ** draw.randint(-8, 8)) for _ in range(width)] for _ in range(9)]
    values[draw.randrange(1, 9)][0] = NAN
    kinds = ["k" + "".join(draw.choices(",;\t|\"\n 1é'", k=3)) + "k" for _ in values]
    rows = [[f"c{i}" for i in range(width)]]
    rows += [[repr(value).replace(".", mark).replace("nan", "") for value in row] for row in values]
    place = draw.randint(0, width)
    for row, kind in zip(rows, ["kind", *kinds], strict=True):
        row.insert(place, kind)
    file = io.StringIO()
    quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    body = file.getvalue().encode(draw.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    read(server, body, values, label="kind", datatype="FP64")
    assert labels(server) == kinds


def test_scrambled_files_get_an_answer(server):
    draw = random.Random(0)
    pieces = [*',;\t"\r\n \n\n0123.-e%$(é', "NA", "Total", "1,234", "sep=", "2020", "\xa0"]
    settings = [{}, {"label": "0"}, {"ragged": "pad", "datatype": "INT8"}, {"header": "false"}]
    for _ in range(400):
        body = "".join(draw.choices(pieces, k=draw.randint(1, 30)))
        response = put(server, body, **draw.choice(settings))
        assert response.status in (200, 400), (body, response.body)
        response.json()


def test_one_row_needs_no_line_end_once_that_is_said(server):
    read(server, "1,23,4", [[1, 23, 4]], header="false")


def test_dates_that_became_numbers_are_pointed_out(server):
    table = read(server, "Order date,updates\n45304,45305\n", [[45304, 45305]])
    assert [warning.split('"')[1] for warning in table["warnings"]] == ["Order date"]

import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from petri_core.errors import UnreadableError
from petri_core.intake.sheets import EXCEL_ERRORS, NO_ID, read_sheet
from petri_core.text import tidy

CLEAN = [("a.jpg", "E. coli", "P1"), ("b.jpg", "Gram+", "")]


def cells(name, data):
    data = data.encode() if isinstance(data, str) else data
    return [(row.file, row.label, row.plate_id or "") for row in read_sheet(name, data)]


def workbook(*rows, change=lambda book: None):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(data)
    return data.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "file,label,plate_id\na.jpg,E. coli,P1\nb.jpg,Gram+,\n",
        "\ufeffFile;Class;Plate ID\r\na.jpg;E. coli;P1\r\nb.jpg;Gram+;\r\n;;\r\n",
        "file,label,plate_id\na.jpg,E. coli,P1\nfile,plate_id,label\nb.jpg,n/a,Gram+\n",
        "sep=;\nfile;label;plate_id\ra.jpg;E. coli;P1\rb.jpg;Gram+",
        " filename \tLabel\tplate-id\na.jpg \t E.\xa0coli\tP1\nb.jpg\tGram+\n",
        'Week 1, A\n\nnote,Plate ID,Image,Label\n"two\nlines",P1,a.jpg,E. coli\n\n,,b.jpg,Gram+',
        '"file", "label", "plate_id"\n"a.jpg", "E. coli", "P1"\n"b.jpg", "Gram+", ""\n',
        "file,label,plate_id\na.jpg,E. coli,P1\n\ufefffile,label,plate_id\nb.jpg,Gram+,\n",
    ],
)
def test_a_sheet_as_people_save_it_reads_like_a_clean_one(text):
    assert cells("labels.csv", text) == CLEAN


def test_a_workbook_reads_like_a_clean_sheet_from_whichever_tab():
    data = workbook(
        ["Week 12"],
        [],
        ["File", "Label", "Plate ID"],
        *CLEAN,
        change=lambda b: b.create_sheet("notes", 0),
    )
    assert cells("labels.xlsx", data) == CLEAN
    assert read_sheet("labels.xlsx", data)[0].place == "Sheet, row 4"


def test_a_cell_merged_down_counts_for_each_of_its_rows():
    rows = ["file", "label", "plate_id"], ["a.jpg", "x", "P1"], ["b.jpg", "y", None]
    data = workbook(*rows, change=lambda book: book.active.merge_cells("C2:C3"))
    assert cells("a.xlsx", data) == [("a.jpg", "x", "P1"), ("b.jpg", "y", "P1")]


def test_labels_stay_as_typed():
    typed = ["None", "NA", "null", "01", "1.0", "=1+1"]
    text = "file,label\n" + "".join(f"a,{label}\n" for label in typed)
    assert [label for _, label, _ in cells("a.csv", text)] == typed

    def pad(book):
        book.active["B5"].number_format = "000"

    data = workbook(["file", "label"], [1, 1.0], ["a", 0], ["a", 2.5], ["a", 7], change=pad)
    assert cells("a.xlsx", data) == [
        ("1", "1", ""),
        ("a", "0", ""),
        ("a", "2.5", ""),
        ("a", "007", ""),
    ]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", "file,label\nboîte.jpg,x".encode("cp1252"), "CSV UTF-8"),
        ("a.csv", "file,label\na.jpg,x".encode("utf-16"), "CSV UTF-8"),
        ("a.csv", "file,label\na.jpg,x".encode("utf-16-le"), "CSV UTF-8"),
        ("a.csv", "a.jpg,E. coli\n", "no header row"),
        ("a.csv", "file,label,Label\na.jpg,x,y\n", "two columns"),
        ("a.csv", "file,label\na.jpg,mixed, mostly coli\n", "more cells in row 2"),
        ("a.csv", 'file,label\na.jpg,"x\nb.jpg,y\n', "quotation mark"),
        ("a.csv", "file,label\na.jpg,#N/A\n", "formula in row 2"),
        ("a.csv", f"file,label\na.jpg,{'x' * 256}\n", "255 characters"),
        ("a.xlsx", "file,label\n", "not an xlsx"),
    ],
)
def test_a_sheet_that_could_be_misread_is_refused_with_the_cause(name, data, cause):
    with pytest.raises(UnreadableError, match=cause):
        cells(name, data)


words = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1, max_size=12)
words = words.map(tidy).filter(
    lambda word: (
        word and word[0] != "'" and word.casefold() not in NO_ID and word not in EXCEL_ERRORS
    )
)


@given(st.lists(st.tuples(words, words, words), max_size=5), st.sampled_from(",;\t"))
def test_whatever_a_spreadsheet_writes_is_read_back(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("file", "label", "plate_id"), *rows])
    assert cells("a.csv", text.getvalue()) == rows


@given(st.text('ab,;"\n\r\t ', max_size=40))
def test_any_text_gives_rows_with_files_or_a_clear_refusal(body):
    try:
        rows = cells("a.csv", f"file,label\n{body}")
    except UnreadableError:
        return
    assert all(file or label for file, label, _ in rows)

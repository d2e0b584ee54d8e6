"""What staff typed stays text in everything that we write."""

import io

import openpyxl
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from petri_core.intake.corrections import rename_class
from petri_core.reports.account import Account, Table

AWKWARD = ["=1+1", "<script>", "a|b", "![x](y)", "$x^$", "../x", "_a_ *b* `c` ~~d~~ &amp; \\"]


def shown(markdown):
    """Each stretch of text that a reader sees, and the kinds of markup in them."""
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    inline = [token.children for token in tokens if token.type == "inline"]
    texts = ["".join(child.content for child in children) for children in inline]
    return texts, {child.type for children in inline for child in children}


@given(
    st.sampled_from(AWKWARD)
    | st.text("ab_*[]()<>|!`\\#~&;-+1. =", min_size=1).map(str.strip).filter(bool)
)
def test_a_name_stays_text_in_an_artifact(name):
    table = Table(name, ["Class"], [[name]], legend=name)
    account = Account(f"Class {name}.", notes=[name], tables=[table])
    texts, kinds = shown(account.markdown())
    assert texts[0] == f"Class {name}."
    assert texts.count(name) == 4
    assert kinds <= {"text", "strong_open", "strong_close"}


def test_a_name_cannot_steer_a_terminal():
    assert "\x1b" not in Account("\x1b[2J", tables=[Table("T", ["a"], [["\x1b[2J"]])]).text()


def test_the_days_sheet_has_each_photos_newest_answer_as_text(bench):
    bench.upload("labelled", cream=8, red=8)
    keys = bench.upload("unlabelled", cream=1, red=1)
    bench.put("labelled/ids.csv", f"file,plate_id\n{keys[1]},=HYPERLINK(1)\n")
    bench.retrain()
    rename_class(bench.lab, "red", "=1+1")
    assert "reports/results/" in bench.score().notes[0]
    (sheet,) = bench.keys("reports")
    _, *rows = openpyxl.load_workbook(io.BytesIO(bench.lab.bucket.read(sheet))).active.iter_rows()
    assert sorted([cell.value for cell in row[:3]] for row in rows) == [
        [keys[0], None, "cream"],
        [keys[1], "=HYPERLINK(1)", "=1+1"],
    ]
    assert "f" not in {cell.data_type for row in rows for cell in row}
    assert not bench.score().notes

    bench.put("labelled/dropped-here.xlsx", bench.lab.bucket.read(sheet))
    assert bench.labels()[keys[1]] is None

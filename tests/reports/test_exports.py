"""Which photos staff are pointed to, and by which names."""

import pytest

from petri_core.errors import PetriError
from petri_core.intake.corrections import find_photo
from petri_core.reports import exports
from petri_core.reports.file_names import file_names
from petri_core.reports.outlines import export_outlines
from tests.support.bench import photo


def test_a_photos_name_leads_back_to_it_after_a_camera_reuses_the_name(embedded):
    keys = embedded.upload("unlabelled", cream=3)
    embedded.sheet("labelled/labels.csv", dict.fromkeys(keys, "cream"))
    hashes = [embedded.status()[key].sha256 for key in keys]
    embedded.delete(keys[1])
    embedded.put(keys[2], photo(1))
    embedded.take_in()
    names = file_names(embedded.lab, hashes)
    assert list(names.values())[:2] == keys[:2]
    with embedded.lab.db.reading() as session:
        assert [find_photo(session, name).sha256 for name in names.values()] == hashes


def test_a_plate_with_marked_colonies_still_needs_its_outline(bench, tmp_path):
    for name in "abc":
        bench.put(f"colonies/{name}.jpg", photo(ord(name)))
        bench.put(f"colonies/{name}.txt", "0 0.5 0.5 0.05 0.05")
    said = [export_outlines(bench.lab, tmp_path / "out", limit) for limit in (0, 2, 2)]
    assert [sentence.split()[1] for sentence in said] == ["0", "2", "1"]


def test_more_rows_than_a_sheet_holds_go_to_csv(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "MOST_ROWS", 1)
    embedded.upload("labelled", cream=2)
    with pytest.raises(PetriError, match=r"ends in \.csv"):
        exports.export_table(embedded.lab, "labels", tmp_path / "labels.xlsx")
    assert "2 rows" in exports.export_table(embedded.lab, "labels", tmp_path / "labels.csv")

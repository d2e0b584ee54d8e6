import pytest

from petri_core.errors import PetriError
from petri_core.settings import load_settings


def load(home, text):
    home.mkdir(exist_ok=True)
    (home / "petri.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_settings()


def test_a_variable_beats_the_file_and_leaves_its_other_keys(home, monkeypatch):
    monkeypatch.setenv("PETRI_GATE__MAX_P", "1")
    monkeypatch.setenv("PETRI_MODELS", "swin-tiny, ensemble")
    monkeypatch.setenv("PETRI_COUNT__MODELS", "density")
    settings = load(home, "\ufeffseed = 3\r\n[gate]\r\nmax_p = 0.1\r\nclass_plates = 5\r\n")
    assert (settings.seed, settings.gate.max_p, settings.gate.class_plates) == (3, 1, 5)
    assert (settings.models, settings.count.models) == (["swin-tiny", "ensemble"], ["density"])


def test_a_variable_that_should_be_json_is_named(home, monkeypatch):
    monkeypatch.setenv("PETRI_RETRY_SECONDS", "5,10")
    with pytest.raises(PetriError, match="PETRI_RETRY_SECONDS must be JSON"):
        load_settings()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("timzone = 'UTC'", "Did you mean timezone"),
        ("[gate]\nmaxp = 1", "gate.maxp is not a setting. Did you mean max_p"),
        ("[gate]\nseed = 1", "not in this place"),
        ("[model.swin-tiny]\nepoch = 1", "Did you mean epochs"),
        ("[gate]\nmax_p = 20", "at most 1"),
        ("timezone = 'Paris'", "Europe/Paris"),
        ("plate_id_pattern = '('", "not a regular expression"),
        ("s3_endpoint = 'minio:9000'", "http://"),
        ("s3_endpoint = 'http://minio:9000'", "go together"),
        ("seed = ", "not valid TOML"),
        ("# é".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_a_wrong_setting_is_named(home, text, said):
    with pytest.raises(PetriError, match=said):
        load(home, text)


@pytest.mark.parametrize("name", ["PETRI_DATABSE_URL", "PETRI_GATE__MAXP"])
def test_a_misspelt_variable_is_an_error_that_hides_its_value(home, monkeypatch, name):
    monkeypatch.setenv(name, "hunter2")
    with pytest.raises(PetriError, match="Did you mean") as caught:
        load_settings()
    assert "hunter2" not in str(caught.value)

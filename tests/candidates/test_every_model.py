import json
import subprocess
import sys

from petri_core.models.choices import CLASSIFIERS
from tests.support.bench import as_dict, petri

SMALL = """
[training]
epochs = 1
draws_per_class = 4
batch_size = 4
[model.dinov2-probe]
size = 112
[model.dinov2-finetuned]
size = 56
[model.powerful-cnn]
size = 64
[model.se-resnet50]
size = 64
[model.swin-tiny]
size = 64
[model.convnext-small]
size = 64
pretrained = false
[model.my-resnet]
backbone = "resnet18.a1_in1k"
size = 64
[model.convnext-probe]
like = "dinov2-probe"
backbone = "convnext_tiny.in12k_ft_in1k"
size = 128
[model.swin-probe]
like = "dinov2-probe"
backbone = "swin_tiny_patch4_window7_224.ms_in1k"
size = 128
"""
NAMES = [*CLASSIFIERS, "my-resnet", "convnext-probe", "swin-probe"]
SCORE_WITH_EACH = """
import json, sys
from petri_core.lab import open_lab
from petri_core.promotion import evaluation, registry
from petri_flows.flows import score
from petri_flows.steps import run_here

lab, reproduced = open_lab(), []
for version in sys.argv[1:]:
    if registry.reign(lab, "classify").version != version:
        registry.promote(lab, version, by="test")
    run_here(score)
    reproduced.append(evaluation.reproduces(lab, registry.find_model(lab, version)))
print(json.dumps(reproduced))
"""


def test_every_model_trains_and_then_scores_in_a_new_process_with_no_model_hub(
    embedded, tmp_path, monkeypatch
):
    embedded.configure("", SMALL)
    embedded.upload("labelled", cream=4, red=4, streak=4)
    embedded.upload("unlabelled", red=1)
    said = petri("retrain", *(f"--model={name}" for name in NAMES))
    assert "failed" not in said
    versions = dict(embedded.sql("SELECT model_name, model_version FROM model_scores"))
    assert set(versions) == set(NAMES)
    for name in ("convnext-small", "swin-tiny"):
        sources = embedded.one("SELECT sources FROM models WHERE name = :n", n=f"{name}-svm")
        assert json.loads(sources) == [versions[name]]

    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    command = [sys.executable, "-c", SCORE_WITH_EACH, *versions.values()]
    assert json.loads(subprocess.check_output(command)) == [True] * len(NAMES)
    log = embedded.sql("SELECT model_version, probabilities FROM prediction_log")
    assert {version for version, _ in log} == set(versions.values())
    for _, probabilities in log:
        assert abs(sum(as_dict(probabilities).values()) - 1) < 1e-4

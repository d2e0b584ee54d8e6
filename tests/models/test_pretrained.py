"""Pretrained weights, from files made here. Nothing reaches the model hub."""

import pytest
import timm
import torch
from huggingface_hub import constants
from safetensors.torch import save_file

from petri_core.errors import PetriError
from petri_core.models import pretrained
from petri_core.models.pretrained import Pretrained, create_backbone

NAME = "test_vit.r160_in1k"


@pytest.fixture(autouse=True)
def no_hub(monkeypatch, tmp_path):
    def unreachable(*_):
        raise ConnectionError

    monkeypatch.setattr(pretrained, "hf_hub_download", unreachable)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))


def publish(path, name=NAME):
    path.parent.mkdir(parents=True, exist_ok=True)
    weights = timm.create_model(name).state_dict()
    save_file(weights, path)
    return weights


def test_weights_come_from_the_folder_and_are_fitted_to_the_size(tmp_path):
    weights = publish(tmp_path / f"{NAME}.safetensors")

    model = create_backbone(NAME, 32, Pretrained(tmp_path))

    assert torch.equal(model.blocks[0].attn.qkv.weight, weights["blocks.0.attn.qkv.weight"])
    assert model(torch.rand(1, 3, 32, 32)).shape == (1, model.num_features)


def test_with_no_network_the_hubs_cache_is_used(tmp_path):
    repository = tmp_path / "cache" / f"models--timm--{NAME}"
    weights = publish(repository / "snapshots" / "abc" / "model.safetensors")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")

    model = create_backbone(NAME, 160, Pretrained())

    assert torch.equal(model.pos_embed, weights["pos_embed"])


def test_weights_that_cannot_be_had_are_an_error_with_the_remedy(tmp_path):
    with pytest.raises(PetriError, match=f"could not be downloaded.*as {NAME}.safetensors"):
        create_backbone(NAME, 32, Pretrained())
    with pytest.raises(PetriError, match=f"is missing.*huggingface.co/timm/{NAME}"):
        create_backbone(NAME, 32, Pretrained(tmp_path))


@pytest.mark.parametrize("content", ["a pickle", "another model", "no tensors"])
def test_a_wrong_file_never_leaves_random_weights(tmp_path, content):
    path = tmp_path / f"{NAME}.safetensors"
    if content == "a pickle":
        torch.save(timm.create_model(NAME).state_dict(), path)
    elif content == "another model":
        publish(path, "test_resnet")
    else:
        save_file({}, path)

    with pytest.raises(PetriError, match="cannot be loaded"):
        create_backbone(NAME, 32, Pretrained(tmp_path))


@pytest.mark.parametrize("name", ["", "resnet1800", "resnet18.no_such_tag", "local-dir:resnet18"])
def test_an_unknown_name_is_refused_with_a_suggestion(name):
    with pytest.raises(PetriError, match=r"no backbone called.*such as resnet18"):
        create_backbone(name, 32, None)

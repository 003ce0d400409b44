import http.server
import threading
from functools import partial

import huggingface_hub
import pytest
import safetensors.torch
import timm
import torch
from helpers import build

from idpl_mmseg import InputError
from idpl_mmseg.models import TimmBackbone
from idpl_mmseg.models.weights import adapt_first_layer

RESNET = dict(type="ResNet", depth=18, out_indices=(0, 1, 2))


@pytest.fixture(scope="module")
def imagenet(tmp_path_factory):
    state, folder = timm.create_model("resnet18").state_dict(), tmp_path_factory.mktemp("weights")
    torch.save(state, folder / "r18.pth")
    safetensors.torch.save_file(state, folder / "model.safetensors")
    return folder, state


@pytest.fixture
def served(imagenet, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=imagenet[0])
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("kind", ["file", "url", "name", "auto", "init_cfg"])
def test_weights_arrive(imagenet, served, monkeypatch, kind):
    folder, state = imagenet
    hub = {("timm/resnet18.tv_in1k", "model.safetensors"): folder / "model.safetensors"}
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *wanted: hub[wanted])
    file = str(folder / "r18.pth")
    source = dict(file=file, url=f"{served}/r18.pth", name="timm/resnet18.tv_in1k", auto="auto")
    named = dict(init_cfg=dict(type="Pretrained", checkpoint=file)) if kind == "init_cfg" else {}
    loaded = build(backbone=RESNET | named, pretrained=source.get(kind)).backbone.state_dict()
    assert all(value.equal(state[key]) for key, value in loaded.items())


@pytest.mark.parametrize(
    ("change", "file", "message"),
    [
        (dict(depth=34), "r18.pth", r"fits only 5\d%"),
        (dict(depth=50), "r18.pth", "fits only"),
        ({}, "absent.pth", "absent.pth"),
    ],
)
def test_weights_that_do_not_fit_are_an_error(imagenet, change, file, message):
    with pytest.raises(InputError, match=message):
        build(backbone=RESNET | change, pretrained=str(imagenet[0] / file))


@pytest.mark.parametrize("bands", [1, 2, 4, 7])
def test_a_grey_image_gets_the_same_response_with_any_bands(imagenet, bands):
    folder, state = imagenet
    preprocessor = dict(mean=[0] * bands, std=[1] * bands)
    backbone = RESNET | dict(in_channels=bands)
    model = build(
        backbone=backbone, pretrained=str(folder / "r18.pth"), data_preprocessor=preprocessor
    )
    assert model.backbone.conv1.weight.equal(adapt_first_layer(state["conv1.weight"], bands))
    assert torch.allclose(
        model.backbone.conv1.weight.sum(1), state["conv1.weight"].sum(1), atol=1e-6
    )


def test_a_timm_backbone_keeps_its_weights_through_init(imagenet):
    folder, state = imagenet
    backbone = dict(type="TimmBackbone", model_name="resnet18", out_indices=(1, 2, 3))
    loaded = build(backbone=backbone, pretrained=str(folder / "r18.pth")).backbone.model
    assert all(value.equal(state[key]) for key, value in loaded.state_dict().items())


def test_the_layers_before_train_from_are_frozen():
    backbone = TimmBackbone("vit_tiny_patch16_224", train_from="blocks.1")
    sum(feature.sum() for feature in backbone(torch.randn(1, 3, 32, 32))).backward()
    learning = [name for name, p in backbone.model.model.named_parameters() if p.grad is not None]
    assert {name.split(".")[1] for name in learning} == {str(block) for block in range(1, 12)}
    with pytest.raises(InputError, match="no such layer"):
        TimmBackbone("vit_tiny_patch16_224", train_from="blocks.12")

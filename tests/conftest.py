import os

import huggingface_hub.constants
import mmengine.device.utils
import pytest
import timm
import torch
from helpers import Tiny, write_streets
from hypothesis import settings
from mmengine.registry import init_default_scope

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
# The variables are for child processes. The number of threads changes the rounding.
os.environ.update(HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
huggingface_hub.constants.HF_HUB_OFFLINE = True
torch.set_num_threads(1)
init_default_scope("mmseg")

_HAS_GPU = torch.cuda.is_available()
_hiding = pytest.MonkeyPatch()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Only tests marked `gpu` see one. The others compare runs bit for bit."""
    _hiding.undo()
    if item.get_closest_marker("gpu"):
        if not _HAS_GPU:
            pytest.skip("needs a GPU")
    elif _HAS_GPU:
        _hiding.setenv("CUDA_VISIBLE_DEVICES", "")
        _hiding.setattr(torch.cuda, "is_available", lambda: False)
        _hiding.setattr(mmengine.device.utils, "DEVICE", "cpu")


@pytest.fixture(scope="session")
def streets(tmp_path_factory):
    return write_streets(tmp_path_factory.mktemp("streets"))


@pytest.fixture(scope="session")
def guide(tmp_path_factory):
    """A small random transformer. Its features still tell colours apart."""
    path = tmp_path_factory.mktemp("guide") / "weights.pth"
    torch.manual_seed(0)
    torch.save(timm.create_model("test_vit").state_dict(), path)
    return dict(model_name="test_vit", pretrained=str(path), crops=10)


@pytest.fixture
def tiny(streets, tmp_path):
    return Tiny(streets, tmp_path)


@pytest.fixture(scope="session")
def trained(streets, tmp_path_factory):
    """A finished run that has learned something, with its report. Tests must not change it."""
    options = {"train_cfg.warmup_iters": 120, "train_cfg.round_iters": 10}
    return Tiny(streets, tmp_path_factory.mktemp("trained")).train(options, report=True)

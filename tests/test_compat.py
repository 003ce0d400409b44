"""Each mend is needed, and none reaches beyond the mm* packages."""

import os
import pickle
import pkgutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, finish, start
from mmengine.config import Config
from mmengine.logging import HistoryBuffer
from mmengine.runner.checkpoint import CheckpointLoader, get_external_models
from mmengine.utils.dl_utils import mmcv_full_available

from idpl_mmseg import InputError

NEEDS = {
    "mend_compiled_ops": "import mmcv.ops",
    "mend_find_loader": "mmengine.utils.dl_utils.mmcv_full_available()",
    "mend_package_lookup": "mmengine.Config.fromfile('stock.py')",
    "mend_checkpoint_loading": "mmengine.runner.CheckpointLoader.load_checkpoint('old.pth')",
}
# Runs compat.py without its last lines, and then applies one mend at a time.
ONE_BY_ONE = """
import mmengine, re, sys
text = open(sys.argv[1]).read().replace('from .errors import InputError', '')
exec(re.sub(r'(?m)^mend_.*', '', text))
for mend, need in {needs}.items():
    try:
        exec(need)
    except Exception:
        globals()[mend]()
        exec(need)
        print('needed', mend)
"""


@pytest.fixture
def upstream_files(tmp_path):
    log = {"loss": HistoryBuffer([1.0], [1]), "best": np.float64(3)}
    torch.save({"state_dict": {"w": torch.ones(1)}, "message_hub": log}, tmp_path / "old.pth")
    (tmp_path / "stock.py").write_text("_base_ = 'mmseg::_base_/default_runtime.py'", "utf-8")
    return tmp_path


@pytest.mark.skipif(hasattr(pkgutil, "find_loader"), reason="an older Python needs fewer mends")
def test_upstream_fails_without_each_mend_and_works_with_it(upstream_files):
    script = ONE_BY_ONE.format(needs=NEEDS)
    output = finish(start("-c", script, ROOT / "idpl_mmseg/compat.py", cwd=upstream_files))
    assert [line[7:] for line in output.splitlines() if line.startswith("needed")] == [*NEEDS]
    assert not hasattr(pkgutil, "find_loader")


def test_importing_the_package_applies_them(upstream_files):
    from mmcv.ops import nms  # noqa: PLC0415

    assert not mmcv_full_available()
    assert Config.fromfile(upstream_files / "stock.py").default_scope == "mmseg"
    with pytest.raises(InputError, match="compiled op nms"):
        nms(torch.zeros(1, 4), torch.zeros(1), 0.5)


def test_slow_libraries_load_on_demand():
    script = """
import sys, idpl_mmseg.cli, mmseg.models
assert not {'timm', 'matplotlib.figure', 'triton'} & {*sys.modules}
print(type(mmseg.models.TIMMBackbone('resnet10t', pretrained=False).timm_model).__module__)
"""
    assert "timm.models" in finish(start("-c", script))


def test_an_mmengine_checkpoint_loads_and_torch_stays_strict(upstream_files):
    path = str(upstream_files / "old.pth")
    assert CheckpointLoader.load_checkpoint(path)["message_hub"]["loss"].mean() == 1
    with pytest.raises(pickle.UnpicklingError):
        torch.load(path)


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    for call in (
        Calls(os.mkdir, (str(tmp_path / "ran"),)),
        Calls(getattr, (HistoryBuffer, "__init__")),
    ):
        torch.save({"state_dict": call}, tmp_path / "bad.pth")
        with pytest.raises(InputError, match="could run code"):
            CheckpointLoader.load_checkpoint(str(tmp_path / "bad.pth"))
    assert not (tmp_path / "ran").exists()


def test_a_downloaded_pickle_is_refused_too(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    cached = tmp_path / "hub/checkpoints" / Path(get_external_models()["resnet50_v1c"]).name
    cached.parent.mkdir(parents=True)
    torch.save({"state_dict": Calls(os.mkdir, (str(tmp_path / "ran"),))}, cached)
    with pytest.raises(InputError, match="could run code"):
        CheckpointLoader.load_checkpoint("open-mmlab://resnet50_v1c")
    assert not (tmp_path / "ran").exists()

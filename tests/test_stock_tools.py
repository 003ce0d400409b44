"""MMSeg's own scripts, unmodified, and ours with the same flags."""

import shutil
from pathlib import Path

import mmseg
import pytest
from helpers import ROOT, cli, finish, read, same_weights, start, summary

STOCK = Path(mmseg.__file__).parent / ".mim/tools"


def test_the_stock_train_script_resumes_our_run(tiny):
    whole, part = tiny.train(), tiny.train({"train_cfg.rounds": 1}, "part")
    finish(start(STOCK / "train.py", tiny.config(), "--work-dir", part, "--resume", "--amp"))
    assert same_weights(whole, part)


@pytest.mark.parametrize("tools", [STOCK, ROOT / "tools"], ids=["stock", "ours"])
def test_a_test_script_scores_and_writes(trained, tmp_path, tools):
    used = shutil.copytree(trained, tmp_path / "run")
    folders = ["--work-dir", used, "--out", tmp_path / "out", "--show-dir", tmp_path / "shown"]
    output = finish(start(tools / "test.py", trained / "tiny.py", trained / "warmup.pth", *folders))
    score = summary(trained)["stages"][0]["mIoU"]
    assert f"mIoU: {score:.2f}" in output or ["mIoU", f"{score:.1f}"] in map(
        str.split, output.splitlines()
    )
    assert read(tmp_path / "out/50.png").shape == (96, 128)
    assert [*(tmp_path / "shown").rglob("*.png")]


def test_weights_of_another_model_are_not_scored(tiny, trained, capsys):
    config = tiny.config({"model.decode_head.channels": 8})
    assert cli("test", config, trained / "warmup.pth", "--work-dir", tiny.folder) == 1
    assert "does not fit the model" in capsys.readouterr().err

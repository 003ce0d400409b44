import numpy as np
from helpers import cli, read

from idpl_mmseg import train
from idpl_mmseg.demo import run
from idpl_mmseg.demo.scenes import render


def test_the_domains_differ_and_hard_classes_are_rare():
    day, dusk = ([render(domain, seed) for seed in range(20)] for domain in ("day", "dusk"))
    assert np.mean([image for image, _ in dusk]) < 0.8 * np.mean([image for image, _ in day])
    shares = np.bincount(np.ravel([labels for _, labels in day])) / (20 * 96 * 128)
    assert 0 < shares[6:9].min() < shares[6:9].max() < 0.03


def test_the_demo_prints_each_class_before_and_after(tmp_path, monkeypatch, capsys):
    short = {"train_cfg.warmup_iters": 2, "train_cfg.rounds": 2, "train_cfg.round_iters": 1}
    monkeypatch.setattr(run, "_SETS", dict.fromkeys(run._SETS, range(3)))
    monkeypatch.setattr(
        run, "train", lambda *given, options: train(*given, options=options | short)
    )
    monkeypatch.chdir(tmp_path)
    assert cli("demo") == 0
    rows = {row[0]: row[1:] for row in map(str.split, capsys.readouterr().out.splitlines()) if row}
    assert rows["IoU"] == ["warmup", "round1", "round2", "change"]
    assert len(rows["pole"]) == 4
    assert not (tmp_path / "work_dirs/demo/data/dusk/labels").exists()
    assert read(tmp_path / "work_dirs/demo/before_after.png").ndim == 3
    assert cli("demo", "--work-dir", "work_dirs/demo") == 1

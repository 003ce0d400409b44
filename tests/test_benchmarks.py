"""The benchmarks' own logic. Nothing here is timed."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import summary

from benchmarks import accuracy, accuracy_tables, pages, references
from benchmarks.recipes import ABLATIONS, RECIPES, TASKS, Recipe, Task
from benchmarks.trial import Trial, _warm_up_only
from idpl_mmseg import train
from idpl_mmseg.core import DynamicThresholds


def test_the_numpy_reference_is_the_same_rule():
    logits = torch.randn(1, 5, 60, 60, generator=torch.Generator().manual_seed(0)) * 4
    rule, thresholds = DynamicThresholds(5), np.full(5, 0.9)
    assert (
        np.mean(rule.label(logits)[0].numpy() != references.label_with_numpy(logits[0], thresholds))
        < 1e-3
    )
    assert np.allclose(rule.thresholds, thresholds, atol=1e-4)


@pytest.mark.parametrize("task", ["camvid", "retina"])
def test_every_resnet_recipe_starts_from_one_warm_up(task, tmp_path):
    trials = [Trial(task, n, recipe, 0, tmp_path) for n, recipe in RECIPES.items() if n != "dinov2"]
    assert len({trial.warm_up_key for trial in trials}) == 1
    assert len({trial.key for trial in trials}) == len(trials)


def test_gta5_has_the_ablations_too():
    assert all(map(TASKS["gta5"].has, (RECIPES["plain"], *ABLATIONS.values())))


def test_a_term_moved_into_the_warm_up_stays_there(tmp_path):
    options = {"model.uda.source_overlap.phases": ["source", "round"]}
    config = Trial("camvid", "plus", RECIPES["plus"], 0, tmp_path, options=options).config
    assert "source" in _warm_up_only(config).model.uda.source_overlap.phases


def test_time_to_accuracy_leaves_out_the_time_of_a_resumed_run():
    def runs(*results):
        shared = {"warm_up": {"seconds": 400}, "hardware": "A"}
        return dict(enumerate([{"mIoU": m, "seconds": s, **shared}] for m, s in results))

    both = {"quick": runs((47, 100), (49, None)), "iast": runs((46, 400), (46, 600), (9, 9))}
    assert "| IAST | +2.0 ± 1.4 | 0.25× | 0.62× | 2 |" in accuracy_tables._time_to_accuracy(both)


def test_other_hardware_fills_gaps_and_is_compared_with_itself(tmp_path, capsys):
    trials = {
        n: Trial("camvid", n, RECIPES[n], 0, tmp_path) for n in ("source_only", "dacs", "mic")
    }
    scores = [
        ("A", "source_only", 40),
        ("A", "dacs", 45),
        ("B", "source_only", 30),
        ("B", "mic", 33),
    ]
    done = {}
    for machine, name, score in scores:
        result = dict(mIoU=score, mIoU_hard=0, seconds=1, jobs=1, hardware=machine)
        done[trials[name].key_on(machine)] = done[trials[name].warm_up_key_on(machine)] = result
    accuracy_tables.show([*trials.values()], done, publish=False)
    text = capsys.readouterr().out
    assert "| source only | 40.0 |" in text
    assert "| DACS | 45.0 | 0.0 | +5.0 |" in text
    assert "| MIC | 33.0 | 0.0 | +3.0 |" in text
    assert "Seeds run on B, 1 at a time: MIC (1)." in text


def test_tuning_never_sees_the_test_images(tmp_path):
    config = Trial("camvid", "idpl", RECIPES["idpl"], 0, tmp_path, tunes=True).config
    assert config.val_dataloader is None
    assert config.test_dataloader.dataset.data_prefix.img_path == "dusk/images"


def test_a_shared_warm_up_gives_the_whole_runs_score_and_is_not_run_twice(
    tiny, monkeypatch, capsys
):
    monkeypatch.setitem(TASKS, "tiny", Task("tiny", "dusk/labels"))
    monkeypatch.setattr(accuracy, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    config = tiny.config(
        {"optim_wrapper.paramwise_cfg.custom_keys": {"backbone.": dict(lr_mult=0.5)}}
    )
    trials = [Trial("tiny", "idpl", Recipe("IDPL", str(config)), 0, tiny.folder / "trials")]
    done = accuracy.run(trials, tiny.folder / "results.jsonl", jobs=1)
    whole = summary(train(config, tiny.folder / "whole"))["stages"]
    assert [result["IoU"] for result in done.values()] == [whole[0]["IoU"], whole[-1]["IoU"]]

    monkeypatch.delattr(Trial, "_train")
    assert accuracy.run(trials, tiny.folder / "results.jsonl", jobs=1) == done
    accuracy_tables.show(trials, done, publish=False)
    assert f"| **IDPL** | {whole[-1]['mIoU']:.1f} |" in capsys.readouterr().out


def test_a_table_replaces_its_own_block_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "DOCS", tmp_path)
    page = "<!-- a -->\n{}\n<!-- end -->\ntext\n<!-- b -->\nold\n<!-- end -->\n"
    (tmp_path / "page.md").write_text(page.format("old"), "utf-8")
    pages.publish("page.md", "a", "new")
    assert (tmp_path / "page.md").read_text("utf-8") == page.format("new")

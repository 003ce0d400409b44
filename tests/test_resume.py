"""Real processes and real signals."""

import multiprocessing
import os
import resource
import shutil
import signal

import pytest
import saboteur
import torch
from helpers import EVERY_TERM, ROOT, Tiny, finish, same_weights, start, summary

from idpl_mmseg import InputError, train
from idpl_mmseg.store import WorkDir

OPTIONS = {
    "model.uda": EVERY_TERM,
    "model.uda.output_space.discriminator.channels": 4,
    "model.decode_head.dropout_ratio": 0.1,
    "train_cfg.align_share": 0.25,
    "train_dataloader.dataset.rare_classes": 0.05,
    "default_hooks.checkpoint.interval": 2,
    "custom_imports.imports": ["idpl_mmseg", "saboteur"],
}


@pytest.fixture(scope="module")
def undisturbed(streets, guide, tmp_path_factory):
    tiny = Tiny(streets, tmp_path_factory.mktemp("undisturbed"))
    return tiny.train(OPTIONS | {"custom_hooks.0.guide": guide}), tiny.folder / "tiny.py"


def struck(config, work_dir, strike, *more):
    """Run until `strike`, which is `saboteur.arm`'s arguments. Returns the exit code and output."""
    context, output = multiprocessing.get_context("forkserver"), work_dir.with_name("output")
    context.set_forkserver_preload(["idpl_mmseg.cli"])
    arguments = (strike, output, config, "--work-dir", work_dir, "--resume", *more)
    process = context.Process(target=saboteur.train, args=arguments)
    process.start()
    process.join(240)
    process.kill()
    return process.exitcode, output.read_text("utf-8")


def assert_resumes_exactly(undisturbed, work_dir):
    reference, config = undisturbed
    moved = train(config, work_dir.rename(work_dir.with_name("moved")), resume=True)
    assert same_weights(reference, moved)
    assert summary(reference) == summary(moved)
    for path in reference.glob("rounds/**/*.*"):
        assert path.read_bytes() == (moved / path.relative_to(reference)).read_bytes()


@pytest.mark.parametrize(
    "strikes",
    [
        pytest.param([("step", 3), ("labels", 4), ("checkpoint", 2)], id="warm-up, labels, save"),
        pytest.param([("scores", 2), ("step", 1), ("step", 3)], id="boundary, mid-round"),
    ],
)
def test_a_run_killed_again_and_again_ends_bit_for_bit_the_same(undisturbed, tmp_path, strikes):
    for strike in strikes:
        code, output = struck(undisturbed[1], tmp_path / "run", (*strike, signal.SIGKILL))
        assert code == -signal.SIGKILL, output
    assert_resumes_exactly(undisturbed, tmp_path / "run")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_polite_signal_saves_first(undisturbed, tmp_path, number):
    workers = ("--cfg-options", "train_dataloader.num_workers=1")
    code, output = struck(undisturbed[1], tmp_path / "run", ("step", 5, number), *workers)
    assert code == 128 + number, output
    assert "saved at iteration 5" in output
    assert "Traceback" not in output
    regrouped = {"optim_wrapper.paramwise_cfg.custom_keys": {"conv_seg": dict(lr_mult=0.3)}}
    with pytest.raises(InputError, match="which layers learn"):
        train(undisturbed[1], tmp_path / "run", resume=True, options=regrouped)
    assert_resumes_exactly(undisturbed, tmp_path / "run")


def test_a_full_disk_leaves_the_last_good_state(undisturbed, tmp_path):
    run = train(undisturbed[1], tmp_path / "run", options={"train_cfg.rounds": 1})
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, before[1]))
    try:
        with pytest.raises(InputError, match=r"Could not write .*iter_8\.pth.*Free some space"):
            train(undisturbed[1], run, resume=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not [*run.glob(".*.partial")]
    assert_resumes_exactly(undisturbed, run)


def test_a_used_work_dir_is_left_alone(undisturbed, tmp_path):
    run = shutil.copytree(undisturbed[0], tmp_path / "run")
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match="Pass --resume"):
        train(undisturbed[1], run, options={"model.jitter": 0.4})
    assert all(path.read_bytes() == content for path, content in before.items())


def test_a_live_work_dir_keeps_a_second_run_out(undisturbed, tmp_path):
    arguments = [ROOT / "tools/train.py", undisturbed[1], "--work-dir", tmp_path / "run"]
    first = start(*arguments, env={"STRIKE": f"step 3 {signal.SIGSTOP}"}, process_group=0)
    try:
        os.waitpid(first.pid, os.WUNTRACED)
        with pytest.raises(InputError, match="Another run is training"):
            train(undisturbed[1], tmp_path / "run", resume=True)
    finally:
        first.send_signal(signal.SIGCONT)
    finish(first)
    assert same_weights(undisturbed[0], tmp_path / "run")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_dataloader.dataset.target.indices": 5}, r"target images \(removed 5, 6\)"),
        ({"train_cfg.round_iters": 9}, r"round_iters \(was 3, is 9\)"),
        ({"model.decode_head.channels": 16}, "the model"),
        (
            {"train_dataloader.dataset.source.encoding": [(8 - c, c) for c in range(9)]},
            "the source's encoding",
        ),
        (
            {
                "train_dataloader.dataset.target": dict(
                    data_prefix=dict(img_path="day/images"), indices=[0, 1, 4, 5, 6, 7, 8]
                )
            },
            "other files under the same names",
        ),
        (
            {
                f"{dataset}.metainfo.classes": [*"abcdef", "pole", "sign", "person"]
                for dataset in ("train_dataloader.dataset.source", "val_dataloader.dataset")
            },
            r"classes \(added a, b.*removed building",
        ),
    ],
)
def test_resuming_something_else_says_what_changed(undisturbed, tmp_path, options, message):
    run = shutil.copytree(undisturbed[0], tmp_path / "run")
    with pytest.raises(InputError, match=message):
        train(undisturbed[1], run, options=options, resume=True)


def test_a_newer_format_is_refused(undisturbed, tmp_path):
    run = shutil.copytree(undisturbed[0], tmp_path / "run")
    path = WorkDir(run).checkpoints.latest()
    checkpoint = torch.load(path)
    checkpoint["uda"]["format"] += 1
    torch.save(checkpoint, path)
    with pytest.raises(InputError, match="Upgrade idpl-mmseg"):
        train(undisturbed[1], run, resume=True)

"""Several processes on the CPU, over gloo, through the shipped launch scripts."""

import os
import signal
import socket
import sys

import pytest
from helpers import ROOT, Tiny, finish, same_weights, start, summary


def launch(script, *arguments, **env):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    env |= {"PORT": str(port), "MASTER_PORT": str(port), "PYTHON": sys.executable}
    return start(ROOT / "tools" / script, *arguments, env=env, program="bash")


@pytest.fixture(scope="module")
def alone(streets, trained, guide, tmp_path_factory):
    tiny = Tiny(streets, tmp_path_factory.mktemp("alone"))
    options = {
        "load_from": str(trained / "warmup.pth"),
        "train_cfg.warmup_iters": 0,
        "model.uda.mixed": dict(type="ConsistencyLoss", mix=True, rebalance=1),
        "custom_hooks.0": dict(debias=True, exposures=(0.5, 2), rule=dict(settle=3), guide=guide),
        "custom_imports.imports": ["idpl_mmseg", "saboteur"],
    }
    return tiny.train(options, report=True), tiny.folder / "tiny.py"


def assert_labelled_alike(one, other):
    files = [*one.glob("rounds/1/**/*.*")]
    assert len(files) == 7 + 3
    for path in files:
        assert path.read_bytes() == (other / path.relative_to(one)).read_bytes()


def test_three_ranks_label_and_split_as_one_does(alone, tmp_path):
    finish(launch("dist_train.sh", alone[1], 3, "--work-dir", tmp_path))
    assert_labelled_alike(alone[0], tmp_path)
    assert summary(tmp_path)["stages"][0] == summary(alone[0])["stages"][0]


def test_two_ranks_label_alike_end_together_and_resume_exactly(alone, tmp_path):
    def train(name, **env):
        return launch(
            "dist_train.sh", alone[1], 2, "--work-dir", tmp_path / name, "--resume", **env
        )

    finish(train("whole"))
    assert_labelled_alike(alone[0], tmp_path / "whole")
    finish(train("struck", STRIKE=f"step 5 {signal.SIGKILL}", STRIKE_RANK="1"), code=1)
    assert len(summary(tmp_path / "struck")["stages"]) == 2
    finish(train("struck"))
    assert same_weights(tmp_path / "whole", tmp_path / "struck")


def test_two_ranks_score_as_one_does(alone, tmp_path):
    run, config = alone
    output = finish(launch("dist_test.sh", config, run / "warmup.pth", 2, "--work-dir", tmp_path))
    assert ["mIoU", f"{summary(run)['stages'][0]['mIoU']:.1f}"] in map(
        str.split, output.splitlines()
    )


def test_the_slurm_script_trains(alone, tmp_path):
    """Stand-ins play Slurm's part: they start the one task, and name its host."""
    stand_ins = {
        "srun": 'while [[ $1 == --* ]]; do shift; done; exec "$@"',
        "scontrol": "echo 127.0.0.1",
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n", "utf-8")
        (tmp_path / name).chmod(0o755)
    job = dict(SLURM_PROCID="0", SLURM_LOCALID="0", SLURM_NTASKS="1", SLURM_NODELIST="here")
    job["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    finish(
        launch("slurm_train.sh", "queue", "job", alone[1], "--work-dir", tmp_path / "run", **job)
    )
    assert_labelled_alike(alone[0], tmp_path / "run")

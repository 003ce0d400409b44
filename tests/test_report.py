import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from helpers import Tiny, cli
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from idpl_mmseg import write_report
from idpl_mmseg.store import WorkDir

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
NAME = "=1+1<script>alert(1)<&{{7*7}}"
MEASURE = """<script>onload = () => { const frame = document.querySelector('iframe');
const page = frame.contentDocument;
document.title = ['loaded', [...page.images].filter(image => image.naturalWidth).length,
  'scripts', page.scripts.length, 'overflow', page.documentElement.scrollWidth > frame.width,
].join(' ') }</script>"""


@pytest.fixture(scope="module")
def unscored(streets, tmp_path_factory):
    """A run with no validation set, awkward names and TensorBoard."""
    folder = tmp_path_factory.mktemp("unscored")
    data = shutil.copytree(streets, folder / "data")
    (data / "dusk/images/0.png").rename(data / f"dusk/images/{NAME}.png")
    options = dict.fromkeys(("val_cfg", "val_dataloader", "val_evaluator")) | {
        "train_dataloader.dataset.source.metainfo": dict(
            classes=[NAME, *"bcdefghi"], hard_classes=[]
        ),
        "visualizer.vis_backends": [dict(type="TensorboardVisBackend")],
    }
    return Tiny(data, folder).train(options, report=True)


def page(work_dir):
    return (work_dir / "report.html").read_text("utf-8")


def test_the_report_has_every_part_and_needs_no_other_file(trained):
    for part in (
        *("mIoU went from", "Scores", "truth", "before", "after", "pseudo labels, round2"),
        *("attention: ", "Thresholds", "changed sides", "The easiest", "The hardest", "Losses"),
        *("The discriminator", "Label these next"),
    ):
        assert part in page(trained)
    assert {*re.findall(r'(?:src|href)="(.{5})', page(trained))} == {"data:"}


def test_without_labels_it_says_what_changed(unscored):
    assert "There are no validation labels" in page(unscored)
    assert "<h2>Scores" not in page(unscored)


def test_names_stay_text(unscored):
    assert "<script>" not in page(unscored)
    assert "=1+1&lt;script&gt;alert(1)&lt;&amp;{{7*7}}" in page(unscored)
    for name in ("label_next.csv", "rounds/1/thresholds.csv", "rounds/1/subdomains.csv"):
        assert f"\n'{NAME}," in (unscored / name).read_text("utf-8")
    assert NAME in WorkDir(unscored).round(1).read_subdomains()


def test_a_moved_run_is_rebuilt_without_its_data_and_runs_are_compared(trained, unscored, tmp_path):
    moved = shutil.copytree(
        trained, tmp_path / "run", ignore=shutil.ignore_patterns("*.html", "*.pth")
    )
    assert cli("report", moved) == 0
    assert page(moved) == page(trained)
    assert cli("report", moved, unscored, "-o", tmp_path / "report.html") == 0
    assert "2 adaptation runs" in page(tmp_path)
    assert cli("report", tmp_path) == 1


def test_the_page_stays_small_for_30000_images(trained, tmp_path):
    run, names = shutil.copytree(trained, tmp_path / "run"), [*map(str, range(30000))]
    rng = np.random.default_rng(0)
    for store in map(WorkDir(run).round, (1, 2)):
        store.write_thresholds(names, "abcdefghi", rng.random((30000, 9)))
        store.write_subdomains(names, rng.random(30000), rng.random(30000) > 0.3)
    assert write_report(run).stat().st_size < 5e6


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize("width", [360, 1400])
def test_chromium_shows_every_picture_and_nothing_overflows(unscored, tmp_path, width):
    frame = f'<iframe width="{width}" src="{(unscored / "report.html").as_uri()}"></iframe>'
    (tmp_path / "frame.html").write_text(frame + MEASURE, "utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--allow-file-access-from-files", f"--user-data-dir={tmp_path}/profile", "--dump-dom"),
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    command = [CHROMIUM, *flags, (tmp_path / "frame.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert f"loaded {page(unscored).count('<img')} scripts 0 overflow false" in shown


def test_tensorboard_gets_the_scalars_and_the_pictures(unscored):
    tags = EventAccumulator(str(next(unscored.glob("*/vis_data")))).Reload().Tags()
    wanted = {"source.loss", "subdomain.loss_fool", "kept/b", "threshold/b", "predicted/b"}
    assert wanted <= {*tags["scalars"]}
    assert {"target_0", "hardest_0"} <= {*tags["images"]}

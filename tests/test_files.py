"""Images, masks and class tables, as people really save them."""

import csv
import io

import cv2
import numpy as np
import pytest
import tifffile
from helpers import save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from idpl_mmseg import InputError
from idpl_mmseg.datasets import FolderDataset
from idpl_mmseg.datasets.class_table import ClassTable
from idpl_mmseg.datasets.images import ImageFormat, Raster
from idpl_mmseg.datasets.labels import LabelEncoding, Mask
from idpl_mmseg.datasets.pairing import find_pairs, pair
from idpl_mmseg.scaffold.classes import infer_classes

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
IDS = np.arange(48, dtype=np.uint8).reshape(6, 8) % 3
COLOURS = np.array([[0, 0, 0], [200, 0, 0], [0, 90, 250]], np.uint8)


def paletted(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    return image


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *[(f"a.{kind}", lambda p: save(p, RGB)) for kind in ("png", "TIF", "ppm", "BMP")],
        ("a.webp", lambda p: save(p, RGB, lossless=True)),
        ("rgba.png", lambda p: save(p, np.dstack([RGB, np.full((6, 8), 255, np.uint8)]))),
        ("deep.png", lambda p: cv2.imwrite(p, RGB[..., ::-1] * np.uint16(257))),
        ("deep.ppm", lambda p: cv2.imwrite(p, RGB[..., ::-1] * np.uint16(257))),
        ("deep.tif", lambda p: tifffile.imwrite(p, RGB * np.uint16(257), compression="lzw")),
        ("planes.tif", lambda p: tifffile.imwrite(p, RGB.transpose(2, 0, 1), photometric="rgb")),
    ],
)
def test_every_form_of_an_image_reads_alike(tmp_path, name, write):
    write(tmp_path / name)
    assert np.allclose(ImageFormat().read(tmp_path / name)[0], RGB[..., ::-1])


@pytest.mark.parametrize("grey", [RGB[..., 0], RGB[..., 0] * np.uint16(257)])
def test_grey_becomes_three_bands(tmp_path, grey):
    assert np.allclose(ImageFormat().read(save(tmp_path / "a.png", grey))[0], RGB[..., [0, 0, 0]])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_rotated_photo_stays_aligned_with_its_mask(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    stored = (RGB[..., 0] > 128).repeat(8, 0).repeat(8, 1) * np.uint8(255)
    with Image.open(save(tmp_path / "i/a.jpg", stored, exif=exif, quality=100)) as photo:
        shown = np.array(ImageOps.exif_transpose(photo)) > 128
    # Where the shapes tell, a mask may also be in the stored orientation.
    for mask in [shown, stored > 0] if orientation > 4 else [shown]:
        save(tmp_path / "m/a.png", mask)
        dataset = FolderDataset(
            data_root=tmp_path,
            data_prefix=dict(img_path="i", seg_map_path="m"),
            metainfo=dict(classes=("dark", "light")),
            pipeline=[dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")],
        )
        assert np.array_equal(dataset[0]["img"][..., 0] > 128, shown)
        assert np.array_equal(dataset[0]["gt_seg_map"], shown)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_huge_image_is_refused_before_it_is_decoded(tmp_path, monkeypatch, name):
    path = save(tmp_path / name, RGB)
    monkeypatch.setattr("idpl_mmseg.datasets.images.MAX_PIXELS", 40)
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", None)
    monkeypatch.setattr("tifffile.TiffPageSeries.asarray", None)
    with pytest.raises(InputError, match="8×6 is over the limit"):
        ImageFormat().read(path)


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (IDS, IDS),
        (IDS * 7 + 3, IDS),
        (IDS * np.uint16(1000), IDS),
        (np.dstack([IDS] * 3), IDS),
        (paletted(IDS, COLOURS), IDS),
        (COLOURS[[0, 2, 1]][IDS], IDS),
        (np.where(IDS == 2, 255, IDS).astype(np.uint8), np.where(IDS == 2, 255, IDS)),
        ((IDS > 0) * np.uint8(255), IDS > 0),
        ((IDS > 0) * np.uint16(65535), IDS > 0),
        (IDS > 0, IDS > 0),
    ],
)
def test_classes_come_from_the_masks(tmp_path, mask, expected):
    path = str(save(tmp_path / "a.png", mask))
    encoding = LabelEncoding(infer_classes([path], tmp_path).ids.items())
    assert np.array_equal(encoding.decode(Mask.read(path)), expected)


def test_white_among_few_greys_is_ambiguous(tmp_path):
    path = save(tmp_path / "a.png", np.array([0, 128, 255], np.uint8)[IDS])
    with pytest.raises(InputError, match="Pass --classes"):
        infer_classes([str(path)], tmp_path)


def test_masks_of_1_beside_masks_of_255_are_ambiguous(tmp_path):
    paths = [str(save(tmp_path / f"{n}.png", (IDS > 0) * np.uint8(n))) for n in (1, 255)]
    with pytest.raises(InputError, match="Pass --classes"):
        infer_classes(paths, tmp_path)


@given(
    st.lists(st.integers(0, 65535), min_size=1, max_size=30, unique=True)
    | st.lists(st.tuples(*[st.integers(0, 255)] * 3), min_size=1, max_size=30, unique=True)
)
def test_decoding_inverts_any_encoding(keys):
    ids = np.arange(60).reshape(6, 10) % len(keys)
    pixels = np.array(keys, np.uint8 if isinstance(keys[0], tuple) else np.uint16)[ids]
    mask = Mask(Raster(np.atleast_3d(pixels)), "a.png")
    assert np.array_equal(LabelEncoding(zip(keys, range(99), strict=False)).decode(mask), ids)


def test_a_value_outside_the_table_names_its_file():
    with pytest.raises(InputError, match=r"a\.png: holds 2,"):
        LabelEncoding([(0, 0), (1, 1)]).decode(Mask(Raster(IDS[..., None]), "a.png"))


names = st.text("abcé ,;\"'=", min_size=1).map(lambda s: " ".join(s.split())).filter(bool)


@given(
    st.lists(names, min_size=2, max_size=9, unique=True),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from([[], [["My classes"], []]]),
    st.sampled_from([str.lower, str.upper, " {} ".format]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_table_reads_alike_however_it_is_saved(
    tmp_path_factory, classes, separator, encoding, title, spell, quoting
):
    rows = [[3 * index, name] for index, name in enumerate(classes)]
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "table.csv"
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(
        [*title, [spell("value"), spell("name")], *rows, [100, classes[0]], [255, "Ignore"], []]
    )
    path.write_bytes(text.getvalue().encode(encoding))
    ids = {3 * index: index for index in range(len(classes))} | {100: 0, 255: 255}
    assert ClassTable.read(path) == ClassTable(tuple(classes), ids)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"road,1\ncar,2", "no header"),
        (b"name,value\nroad,1\ncar,1", "both road and car"),
        (b"name,value\nroad,1\ncar,two", "line 3"),
        (b"name,r,g,b\nroad,1,2,3\ncar,1,2,300", "0 to 255"),
        (b"name,value\nroad,1", "gives 1 classes"),
        ("name,value\ncafé,1\nb,2".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        ClassTable.read(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("im000{}.ppm", "im000{}.ah.ppm"),
        ("Image_0{}L.jpg", "Image_0{}L_1stHO.png"),
        ("x/c_{}_leftImg8bit.png", "x/c_{}_gtFine_labelIds.png"),
        ("img_{}.JPG", "mask_{}.png"),
        ("{0}/Caf\u00e9 {0}.TIF", "{0}/cafe\u0301 {0}.png"),
        ("{}/a.png", "{}/a.png"),
    ],
)
def test_masks_pair_across_conventions(image, mask):
    images, masks = ([pattern.format(n) for n in (1, 2, 12)] for pattern in (image, mask))
    assert pair(images, masks[::-1], "masks") == dict(zip(images, masks, strict=True))


def test_two_masks_for_an_image_ask_for_a_suffix():
    with pytest.raises(InputError, match=r"--label-suffix 2ndHO\.png"):
        pair(["a.jpg"], ["a_1stHO.png", "a_2ndHO.png"], "masks")


def test_stray_files_are_passed_over(tmp_path):
    for name in ("a.png", ".DS_Store", "._a.png", "Thumbs.db", "__MACOSX/a.png", "sub/B.JPG"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [*find_pairs(tmp_path, None).masks] == [f"{tmp_path}/a.png", f"{tmp_path}/sub/B.JPG"]

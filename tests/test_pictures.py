import io
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from sightdb import UnreadableFileError
from sightdb.indexer.media.pictures import EXTENSIONS, read_picture
from sightdb.indexer.sweeping.walk import Walk
from tests import made

UPRIGHT = made.scene("ring", (20, 10, 84, 74))


def difference(path, expected=UPRIGHT, max_pixels=10**6):
    picture = read_picture(path, max_pixels)
    assert picture.size == expected.size
    shrunk = expected.resize(picture.pixels.shape[1::-1], Image.Resampling.BOX)
    return np.abs(picture.pixels - np.asarray(shrunk, float)).mean()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_shown_upright(tmp_path, suffix, orientation):
    undo = UPRIGHT.copy()
    undo.getexif()[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)
    exif = Image.Exif()
    exif[0x0112] = orientation
    ImageOps.exif_transpose(undo).save(
        tmp_path / f"a.{suffix}", exif=exif, quality=95 if suffix != "tif" else None
    )
    assert difference(tmp_path / f"a.{suffix}") < 4
    assert difference(tmp_path / f"a.{suffix}", max_pixels=3000) < 4


@pytest.mark.parametrize(
    ("mode", "suffix"), [("CMYK", "jpg"), ("P", "png"), ("L", "jpg"), ("LA", "png"), ("RGB", "BMP")]
)
def test_colour_modes(tmp_path, mode, suffix):
    UPRIGHT.convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / f"a.{suffix}")
    assert difference(tmp_path / f"a.{suffix}") < 4


def test_sixteen_bit_grey_keeps_its_picture(tmp_path):
    grey = ImageOps.autocontrast(UPRIGHT.convert("L"))
    Image.fromarray(np.asarray(grey, np.uint16) * 257).save(tmp_path / "a.png")
    assert difference(tmp_path / "a.png", grey.convert("RGB")) < 0.5


def test_a_dark_object_on_transparency_lies_on_white(tmp_path):
    image = Image.new("RGBA", (4, 1), (0, 0, 0, 0))
    image.putpixel((1, 0), (0, 0, 0, 255))
    image.save(tmp_path / "a.png")
    assert read_picture(tmp_path / "a.png", 100).pixels[0, :, 0].tolist() == [255, 0, 255, 255]


def test_junk_in_metadata_is_passed_over(tmp_path):
    UPRIGHT.save(tmp_path / "a.jpg", exif=b"Exif\0\0MM\0*\xff\xff\xff\xff\0\0junk", quality=95)
    assert difference(tmp_path / "a.jpg") < 4


def test_a_200_megapixel_photo_is_read_small(tmp_path):
    Image.new("L", (16320, 12240), 90).save(tmp_path / "a.jpg")
    picture = read_picture(tmp_path / "a.jpg", 640 * 480)
    assert (picture.size, picture.pixels.shape) == ((16320, 12240), (480, 640, 3))


def encoded(form):
    buffer = io.BytesIO()
    UPRIGHT.save(buffer, form)
    return buffer.getvalue()


def claiming(side):
    header = b"IHDR" + struct.pack(">II", side, side) + encoded("PNG")[24:29]
    return encoded("PNG")[:12] + header + struct.pack(">I", zlib.crc32(header)) + encoded("PNG")[33:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a shopping list", "not a picture"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a picture"),
        (encoded("JPEG")[:1500], "damaged"),
        (claiming(18_000), "more than 300,000,000 pixels"),
        (claiming(90_000), "more than 300,000,000 pixels"),
    ],
    ids=range(6),
)
def test_bad_files_are_refused_by_name_and_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(UnreadableFileError, match=rf"bad\.jpg: .*{cause}"):
        read_picture(tmp_path / "bad.jpg", 10**6)


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "a.jpg")
    with pytest.raises(UnreadableFileError, match="not a regular file"):
        read_picture(tmp_path / "a.jpg", 10**6)


def test_the_walk_meets_each_file_by_its_real_path(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    for folder in (root / "sub", root / "store", root / ".thumbnails", outside / "deep"):
        folder.mkdir(parents=True)
    wanted = [root / "A.JPG", root / "sub" / "b.png", outside / "c.jpg", outside / "deep" / "d.jpg"]
    for path in (
        *wanted,
        root / "._A.JPG",
        root / "notes.txt",
        root / "store" / "e.jpg",
        root / ".thumbnails" / "f.png",
    ):
        path.touch()
    links = {
        "loop": root,
        "again.jpg": wanted[1],
        "c.jpg": wanted[2],
        "c2.jpg": wanted[2],
        "deep": outside / "deep",
    }
    for name, target in (links | {"dangling.jpg": root / "gone", "self.jpg": root / "self.jpg"}).items():
        (root / name).symlink_to(target)
    met = {seen.path for seen in Walk([str(root), str(root / "sub"), str(wanted[0])], root / "store")}
    assert sorted(met) == sorted(map(str, [*wanted, root / "dangling.jpg", root / "self.jpg"]))


def test_public_sample_pictures_are_read(shared):
    paths = [path for path in (shared / "formats").rglob("*") if path.suffix in EXTENSIONS]
    assert len(paths) > 100
    for path in paths:
        assert read_picture(path, 10**5).pixels.shape[2] == 3
    upright = Image.open(shared / "formats" / "exif" / "Landscape_1.jpg").convert("RGB")
    for orientation in range(2, 9):
        assert difference(shared / "formats" / "exif" / f"Landscape_{orientation}.jpg", upright, 10**5) < 8

import hashlib
import io
import os
import struct
import threading
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from sightdb import Sampling, UnreadableFileError
from sightdb.indexer.media import memory, sources, strips
from sightdb.indexer.media.files import Media
from sightdb.indexer.media.pictures import EXTENSIONS, read_picture, working_size
from sightdb.indexer.sweep.walk import Walk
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


@pytest.mark.filterwarnings("ignore:Corrupt EXIF data")
def test_junk_in_metadata_is_passed_over(tmp_path):
    UPRIGHT.save(tmp_path / "a.jpg", exif=b"Exif\0\0MM\0*\xff\xff\xff\xff\0\0junk", quality=95)
    assert difference(tmp_path / "a.jpg") < 4


def test_a_200_megapixel_photo_is_read_small(tmp_path):
    Image.new("L", (16320, 12240), 90).save(tmp_path / "a.jpg")
    picture = read_picture(tmp_path / "a.jpg", 640 * 480)
    assert (picture.size, picture.pixels.shape) == ((16320, 12240), (480, 640, 3))


def encoded(form, **options):
    buffer = io.BytesIO()
    UPRIGHT.save(buffer, form, **options)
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
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_bad_files_are_refused_by_name_and_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(UnreadableFileError, match=rf"bad\.jpg: .*{cause}"):
        read_picture(tmp_path / "bad.jpg", 10**6)


JPEG_KINDS = [{}, {"progressive": True}, {"restart_marker_rows": 1}]


@pytest.mark.parametrize("options", JPEG_KINDS)
def test_a_jpeg_may_lack_its_end_marker_but_no_more(tmp_path, options):
    path, whole = tmp_path / "a.jpg", encoded("JPEG", quality=95, **options)
    path.write_bytes(whole)
    expected = read_picture(path, 3000).pixels
    for content in (whole[:-2], whole[:-1], whole[:-2] + bytes(5000)):
        path.write_bytes(content)
        assert np.array_equal(read_picture(path, 3000).pixels, expected)
    half = whole[: len(whole) // 2]
    for content in (half, half + bytes(300), whole[:-40], whole[: whole.find(b"\xff\xd4") + 1 or 900]):
        path.write_bytes(content)
        with pytest.raises(UnreadableFileError, match="damaged"):
            read_picture(path, 3000)


def test_a_png_may_hold_megabytes_of_metadata(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", " " * 3_000_000, zip=True)
    UPRIGHT.save(tmp_path / "a.png", pnginfo=text, icc_profile=bytes(3_000_000))
    assert difference(tmp_path / "a.png") == 0


@pytest.mark.parametrize("has_hot_pixel", [False, True])
def test_a_narrow_band_of_sixteen_bits_is_stretched(tmp_path, has_hot_pixel):
    grey = ImageOps.autocontrast(UPRIGHT.convert("L"))
    values = np.asarray(grey, np.uint16) + 29_000
    if has_hot_pixel:
        values[0, 0] = 65_535
    Image.fromarray(values).save(tmp_path / "a.tif")
    assert difference(tmp_path / "a.tif", grey.convert("RGB")) < 0.5


def test_a_panorama_keeps_the_height_of_a_wide_photo():
    assert working_size(4000, 3000, 307_200) == (640, 480)
    assert working_size(1920, 800, 307_200) == (859, 358)
    assert working_size(3500, 334, 307_200) == (3500, 334)
    assert working_size(3000, 15_000, 307_200) == (351, 1753)
    assert np.prod(working_size(60_000, 1000, 307_200)) == pytest.approx(5_000_000, rel=0.01)


def exif_with(orientation, comment=""):
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = orientation, comment
    return exif.tobytes()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "heic", "avif"])
@pytest.mark.parametrize("stored", [1, 6, 7])
def test_a_sidecar_replaces_the_stored_orientation(tmp_path, suffix, stored):
    path = tmp_path / f"a.{suffix}"
    UPRIGHT.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif_with(stored))
    made.sidecar(tmp_path / f"a.{suffix}.xmp", 6)
    assert difference(path) < 4
    sha256 = hashlib.sha256(path.read_bytes()).digest()
    assert Media(str(path)).digest() == (sha256 if stored == 6 else sha256 + b"\6")


@pytest.mark.parametrize("name", ["a.JPG.xmp", "a.JPG.XMP", "a.xmp", "a.XMP"])
def test_the_stamp_follows_a_sidecar_s_orientation(tmp_path, name):
    UPRIGHT.save(path := str(tmp_path / "a.JPG"))

    def stamp():
        listed = sources.examine(path, set(os.listdir(tmp_path)))[1]
        assert listed == sources.examine(path)[1] == Media(path).stamp()
        return listed

    stamps = [stamp()]
    for orientation in (6, 8):
        made.sidecar(tmp_path / name, orientation)
        stamps.append(stamp())
    assert len({*stamps}) == 3
    made.sidecar(tmp_path / name, 6, 'photoshop:SidecarForExtension="CR2"')
    assert stamp() == stamps[0] == sources.local_stamp(os.stat(path))
    (tmp_path / name).write_text("<x:xmpmeta")
    assert stamp() == stamps[0]


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_the_picture_digest_ignores_metadata(tmp_path, suffix):
    def digest(image, exif, max_pixels=10**6):
        image.save(path := tmp_path / f"a.{suffix}", exif=exif, comment=exif.hex())
        media = Media(str(path))
        result = media.picture_digest(max_pixels)
        (sample,) = media.samples(None, 0, Sampling(), [], 3000)
        assert np.array_equal(sample.picture.pixels, read_picture(path, 3000).pixels)
        return result

    plain = digest(UPRIGHT, exif_with(1))
    assert plain == digest(UPRIGHT, exif_with(1, "Holiday"), 3000)
    assert len({plain, digest(UPRIGHT, exif_with(3)), digest(made.scene("cross"), exif_with(1))}) == 3


@pytest.mark.parametrize("mode", ["RGBA", "L", "P"])
def test_strips_give_the_pixels_of_a_whole_conversion(monkeypatch, mode):
    monkeypatch.setattr(strips, "_STRIP_PIXELS", 1000)
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (83, 120, 4), np.uint8)).convert(mode)
    whole = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    assert strips.shrink_to_rgb(image, (37, 26)) == whole.convert("RGB").resize(
        (37, 26), Image.Resampling.BOX
    )


def test_a_large_picture_waits_for_the_machine_s_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_NAMESPACE", f"sightdb-test-{os.getpid()}")
    monkeypatch.setattr(memory, "SLOT_PIXELS", 10_000)
    monkeypatch.setattr(memory, "MAX_PIXELS", 60_000)
    is_waiting, sizes = threading.Event(), []
    monkeypatch.setattr(memory, "still_working", is_waiting.set)
    UPRIGHT.save(tmp_path / "large.png")
    UPRIGHT.resize((100, 80)).save(tmp_path / "small.png")
    reader = threading.Thread(target=lambda: sizes.append(read_picture(tmp_path / "large.png", 3000).size))
    with memory.reserved(30_000):
        reader.start()
        assert is_waiting.wait(60)
        sizes.append(read_picture(tmp_path / "small.png", 3000).size)
    reader.join()
    assert sizes == [(100, 80), UPRIGHT.size]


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

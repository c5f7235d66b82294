"""Reading indexed files back: as pictures, as playable parts, and whole."""

import errno
import io
import os
import shutil

import av
import numpy as np
import pytest

from sightdb import SightdbError, UnreadableFileError
from sightdb.indexer.media import files, thumbnails
from sightdb.indexer.media.cutting import PREVIEW, cut
from sightdb.indexer.media.pictures import Picture, read_picture
from tests import made
from tests.indexer.formats.exports.test_clips import ffmpeg, streams


def frame_of(library, path):
    return library.sql("select min(frame_id) from frames where path = %s", [str(path)]).rows[0][0]


def played(part):
    """Return an MP4's length, and the time and pixels of each of its frames."""
    assert part.index(b"moov") < part.index(b"mdat")
    with av.open(io.BytesIO(part)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        frames = {round(one.time, 2): one.to_ndarray(format="rgb24") for one in container.decode(video=0)}
        return round(container.duration / av.time_base, 2), frames


def read_whole(library, frame_id):
    with library.open_original(frame_id) as file:
        return file.read()


def test_a_timeline_and_its_tracks_end_where_the_object_leaves(shapes, photos):
    clip = made.film(photos / "a.mp4", ("ring", 15), ("nothing", 15), rate=1)
    shapes.index(photos)
    frame = shapes.frame(frame_of(shapes, clip))
    assert frame.duration_s == pytest.approx(30, abs=1)
    assert [(one.class_name, one.start_s, one.end_s) for one in frame.timeline] == [("ring", 0, 15)]
    assert frame.tracks == shapes.tracks(clip)
    assert [(one.class_name, one.start_s, round(one.end_s)) for one in frame.tracks] == [("ring", 0, 15)]
    assert shapes.frame(frame.frame_id, min_confidence=1).tracks == []
    photo = shapes.frame(frame_of(shapes, photos / "ring.png"))
    assert (photo.duration_s, photo.tracks) == (None, [])


def test_parts_of_a_remote_animation_follow_on_even_within_a_frame(shapes, tmp_path):
    first, *rest = (made.shot("ring", shade).resize((101, 75)) for shade in (0, 60, 120))
    first.save(tmp_path / "a.gif", append_images=rest, duration=[2500, 200, 800])
    url = f"local://{tmp_path}/a.gif"
    shapes.index(url)
    frame_id = frame_of(shapes, url)
    parts = [played(shapes.video_part(frame_id, start_s, 1)) for start_s in range(4)]
    assert [(seconds, [*frames]) for seconds, frames in parts] == [
        (1, [0]), (1, [0]), (1, [0, 0.5, 0.7]), (0.5, [0]),
    ]  # fmt: skip
    greys = [pixels.mean() for _, frames in parts for pixels in frames.values()]
    assert greys == pytest.approx(np.mean(first) * np.array([1, 1, 1, 0.7, 0.4, 0.4]), abs=5)
    assert read_whole(shapes, frame_id) == (tmp_path / "a.gif").read_bytes()
    for start_s in (-1, 3.5, np.nan):
        with pytest.raises(SightdbError, match=r"lasts 3\.5 s"):
            shapes.video_part(frame_id, start_s)


def test_a_preview_is_upright_and_at_most_720p_and_35_frames_a_second(tmp_path):
    wide = made.shot("ring").resize((1000, 800))
    made.video(tmp_path / "a.mp4", [(n / 60, wide) for n in range(10)], rotation=90)
    cut(str(tmp_path / "a.mp4"), 0.025, 0.125, str(tmp_path / "part"), PREVIEW)
    seconds, frames = played((tmp_path / "part").read_bytes())
    assert (seconds, len(frames), frames[0].shape) == (0.1, 3, (900, 720, 3))


@pytest.mark.parametrize(("transfer", "primaries"), [("smpte2084", "bt2020"), ("bt709", "bt709")])
def test_a_preview_of_hdr_says_so(tmp_path, transfer, primaries):
    source = "color=red:64x48:5:d=1,format=yuv420p10le"
    ffmpeg("-f", "lavfi", "-i", source, "-color_trc", transfer, tmp_path / "a.mkv")
    cut(str(tmp_path / "a.mkv"), 0, 1, str(tmp_path / "part"), PREVIEW)
    (video,) = streams(tmp_path / "part").values()
    assert [video[key] for key in ("color_transfer", "color_primaries")] == [transfer, primaries]


def test_a_sweep_keeps_thumbnails_of_videos_and_a_damaged_one_is_made_again(shapes, photos, monkeypatch):
    clip = made.film(photos / "a.mp4", ("ring", 1), ("cross", 1))
    shapes.index(photos)
    frame_ids = [row[0] for row in shapes.sql("select frame_id from frames where time_s is not null").rows]
    kept = [*shapes.home.glob("thumbnails/*/*")]
    assert len(kept) == len(frame_ids) >= 2
    decoded = []
    monkeypatch.setattr(thumbnails, "read_frame", lambda *key: decoded.append(key) or files.read_frame(*key))
    kept[0].write_bytes(kept[0].read_bytes()[:900])
    for frame_id in frame_ids * 2:
        small = np.asarray(shapes.picture(frame_id, max_pixels=120_000), float)
        assert np.abs(small - shapes.picture(frame_id)).mean() < 3
    assert len(decoded) == 1
    clip.unlink()
    with pytest.raises(UnreadableFileError, match="moved or deleted"):
        shapes.picture(frame_id, max_pixels=120_000)


def test_a_full_cache_drops_the_thumbnail_that_was_used_least_recently(tmp_path, monkeypatch):
    picture = Picture(np.zeros((8, 8, 3), np.uint8), (8, 8))
    entries = [thumbnails.Thumbnail(tmp_path, "a.mp4", b"", time_s) for time_s in range(1500)]
    first, second, third = [one for one in entries if one._entry.parent == entries[0]._entry.parent][:3]
    monkeypatch.setattr(thumbnails, "_SUBFOLDER_BYTES", 1000)  # Each takes about 630.
    for entry in (first, second, third):
        entry.offer(picture)
    assert third.cached() is None
    os.utime(second._entry, (0, 0))
    third.keep(picture)
    assert [bool(entry.cached()) for entry in (first, second, third)] == [True, False, True]


def test_a_heic_s_own_thumbnail_is_shown_but_never_swept(tmp_path):
    made.scene("ring", noise=0).resize((480, 360)).save(path := tmp_path / "a.heic", thumbnails=[320])
    made.sidecar(tmp_path / "a.heic.xmp", 6)
    small = thumbnails.Thumbnail(tmp_path, str(path), b"", None).decode()
    assert (small.pixels.shape, small.size) == ((320, 240, 3), (360, 480))
    swept = read_picture(path, 320 * 240)
    assert swept.size == (360, 480)
    assert 0 < np.abs(swept.pixels - small.pixels.astype(float)).mean() < 5


def test_a_file_is_served_while_its_bytes_last_and_otherwise_says_why_not(shapes, photos, monkeypatch):
    clip = made.film(photos / "a.mp4", ("ring", 1))
    shapes.index(photos)
    frame_id, content, status = frame_of(shapes, clip), clip.read_bytes(), clip.stat()
    readers = [
        shapes.picture,
        shapes.video,
        lambda frame_id: shapes.video_part(frame_id, 0),
        lambda frame_id: read_whole(shapes, frame_id),
    ]

    def all_say(cause):
        for read in readers:
            with pytest.raises(UnreadableFileError, match=cause):
                read(frame_id)

    hashed, digest = [], files.Media.digest
    monkeypatch.setattr(files.Media, "digest", lambda media: hashed.append(media) or digest(media))
    clip.chmod(0o600)
    os.link(clip, photos.parent / "link")
    assert [read(frame_id) for read in readers][1::2] == [clip, content]
    assert len(hashed) == 1

    clip.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    os.utime(clip, ns=(status.st_atime_ns, status.st_mtime_ns))
    all_say("has changed since it was swept")
    assert len(hashed) == 2

    def refuse(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    clip.write_bytes(content)
    with monkeypatch.context() as patch:  # Root may read a file of any mode.
        patch.setattr(files, "open_source", refuse)
        all_say("no permission")
    assert read_whole(shapes, frame_id) == content

    clip.unlink()
    all_say("it has been moved or deleted")
    shapes.index(photos)
    all_say("it has been moved or deleted")
    shutil.rmtree(photos)
    photos.mkdir()
    all_say("its drive is not there")

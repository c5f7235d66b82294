"""The cache of compiled kernels, and numba's private API on which it rests."""

import pytest

from sightdb.detect.kernels import jit
from sightdb.detect.kernels.jit import source_digest

SOURCES = {
    "top.py": "from sightdb.detect.a import b, c\nfrom sightdb.detect.a.d import (\n    x,\n    y,\n)\n",
    "a/__init__.py": "",
    "a/b.py": "",
    "a/c.py": "from sightdb.detect import last, top\n",
    "a/d.py": "",
    "last.py": "",
    "unused.py": "",
}


@pytest.mark.parametrize("edited", SOURCES)
def test_an_edit_to_any_imported_file_changes_the_digest(tmp_path, edited):
    digests = []
    for root in (tmp_path / "before", tmp_path / "after"):
        (root / "a").mkdir(parents=True)
        for name, source in SOURCES.items():
            (root / name).write_text(source + "# edited" * (root.name == "after" and name == edited))
        digests.append(source_digest(root, "top"))
    assert (digests[0] == digests[1]) == (edited == "unused.py")


def test_a_kernel_is_compiled_once_into_our_folder_and_then_loaded(tmp_path, monkeypatch):
    def double(x):
        return 2 * x

    monkeypatch.setattr(jit, "_CACHE_ROOT", str(tmp_path))
    first, second = jit.kernel(double), jit.kernel(double)
    assert (first(2), second(3)) == (4, 6)
    assert [len(compiled.stats.cache_hits) for compiled in (first, second)] == [0, 1]
    assert len([*(tmp_path / "kernels").rglob("*.nbc")]) == 1

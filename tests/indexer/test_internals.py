"""Notices a change in the undocumented parts of libraries that the indexer relies on.

PyAV's side data is covered by the tests of turned videos. Importing `cluster.py` checks the names from Dask.
"""

import os
import subprocess
import sys
from multiprocessing import Pipe

import fsspec

from sightdb.indexer.media import sources
from sightdb.indexer.processes import inherited_pipe

SCRIPT = """
import multiprocessing, signal
from sightdb.indexer.processes import interrupts_blocked, main_not_rerun

print("the script ran", flush=True)
child = "import signal; print('blocked:', signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, []))"
with main_not_rerun(), interrupts_blocked():
    process = multiprocessing.get_context("spawn").Process(target=exec, args=(child,))
    process.start()
process.join()
print("blocked:", signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, []))
"""


def test_a_spawned_process_skips_the_script_and_never_sees_ctrl_c(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    output = subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True)
    assert output.splitlines() == ["the script ran", "blocked: True", "blocked: False"]


def test_a_pipe_is_rebuilt_from_its_descriptor():
    ours, theirs = Pipe()
    with ours, theirs, inherited_pipe(os.dup(theirs.fileno())) as inherited:
        ours.send({"a": 1})
        assert inherited.recv() == {"a": 1}


def test_fsspec_entries_are_named_relative_to_their_folder():
    filesystem = fsspec.filesystem("memory")
    filesystem.pipe({"/internals/a.jpg": b"a", "/internals/deep/b.jpg": b"b"})
    try:
        entries = {name: is_folder for name, is_folder, _ in sources.remote_entries("memory://internals")}
    finally:
        filesystem.rm("/internals", recursive=True)
    assert entries == {"a.jpg": False, "deep": True}

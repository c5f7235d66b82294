import os

import pytest

from sightdb.cores import available_cores


def version_1(folder, quota):
    return {f"cpu/{folder}/cpu.cfs_quota_us": f"{quota}\n", f"cpu/{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/slice/unit", {"slice/cpu.max": "250000 100000\n", "slice/unit/cpu.max": "max 100000\n"}, 3),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/", version_1("", 400000), 4),
        ("1:cpu:/job", version_1("", -1) | version_1("job", 500000), 5),
        ("", {}, 64),
    ],
)
def test_a_quota_caps_the_cores_of_a_large_machine(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_cores(tmp_path) == cores


def test_affinity_caps_the_cores():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert available_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)

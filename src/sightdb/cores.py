"""Counts the processor cores that this process may use, which sizes every pool of threads or workers."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def available_cores(root: Path = Path("/")) -> int:
    """Count the cores that the process's affinity allows, capped by any CPU quota of its container.

    A fractional quota is rounded up. `root` is the folder that holds `proc` and `sys`.
    """
    return min([len(os.sched_getaffinity(0)), *map(math.ceil, _cpu_quotas(root))])


def _cpu_quotas(root: Path) -> Iterator[float]:
    """Yield the quota, in cores, of the process's cgroup and of each ancestor that has one.

    Dask's count is slow to import, and misses a quota on a parent such as a systemd slice.
    """
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:  # Version 2 of cgroups.
            mount, names = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        path = PurePosixPath(group.lstrip("/"))
        for ancestor in (path, *path.parents):
            with suppress(OSError):  # A container sees its own group at the mount, and not the path to it.
                quota, period = " ".join((mount / ancestor / name).read_text() for name in names).split()
                if quota not in ("max", "-1"):
                    yield int(quota) / int(period)

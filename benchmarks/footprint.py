"""Runs a command, and gives its clock time, and the CPU time and peak memory of all of its processes.

Memory is the proportional set size, so that a page which processes share counts once.
"""

import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Footprint(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.0f} CPU s, {self.peak_bytes / 1e9:.2f} GB"


def measure(command: list[str], every_seconds: float = 0.5, quiet: bool = False) -> Footprint:
    start, peak, cpu = time.perf_counter(), 0, dict[int, float]()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL if quiet else None) as process:
        while process.poll() is None:
            held = 0
            with suppress(psutil.Error):
                for member in (top := psutil.Process(process.pid), *top.children(recursive=True)):
                    with suppress(psutil.Error):
                        cpu[member.pid] = sum(member.cpu_times()[:2])
                        held += member.memory_full_info().pss
            peak = max(peak, held)
            with suppress(subprocess.TimeoutExpired):
                process.wait(every_seconds)
    if process.returncode:
        sys.exit(process.returncode)
    return Footprint(time.perf_counter() - start, sum(cpu.values()), peak)


def main() -> None:
    print(measure(sys.argv[1:], every_seconds=2))


if __name__ == "__main__":
    main()

"""Measures a command's time and peak memory, in total and between the progress lines that it prints."""

import re
import resource
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import psutil

NIGHTAUDIT = (sys.executable, "-m", "nightaudit.cli")


@dataclass
class Stage:
    name: str
    start: float = field(default_factory=time.perf_counter)
    seconds: float = 0
    gigabytes: float = 0
    main_process_gigabytes: float = 0
    """Without the Prefect server and the Dask workers that the command has started."""


@dataclass(frozen=True)
class Timing:
    stages: list[Stage]
    cpu_seconds: float

    @property
    def seconds(self) -> float:
        return sum(stage.seconds for stage in self.stages)

    @property
    def gigabytes(self) -> float:
        return max(stage.gigabytes for stage in self.stages)

    @property
    def main_process_gigabytes(self) -> float:
        return max(stage.main_process_gigabytes for stage in self.stages)

    def print_report(self, name: str, stages: bool = False) -> Self:
        total = f"{self.seconds:8.1f} s{self.gigabytes:7.2f} GB{self.cpu_seconds:8.1f} s of CPU"
        print(f"{name:<58}{total}", flush=True)
        for stage in self.stages if stages else []:
            print(f"    {stage.name[:52]:<54}{stage.seconds:8.1f} s{stage.gigabytes:7.2f} GB", flush=True)
        return self


def measure_command(directory: Path, *command: object, exit_codes: tuple[int, ...] = (0,)) -> Timing:
    """Run `command` in `directory`. Memory is the resident size of its process tree, sampled at 10 Hz."""
    stages, stderr_lines, cpu_start = [Stage("Starting")], [], _get_child_cpu_seconds()
    process = psutil.Popen(
        list(map(str, command)), cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )

    def sample_memory() -> None:
        while process.returncode is None:
            with suppress(psutil.Error):
                tree = process, *process.children(recursive=True)
                sizes, stage = [member.memory_info().rss / 1e9 for member in tree], stages[-1]
                stage.gigabytes = max(stage.gigabytes, sum(sizes))
                stage.main_process_gigabytes = max(stage.main_process_gigabytes, sizes[0])
            time.sleep(0.1)

    threading.Thread(target=sample_memory, daemon=True).start()
    for line in process.stderr:
        stderr_lines.append(line)
        if progress := re.match(r"\d\d:\d\d:\d\d (.*)", line):
            stages.append(Stage(progress[1]))
    if process.wait() not in exit_codes:
        raise SystemExit(f"{command} exited with status {process.returncode}:\n{''.join(stderr_lines)}")
    ends = [stage.start for stage in stages[1:]] + [time.perf_counter()]
    for stage, end in zip(stages, ends, strict=True):
        stage.seconds = end - stage.start
    return Timing(stages, _get_child_cpu_seconds() - cpu_start)


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime

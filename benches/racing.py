"""What the race scripts share: compiling against the environment's libraries, and the table of results."""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

BENCHES = Path(__file__).resolve().parent
RELEASE = Path(os.environ.get("CARGO_TARGET_DIR", BENCHES.parent / "target")).resolve() / "release"
CORES = len(os.sched_getaffinity(0))


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    flags.add_argument("--scale", type=float, default=1, help="multiplies the size of generated problems")
    flags.add_argument("--repeat", type=int, default=3, help="the best of this many runs counts")
    return flags


def output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def build(source: Path, folder: Path, *libraries: str, flags: Sequence[object] = ()) -> Path:
    """Compiles for this CPU. Peers are taken from the environment that this Python is in."""
    program, prefix = folder / source.stem, Path(sys.prefix)
    compiler = {".c": ["cc"], ".cpp": ["c++", "-std=c++17"], ".f90": ["gfortran", f"-J{folder}"]}[
        source.suffix
    ]
    headers = [
        BENCHES.parent / "include",
        prefix / "include",
        prefix / "include/eigen3",
        "/usr/include/eigen3",
    ]
    search = [f"-I{path}" for path in headers]
    search += [flag for path in (RELEASE, prefix / "lib") for flag in (f"-L{path}", f"-Wl,-rpath,{path}")]
    links = [f"-l{name}" for name in (*libraries, "m")]
    tuning = "-O3", "-march=native", "-DNDEBUG", "-pthread"
    output(*compiler, *tuning, *search, source, *flags, "-o", program, *links)
    return program


class Table:
    """Prints each race as it ends. Infinite seconds mean that the answer failed its check."""

    def __init__(self) -> None:
        self.ratios: list[float] = []

    def add(self, problem: str, ours: float, peers: dict[str, float]) -> None:
        if ours == float("inf"):
            sys.exit(f"{problem}: conjugo's answer failed the check")
        best = min(peers, key=peers.__getitem__)
        if peers[best] == float("inf"):
            print(f"{problem:22} conjugo {ours:8.4f} s   no peer finished", flush=True)
            return
        self.ratios.append(peers[best] / ours)
        times = f"conjugo {ours:8.4f} s   {best:24} {peers[best]:8.4f} s"
        print(f"{problem:22} {times}   ratio {self.ratios[-1]:5.2f}", flush=True)

    def close(self) -> None:
        if self.ratios:
            print(f"geometric mean {geometric_mean(self.ratios):.2f}, worst {min(self.ratios):.2f}")

"""Time the programs in switch/ before and after their change to conjugo, and check that the answers agree.

    cargo build --release
    python benches/switching.py [NAME ...] [--scale S] [--repeat N]

They use scikit-fem, Eigen and NetworkX; see environment.yml. The times cover the solve and its set-up.
"""

import difflib
import sys
import tempfile
from pathlib import Path

import numpy as np
from racing import BENCHES, build, output, parser

# Each program's argument, and the power of it that the unknowns grow with.
SIZES = {"elasticity": (16, 3), "conduction": (100, 3), "resistance": (25_000, 1)}


def changed_lines(before: Path, after: Path) -> int:
    old, new = ([line for line in path.read_text().splitlines() if line] for path in (before, after))
    edits = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return sum(max(i1 - i0, j1 - j0) for kind, i0, i1, j0, j1 in edits if kind != "equal")


def run(source: Path, size: int, repeat: int) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        command = (
            [sys.executable, source] if source.suffix == ".py" else [build(source, Path(folder), "conjugo")]
        )
        runs = np.array([output(*command, size).split() for _ in range(repeat)], dtype=float)
    return runs[:, 0].min(), runs[0, 1:]


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("names", nargs="*", default=list(SIZES))
    args = flags.parse_args()
    for name in args.names:
        after, before = sorted((BENCHES / "switch").glob(f"{name}_*"))
        size = round(SIZES[name][0] * args.scale ** (1 / SIZES[name][1]))
        (old, expected), (new, found) = (run(source, size, args.repeat) for source in (before, after))
        difference = np.abs(found - expected).max() / np.abs(expected).max()
        print(
            f"{name:10} {changed_lines(before, after)} lines changed; before {old:.3f} s, after {new:.3f} s,",
            f"ratio {old / new:.1f}; the answers differ by {difference:.0e}",
            flush=True,
        )
        if not difference < 1e-6:
            sys.exit("the answers disagree")


if __name__ == "__main__":
    main()

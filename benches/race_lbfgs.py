"""Race L-BFGS against liblbfgs, in the environment of environment.yml, after `cargo build --release`.

    python benches/race_lbfgs.py [--scale S] [--repeat N]

Both keep 10 pairs and call the same serial C functions, those of race_lbfgs.c. The clock stops at the first
evaluation whose largest gradient entry is 1e-5 of the start's, so neither's stopping rule plays a part.
"""

import tempfile
from pathlib import Path

from racing import BENCHES, Table, build, output, parser

UNKNOWNS = {"valleys": 1_000_000, "smoothing": 500_000, "membrane": 90_000}


def main() -> None:
    args, table = parser(__doc__).parse_args(), Table()
    with tempfile.TemporaryDirectory() as folder:
        program = build(BENCHES / "race_lbfgs.c", Path(folder), "conjugo", "lbfgs")
        for name, unknowns in UNKNOWNS.items():
            side = 2 * round((unknowns * args.scale) ** 0.5 / 2)
            runs = [
                [float(output(program, solver, name, side)) for solver in ("conjugo", "liblbfgs")]
                for _ in range(args.repeat)
            ]
            ours, theirs = map(min, zip(*runs, strict=True))
            table.add(name, ours, {"liblbfgs": theirs})
    table.close()


if __name__ == "__main__":
    main()

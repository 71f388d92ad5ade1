"""Time every feature through every interface, beside what a user would otherwise call.

    pip install . && cargo build --release
    python benches/table.py [WORD ...] [--sizes N ...] [--repeat N] [--times]

It needs the environment of environment.yml, and gfortran. Words pick the rows whose names hold one of them.
A cell is the fastest peer's time over conjugo's, among the peers whose answer passes the same check.
The problems are in cells/. From 100,000 unknowns they are easier. A side that takes seconds runs once.
"""

import argparse
import math
import sys

from cells import compiled, scripted
from cells.contest import Contest

MAKERS = scripted.MAKERS | compiled.MAKERS


def seconds(contest: Contest, repeat: int) -> dict[str, float]:
    """Each side's best time over alternating turns; infinite if its answer is not good enough."""
    sides = contest.ours | contest.peers
    best, scores = dict.fromkeys(sides, math.inf), {}
    for _ in range(repeat):
        for name, side in sides.items():
            if name in scores and best[name] > 1.5:
                continue
            spent = 0.0
            # A turn outlasts the spinning threads that the last side left behind.
            while spent < 0.1:
                least, total, answer = side()
                best[name], spent = min(best[name], least), spent + total
            scores[name] = contest.score(answer)
    goal = contest.goal or (1 + 1e-4) * min(scores.values())
    return {name: best[name] if scores[name] <= goal else math.inf for name in sides}


def cells(contest: Contest, repeat: int, shows_times: bool) -> dict[str, str]:
    times = seconds(contest, repeat)
    peer = min(contest.peers, key=times.__getitem__)

    def cell(ours: float) -> str:
        if math.inf in (ours, times[peer]):
            return "WRONG" if ours == math.inf else "no peer finished"
        detail = f" ({1e3 * ours:.3g} ms; {peer} {1e3 * times[peer]:.3g} ms)" if shows_times else ""
        ratio = times[peer] / ours
        return f"{ratio:.{2 if ratio < 1.1 else 1 if ratio < 10 else 0}f}{detail}"

    return {row: cell(times[row]) for row in contest.ours}


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    flags.add_argument("words", nargs="*", default=[""])
    flags.add_argument("--sizes", type=int, nargs="+", default=[10, 10**4, 10**6])
    flags.add_argument("--repeat", type=int, default=3, help="the best of this many turns counts")
    flags.add_argument("--times", action="store_true", help="also show both times, and the fastest peer")
    args, is_wrong = flags.parse_args(), False
    print("| Call | Peer |", " | ".join(f"{n:,}" for n in args.sizes), "|")
    print("|---|---|" + "--:|" * len(args.sizes))
    for (names, peer), make in MAKERS.items():
        rows = [name for name in names if any(word.lower() in name.lower() for word in args.words)]
        columns = []
        for n in args.sizes if rows else ():
            contest = make(n, rows)
            columns.append(cells(contest, args.repeat, args.times) if contest else {})
        for row in rows:
            found = [column.get(row, "–") for column in columns]
            is_wrong |= "WRONG" in found
            print(f"| {row} | {peer} |", " | ".join(found), "|", flush=True)
    if is_wrong:
        sys.exit("an answer of conjugo's failed its check")


if __name__ == "__main__":
    main()

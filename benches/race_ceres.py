"""Race the examples bundle_adjust and pose_graph against Ceres, in the environment of environment.yml.

    cargo build --release --examples
    python benches/race_ceres.py [FILE ...] [--scale S] [--repeat N]

A file is a bundle adjustment in BAL's format, or a planar pose graph whose name ends in .g2o. With none,
one of each is generated. The clock runs from the parsed file to a cost within 0.1% of what Ceres converges
to, and covers building the problem. Ceres' best configuration counts, and its code recomputes conjugo's cost.
Ceres differentiates automatically, and the examples have their derivatives written out.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from racing import BENCHES, CORES, RELEASE, Table, build, output, parser
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

# A solver, and the first trust radius.
BUNDLE = [(solver, 1e4) for solver in ("dense_schur", "sparse_schur", "iterative_schur", "explicit_schur")]
POSES = [("sparse_normal_cholesky", radius) for radius in (1e4, 1e8, 1e16)]


def lines(table: np.ndarray, tag: str = "") -> list[str]:
    return [tag + " ".join(f"{value:.12g}" for value in row) for row in table]


def monument(scale: float, rng: np.random.Generator) -> list[str]:
    """Cameras in a ring look at a cloud of points. Five cameras, near each other, see each point."""
    count, points = max(12, round(100 * scale**0.5)), rng.uniform(-2, 2, (round(40_000 * scale), 3))
    cameras = np.zeros((count, 9))
    cameras[:, 1], cameras[:, 5], cameras[:, 6] = np.linspace(-3, 3, count), -10, 800
    point = np.repeat(np.arange(len(points)), 5)
    gaps = rng.integers(1, count // 5 + 1, (len(points), 5))
    camera = (rng.integers(count, size=(len(points), 1)) + gaps.cumsum(axis=1)).ravel() % count
    seen = Rotation.from_rotvec(cameras[camera, :3]).apply(points[point]) + cameras[camera, 3:6]
    pixels = -800 * seen[:, :2] / seen[:, 2:] + rng.normal(0, 0.5, (len(point), 2))
    cameras[:, :7] += rng.normal(0, [0.01] * 3 + [0.1] * 3 + [10], (count, 7))
    points += rng.normal(0, 0.1, points.shape)
    observations = lines(np.column_stack([camera, point, pixels]))
    return [f"{count} {len(points)} {len(point)}", *observations, *lines(cameras), *lines(points)]


def patrol(scale: float, rng: np.random.Generator) -> list[str]:
    """A robot weaves over a square, measuring its motion from the last pose and from older ones nearby."""
    count = round(10_000 * scale)
    phase = np.arange(count) / count**0.5
    place = 0.4 * count**0.5 * (np.sin(1.3 * phase) + 1j * np.sin(2**0.5 * 1.3 * phase))
    heading = np.angle(np.gradient(place))
    loops = KDTree(np.column_stack([place.real, place.imag])).query_pairs(0.6, output_type="ndarray")
    loops = rng.permutation(loops[loops[:, 1] - loops[:, 0] > 10])[:count]
    a, b = np.concatenate([np.column_stack([np.arange(count - 1), np.arange(1, count)]), loops]).T
    shift = (place[b] - place[a]) * np.exp(-1j * heading[a]) + rng.normal(0, 0.02, (len(a), 2)) @ [1, 1j]
    turn = heading[b] - heading[a] + rng.normal(0, 0.002, len(a))
    angle = np.concatenate([[0], turn[: count - 1].cumsum()])
    reckoned = np.concatenate([[0], (shift[: count - 1] * np.exp(1j * angle[:-1])).cumsum()])
    information = np.tile([2500, 0, 0, 2500, 0, 250_000], (len(a), 1))
    poses = np.column_stack([np.arange(count), reckoned.real, reckoned.imag, angle])
    edges = np.column_stack([a, b, shift.real, shift.imag, turn, information])
    return lines(poses, "VERTEX_SE2 ") + lines(edges, "EDGE_SE2 ")


def race(file: Path, ceres: Path, repeat: int) -> tuple[float, dict[str, float]]:
    example, configurations = ("pose_graph", POSES) if file.suffix == ".g2o" else ("bundle_adjust", BUNDLE)

    def by_ceres(solver: str, radius: float, goal: float) -> tuple[float, float]:
        seconds, cost = map(float, output(ceres, file, solver, radius, goal, CORES).split())
        return seconds if cost <= goal else np.inf, cost

    def by_conjugo(goal: float) -> float:
        solved = ceres.with_name("solved" + file.suffix)
        flags = ["--stop-at-cost", goal, "--output", solved, "--json"]
        seconds: float = json.loads(output(RELEASE / "examples" / example, file, *flags))["seconds"]
        return seconds if float(output(ceres, solved)) <= goal * (1 + 1e-9) else np.inf

    goal = 1.001 * by_ceres(*configurations[1], goal=0)[1]
    best = min(configurations, key=lambda configuration: by_ceres(*configuration, goal))
    ours, theirs = np.min([[by_conjugo(goal), by_ceres(*best, goal)[0]] for _ in range(repeat)], axis=0)
    return ours, {best[0]: theirs}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("files", nargs="*", type=Path)
    args, table = flags.parse_args(), Table()
    with tempfile.TemporaryDirectory() as folder:
        ceres = build(BENCHES / "race_ceres.cpp", Path(folder), "ceres", "glog")
        generated = {Path(folder, "monument.txt"): monument, Path(folder, "patrol.g2o"): patrol}
        for file in args.files or generated:
            if file in generated:
                file.write_text("\n".join(generated[file](args.scale, np.random.default_rng(0))) + "\n")
            table.add(file.stem, *race(file, ceres, args.repeat))
    table.close()


if __name__ == "__main__":
    main()

"""Writes plate.mtx and plate_rhs.mtx: steady heat flow in a steel plate with a copper insert."""

from pathlib import Path

SIDE = 40


def conductivity(x: int, y: int) -> int:
    return 400 if abs(x - SIDE // 2) < SIDE // 3 and abs(y - SIDE // 2) < SIDE // 8 else 50


def main() -> None:
    entries: list[str] = []
    for i in range(SIDE * SIDE):
        y, x = divmod(i, SIDE)
        # The edges are held at zero. Each link conducts as the poorer of its two cells.
        steps = ((0, -1), (-1, 0), (1, 0), (0, 1))
        links = [min(conductivity(x, y), conductivity(x + dx, y + dy)) for dx, dy in steps]
        if y > 0:
            entries.append(f"{i + 1} {i + 1 - SIDE} {-links[0]}")
        if x > 0:
            entries.append(f"{i + 1} {i} {-links[1]}")
        entries.append(f"{i + 1} {i + 1} {sum(links)}")
    n, folder = SIDE * SIDE, Path(__file__).parent
    note = "% Made by make_plate.py."
    matrix = ["%%MatrixMarket matrix coordinate real symmetric", note, f"{n} {n} {len(entries)}", *entries]
    heater = f"{SIDE * (SIDE // 2) + SIDE // 4 + 1} 1 1000"
    rhs = ["%%MatrixMarket matrix coordinate real general", note, f"{n} 1 1", heater]
    (folder / "plate.mtx").write_text("\n".join(matrix) + "\n")
    (folder / "plate_rhs.mtx").write_text("\n".join(rhs) + "\n")


if __name__ == "__main__":
    main()

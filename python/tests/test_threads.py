"""Forks, idle threads, repeatability, concurrent calls and Ctrl-C."""

import hashlib
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from systems import heat_step, parabola, tridiagonal

import conjugo

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, or forks")


def in_fresh_process(code):
    start = "import hashlib, os, signal, time, conjugo, systems\na, b = systems.heat_step(300)\n"
    command = [sys.executable, "-W", "ignore", "-c", start + textwrap.dedent(code)]
    return subprocess.check_output(command, cwd=Path(__file__).parent, text=True, timeout=120).strip()


@linux_only
def test_a_forked_child_solves_with_old_and_new_solvers():
    code = """
        solver = conjugo.Solver(a, threads=2)
        x = solver.solve(b).x
        if os.fork() == 0:
            signal.alarm(20)
            is_right = abs(solver.solve(b).x - x).max() < 1e-7
            os._exit(not (is_right and (conjugo.solve(a, b, threads=2).x == x).all()))
        print(os.wait()[1])
    """
    assert in_fresh_process(code) == "0"


@linux_only
def test_threads_start_only_when_needed_and_then_sleep():
    code = """
        def helpers():
            tasks = [f"/proc/self/task/{task}/" for task in os.listdir("/proc/self/task")]
            return [task for task in tasks if open(task + "comm").read().startswith("conjugo")]

        before = os.listdir("/proc/self/task")
        conjugo.solve(a, b, threads=1)
        assert set(os.listdir("/proc/self/task")) <= set(before)

        conjugo.solve(a, b, threads=2)
        time.sleep(0.3)
        states = [open(task + "stat").read().split()[2] for task in helpers()]
        print(*states)
    """
    assert in_fresh_process(code) == "S"


@linux_only
def test_a_small_solve_starts_no_thread():
    code = """
        before = set(os.listdir("/proc/self/task"))
        conjugo.solve(systems.tridiagonal(100), b[:100], threads=2)
        print(len(set(os.listdir("/proc/self/task")) - before))
    """
    assert in_fresh_process(code) == "0"


def test_the_bits_are_the_same_on_any_number_of_threads():
    (a, b), random_state = heat_step(300), np.random.get_state()[1].copy()
    results = [conjugo.solve(a, b, threads=threads) for threads in (1, 2, 3, 8) * 2]
    found = {f"{hashlib.sha256(r.x).hexdigest()} {r.iterations}" for r in results}
    code = "r = conjugo.solve(a, b); print(hashlib.sha256(r.x).hexdigest(), r.iterations)"
    assert found == {in_fresh_process(code)}
    assert (np.random.get_state()[1] == random_state).all()


def test_a_shared_solver_is_right_or_busy():
    solver = conjugo.Solver(tridiagonal(100), preconditioner="none")

    def solve_often(scale):
        solved = 0
        while solved < 200:
            try:
                assert_allclose(solver.solve(np.full(100, scale)).x, scale * parabola(100), rtol=1e-6)
                solved += 1
            except RuntimeError as error:
                assert "busy" in str(error)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(solve_often, [1.0, 2.0]))
    with pytest.raises(RuntimeError, match="busy"):
        solver.solve(np.ones(100), callback=solver.solve)


@linux_only
def test_another_thread_runs_during_a_solve_and_ctrl_c_stops_it():
    # Plain CG needs n / 2 steps here, which would take many minutes.
    n = 1_000_000
    solver = conjugo.Solver(tridiagonal(n), preconditioner="none", threads=1)

    def interrupt_once_busy():
        while True:
            time.sleep(0.05)
            try:
                solver.describe()
            except RuntimeError:
                return os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_busy, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        solver.solve(np.ones(n))
    signal.signal(signal.SIGINT, previous)
    assert solver.solve(np.zeros(n)).success

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

import conjugo

ROOT = Path(__file__).parents[2]
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if page.name != "mpi.md"]

# What a page's fragments leave to the reader.
GIVEN = {
    "minimize.md": dict(conjugo=conjugo, np=np, rosen=rosen, rosen_der=rosen_der)
    | dict(f=rosen, gradient=rosen_der, x0=[-1.2, 1.0])
}


def snippets(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.name)
def test_the_snippets_run_and_converge(page):
    names = dict(GIVEN.get(page.name, {}))
    exec(snippets(page), names)
    assert all(getattr(value, "success", True) for value in names.values()) and names.get("info", 0) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"`+[^`]*`+", "", page.read_text(encoding="utf-8"))
    for link in re.findall(r"\]\(([^)#:]+)[)#]", prose):
        assert (page.parent / link).exists(), link

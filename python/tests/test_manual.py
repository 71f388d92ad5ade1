import re
from pathlib import Path

import numpy as np


def test_the_snippets_run():
    page = (Path(__file__).parents[2] / "docs/python.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["u"][0] == 3 and names["info"] == 0
    np.testing.assert_allclose(names["x"], names["result"].x, rtol=1e-6)

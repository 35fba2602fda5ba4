"""Draw the walk-throughs' pictures by their own code: python -m tools.draw_walkthroughs."""

import contextlib
import re
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image

from tests.test_walkthroughs import REAL_DATA, follow

DOCS = Path(__file__).parents[1] / "docs"

matplotlib.use("agg")
for page in sorted(DOCS.glob("walkthrough-*.md")):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        follow(page.name, until=REAL_DATA)
        for name in re.findall(r"\]\(pictures/(.+?)\)", page.read_text()):
            # A palette makes the file about a third of the size.
            picture = Image.open(name).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            picture.save(DOCS / "pictures" / name, optimize=True)

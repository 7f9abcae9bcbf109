"""The explorer's milliseconds a frame as a point is dragged: python benchmarks/explorer.py"""

import shutil
import tempfile
from pathlib import Path

from common import header, row
from playwright.sync_api import sync_playwright

import jaxreg

ROWS = (50, 100_000, 1_000_000)
# Moving a point redoes everything: the sums, the theory, the run and the three views.
MEDIAN_FRAME = """async (batchSize) => {
  const { state } = document.querySelector("[data-jaxreg-explorer]").explorer;
  state.setKeepingShareOfLimit({ batchSize });
  const times = [];
  for (let frame = 0; frame < 61; frame++) {
    const start = performance.now();
    state.movePoint(0, [state.x[0], state.y[0] + 0.01]);
    await new Promise(requestAnimationFrame);
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b)[30];
}"""

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    header("Rows", "All rows a step", "One row", "Half the rows")
    smallest = None
    for n in ROWS:
        x, y, _ = jaxreg.datasets.make_problem(n, 1)
        jaxreg.explore(x, y).save(path := Path(folder) / f"{n}.html")
        page.goto(path.as_uri())
        frames = [page.evaluate(MEDIAN_FRAME, batch_size) for batch_size in (n, 1, n // 2)]
        smallest = smallest or frames
        cells = (f"{ms:.0f} ({ms / base:.1f}×)" for ms, base in zip(frames, smallest))
        row(f"{n:,}", *cells)

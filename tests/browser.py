"""Drive an explorer in Chromium, as its reader would."""

import shutil
from pathlib import Path

import numpy as np

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-gpu", "--disable-quic"]  # Playwright itself turns background networking off
EXPLORER = "document.querySelector('[data-jaxreg-explorer]').explorer"


def launch(playwright):
    """The Chromium on PATH, or else Playwright's own, or None."""
    found = [*filter(None, map(shutil.which, BROWSERS)), playwright.chromium.executable_path]
    if not Path(found[0]).exists():
        return None
    return playwright.chromium.launch(executable_path=found[0], args=QUIET)


class Reader:
    def __init__(self, page):
        self.page = page

    def wait(self):
        """Until the run has ended and been drawn."""
        self.page.wait_for_function(f"{EXPLORER}.state.run.outcome !== 'running'")
        self.page.evaluate("new Promise(requestAnimationFrame)")

    def read(self, expression):
        self.wait()
        return self.page.evaluate(
            f"(({{state, points, bowl, progress, errors}}) => {expression})({EXPLORER})"
        )

    def text(self, selector):
        self.wait()
        return self.page.locator(selector).inner_text()

    def path(self, field="theta"):
        return np.array(self.read(f"state.run.steps.map((step) => step.{field})"))

    def choose(self, **controls):
        """Set each control, in the order given."""
        for name, value in controls.items():
            self.wait()
            control = self.page.locator("#" + name.replace("_", "-"))
            if isinstance(value, bool):
                control.set_checked(value)
            elif isinstance(value, str):
                control.select_option(value)
            else:
                control.fill(str(value))

    def pixel(self, view, point):
        """Where on the screen a point of a view is."""
        x, y = self.read(f"{view}.chart.toPixel({[float(value) for value in point]})")
        box, zoom = self.page.locator(f"#{view}").bounding_box(), self.read(f"{view}.chart.zoom")
        return box["x"] + zoom * x, box["y"] + zoom * y

    def drag(self, view, start, end):
        """The button stays down, so that a test sees what happens during the drag."""
        self.page.mouse.move(*self.pixel(view, start))
        self.page.mouse.down()
        self.page.mouse.move(*self.pixel(view, end), steps=3)

    def canvases(self):
        self.wait()
        return self.page.locator("canvas").evaluate_all("all => all.map((c) => c.toDataURL())")

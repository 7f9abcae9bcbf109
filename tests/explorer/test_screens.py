"""The explorer on a phone, on a projector, in other colours and in another browser."""

import io
import json
import shutil
import subprocess

import matplotlib.image
import numpy as np
import pandas as pd
import pytest

import jaxreg
from tests.browser import EXPLORER
from tests.needs import give_up
from tests.oracles import startups

PHONE = dict(width=320, height=640, has_touch=True, is_mobile=True)
RECORD_TEXT = """
window.written = [];
const { fillText } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.fillText = function (text, x, y, squeezedTo) {
  const { width } = this.measureText(text);
  const left = x - width * (this.textAlign === "right" ? 1 : 0.5);
  const isUpright = this.getTransform().b !== 0;
  const fitsAcross = left >= 0 && left + width <= this.canvas.width;
  const fits = isUpright ? width < this.canvas.height : fitsAcross;
  written.push({ text, fits: fits && squeezedTo === undefined });
  fillText.call(this, text, x, y);
};
"""
REPORT_TO_THE_TERMINAL = f"""<script>
onerror = (message) => dump(`REPORT ${{JSON.stringify(message)}}\\n`);
setTimeout(function report() {{
  const {{ state, bowl }} = {EXPLORER};
  if (state.isBusy) return setTimeout(report, 50);
  const find = (id) => bowl.chart.canvas.getRootNode().getElementById(id);
  const {{ data }} = bowl.chart.context.getImageData(0, 0, 300, 200);
  const seen = {{ verdict: find("verdict").textContent, isDrawn: data.some(Boolean) }};
  dump(`REPORT ${{JSON.stringify(seen)}}\\n`);
}});
</script>"""


def swipe(reader, start, end):
    """A finger from one pixel to another."""
    touch = reader.page.context.new_cdp_session(reader.page)
    for kind, point in zip(["Start", *["Move"] * 7], np.linspace(start, end, 8).tolist()):
        points = [dict(zip("xy", point))]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        reader.wait()
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_on_a_phone_a_swipe_scrolls_and_only_a_tapped_point_is_dragged(visit, startups_page):
    reader, (x, y) = visit(startups_page, **PHONE), startups()
    reader.page.get_by_label("Line", exact=True).tap()
    reader.page.touchscreen.tap(*reader.pixel("points", (x[0], y[0])))
    swipe(reader, reader.pixel("points", (x[0], y[0])), reader.pixel("points", (x[0], 60_000)))
    moved = reader.read("state.settings.moved")
    assert moved == [[0, pytest.approx(x[0], abs=2000), pytest.approx(60_000, abs=2000)]]
    assert reader.page.evaluate("scrollY") == 0

    left, top = reader.pixel("points", moved[0][1:])
    swipe(reader, (left, top), (left, top - 100))
    reader.page.wait_for_function("scrollY > 50")
    assert reader.read("state.settings.moved") == moved


def test_on_a_phone_a_view_is_in_sight_beside_every_control(visit, startups_page):
    reader = visit(startups_page, **PHONE)
    reader.wait()
    assert reader.page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    for control in ("#step-slider", "#momentum", "#scaling", "#pin"):
        reader.page.locator(control).evaluate("(control) => control.scrollIntoView(false)")
        view, box = (reader.page.locator(s).bounding_box() for s in ("#bowl", control))
        assert 0 <= view["y"] < view["y"] + view["height"] < box["y"] < PHONE["height"]
    assert reader.read("bowl.chart.width") > 200


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (1920, 1080), (3840, 2160)])
@pytest.mark.slow
def test_it_fills_a_projector_with_no_scrolling(visit, startups_page, width, height):
    reader = visit(startups_page, width=width, height=height)
    reader.drag("bowl", (0, 0), (0.3, 0.4))
    assert reader.read("state.settings.start") == pytest.approx([0.3, 0.4], abs=0.01)
    box = reader.page.locator(".explorer").bounding_box()
    assert box["width"] == width
    assert 0.9 * height < box["height"] <= height
    assert reader.read("bowl.chart.zoom") >= 0.9 * height / 720


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("forced", ["none", "active"])
def test_text_lines_and_sliders_stand_out_in_every_theme(reader, scheme, forced):
    reader.wait()
    reader.page.emulate_media(color_scheme=scheme, forced_colors=forced)
    reader.wait()
    for part in ("#errors", "#momentum-slider", "#verdict"):
        picture = matplotlib.image.imread(io.BytesIO(reader.page.locator(part).screenshot()))
        luminance = picture[..., :3] ** 2.2 @ [0.2126, 0.7152, 0.0722]
        assert (np.median(luminance) < 0.1) == (scheme == "dark")
        assert (luminance.max() + 0.05) / (luminance.min() + 0.05) > 4.5  # WCAG's contrast ratio


@pytest.mark.parametrize("screen", [PHONE, {}], ids=["phone", "desk"])
@pytest.mark.slow
def test_no_long_label_is_squeezed_or_cut_by_the_edge(visit, tmp_path, screen):
    name = "Concentration of dissolved organic carbon in the filtered sample (micrograms a litre)"
    x, y = (pd.Series(1234567.8 + np.array(v) / 100, name=name) for v in ([1, 2, 4], [1, 3, 4]))
    jaxreg.explore(x, y).save(path := tmp_path / "page.html")
    reader = visit(path, **screen)
    reader.page.evaluate(f"() => {{ {RECORD_TEXT} }}")
    reader.page.locator("[value=points]").evaluate("(tab) => tab.click()")
    reader.choose(momentum=0.1)
    written = reader.read("written")
    assert [each["text"] for each in written if not each["fits"]] == []
    assert any(each["text"].startswith("Concentr") and "litre)" in each["text"] for each in written)


@pytest.mark.slow
def test_it_runs_in_firefox_as_in_chromium(visit, startups_page, tmp_path):
    """Playwright drives only its own build of Firefox, so the page reports by itself."""
    firefox = shutil.which("firefox") or shutil.which("firefox-esr") or give_up("no Firefox")
    (page := tmp_path / "page.html").write_bytes(
        startups_page.read_bytes() + REPORT_TO_THE_TERMINAL.encode()
    )
    (tmp_path / "user.js").write_text('user_pref("browser.dom.window.dump.enabled", true);')
    address = "#momentum=0.5&start=0.2,0.1&moved=3,90000,50000"
    command = [firefox, "--headless", "--offline", "--profile", tmp_path, page.as_uri() + address]
    with subprocess.Popen(["timeout", "60", *command], stdout=subprocess.PIPE, text=True) as run:
        report = next(line for line in run.stdout if line.startswith("REPORT "))
        run.terminate()
    verdict = visit(startups_page, address=address).text("#verdict")
    assert json.loads(report.removeprefix("REPORT ")) == {"verdict": verdict, "isDrawn": True}

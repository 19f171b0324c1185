"""Opens HTML reports in headless Chromium, and reads their drawings as an eye would."""

import re
import shutil
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from playwright.sync_api import sync_playwright

PHASES = ("forward", "backward_data", "backward_weights", "update")


@contextmanager
def chromium():
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if not program:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def opened(browser, url, **options):
    """The page at `url`. It must ask for nothing more, raise nothing and log nothing."""
    requests, complaints = [], []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.goto(url)
        assert complaints == []
        yield page
    assert complaints == []
    assert requests == [url]


def facts(scope):
    terms, descriptions = (scope.locator(tag).all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(terms, descriptions, strict=True))


def table_rows(page):
    return page.locator("#tensors tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def attributes(shapes, *names):
    """Those of each shape, as numbers."""
    read = "(all, names) => all.map(one => names.map(name => Number(one.getAttribute(name))))"
    return shapes.evaluate_all(read, list(names))


def hover_text(drawing, x, y):
    """The lines that appear at a point, which is in the drawing's own units."""
    drawing.scroll_into_view_if_needed()
    on_screen = drawing.evaluate(
        "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()", [x, y]
    )
    drawing.page.mouse.move(on_screen["x"], on_screen["y"])
    return drawing.page.get_by_role("tooltip").locator("div").all_text_contents()


@dataclass
class Mark:
    x: float
    y: float
    # A number, or the label of the lane that the mark is in.
    value: float | str


class Chart:
    """Values are read off the labels of the axis, and not taken from the page's data."""

    def __init__(self, page, group, index):
        self.drawing = page.locator(f"#{group} .chart svg").nth(index)
        self.drawing.wait_for()
        labels = self.drawing.locator(".values text")
        heights = [y for (y,) in attributes(labels, "y")]
        self.labels = dict(zip(heights, labels.all_text_contents(), strict=True))

    def value_at(self, y):
        ticks = [(at, float(text)) for at, text in self.labels.items() if re.match(r"1|0\.", text)]
        if y in self.labels and y not in dict(ticks):
            return self.labels[y]
        (low_y, low), (high_y, high) = ticks[0], ticks[-1]
        return low * (high / low) ** ((y - low_y) / (high_y - low_y))

    def marks(self, phase):
        """In the order of the audits."""
        paths = self.drawing.locator(f".marks.{phase}")
        outline = "".join(paths.evaluate_all("paths => paths.map(path => path.getAttribute('d'))"))
        centres = [(float(x), float(y)) for x, y in re.findall(r"M([\d.]+) ([\d.]+)", outline)]
        return [Mark(x, y, self.value_at(y)) for x, y in centres]

    def rings(self):
        centres = attributes(self.drawing.locator(".ring"), "cx", "cy")
        return [Mark(x, y, self.value_at(y)) for x, y in centres]

    def bound(self):
        [[y]] = attributes(self.drawing.locator(".bound line"), "y1")
        return self.value_at(y)

    def flag(self):
        return self.drawing.locator(".flag text").text_content()


def coloured_cells(drawing):
    """The (row, column) of each, in a map of wrong elements."""
    cells = attributes(drawing.locator(".cell"), "x", "y", "width", "height")
    return {(round(y / height), round(x / width)) for x, y, width, height in cells}

"""Open a report in the machine's own Chromium, with the network off."""

import contextlib
import os
import shutil
import subprocess

from playwright.sync_api import expect, sync_playwright

# While an element is missing, `expect` takes a snapshot of the whole page, and the page's script
# waits. On a busy machine a large report then outlasts Playwright's own 5 s.
_PATIENCE_MS = 120_000
expect.set_options(timeout=_PATIENCE_MS)


def find_chromium():
    """Installs Debian's if there is none and that is allowed."""
    names = ("chromium", "chromium-browser", "google-chrome")
    if not any(map(shutil.which, names)) and not os.geteuid():
        install = "apt-get -qq update; apt-get -qq install -y --no-install-recommends chromium"
        subprocess.run(["sh", "-ec", install], check=True, stdout=subprocess.DEVNULL)
    return next(filter(None, map(shutil.which, names)), None)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium())


@contextlib.contextmanager
def opened(browser, report, fragment="", **options):
    """Fails if the page asks for anything, shows a dialog or has an error."""
    with browser.new_context(offline=True, **options) as context:
        context.set_default_timeout(_PATIENCE_MS)
        page, trouble = context.new_page(), []
        page.on("request", lambda r: r.url == report.as_uri() or trouble.append(r.url))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.goto(report.as_uri() + fragment)
        try:
            yield page
        finally:  # an error in the page explains a failed expectation
            assert trouble == []


def cell_of(heat_map, sender, receiver):
    """Scrolls to a large map's cell, and returns its middle in the window."""
    return heat_map.evaluate(
        """(map, ends) => {
            const nodes = JSON.parse(map.dataset.nodes);
            const [row, column] = ends.map((node) => (nodes.indexOf(node) + 0.5) / nodes.length);
            const middle = () => {
                const box = map.querySelector(".cells").getBoundingClientRect();
                return [box.left + column * box.width, box.top + row * box.height];
            };
            map.parentElement.scrollBy(middle()[0] - innerWidth / 2, 0);
            scrollBy(0, middle()[1] - innerHeight / 2);
            return middle();
        }""",
        [sender, receiver],
    )


def cut_off(page):
    """The elements that hide a part of their content, or reach over the page's right edge."""
    return page.evaluate(
        """() => [...document.querySelectorAll("section *:not(svg *)")].filter((element) =>
            element.checkVisibility()).filter((element) =>
            element.getBoundingClientRect().right > document.documentElement.clientWidth + 1 ||
            (getComputedStyle(element).overflowX !== "visible" && (
                element.scrollWidth > element.clientWidth + 1 ||
                element.scrollHeight > element.clientHeight + 1))
        ).map((element) => element.outerHTML.slice(0, 80))"""
    )

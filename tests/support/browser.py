"""Open a report in the machine's own Chromium, with the network off."""

import contextlib
import os
import shutil
import subprocess

from playwright.sync_api import sync_playwright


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
def opened(browser, report, **options):
    """Fails if the page asks for anything, shows a dialog or has an error."""
    with browser.new_context(offline=True, **options) as context:
        page, trouble = context.new_page(), []
        page.on("request", lambda r: r.url == report.as_uri() or trouble.append(r.url))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.goto(report.as_uri())
        yield page
    assert trouble == []

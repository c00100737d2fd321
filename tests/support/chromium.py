"""A real browser. Set SCREENSHOTS to a folder to keep pictures of the pages."""

import contextlib
import os
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support import programs


@contextlib.contextmanager
def launched():
    path = programs.chromium()
    # Nothing but loopback resolves, so the browser's own background requests go nowhere.
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=[rules]) as browser,
    ):
        yield browser


def check_layout(page, name):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("getComputedStyle(document.querySelector('main')).borderRadius") != "0px"
    keep_picture(page, name)


def keep_picture(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)

"""Take the README's picture of a report: draw_picture.py REPORT PICTURE. It needs Chromium."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

report, picture = sys.argv[1:]
with sync_playwright() as driver:
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 945})
    page.goto(Path(report).resolve().as_uri())
    page.screenshot(path=picture)

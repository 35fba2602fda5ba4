"""Take the README's picture of a report: draw_picture.py REPORT PICTURE. It needs Chromium."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

report, picture = sys.argv[1:]
with sync_playwright() as driver:
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1500, "height": 1200})
    page.goto(Path(report).resolve().as_uri())
    sixth = page.locator(".cards > *").nth(5).bounding_box()
    two_rows = {"x": 0, "y": 0, "width": 1500, "height": sixth["y"] + sixth["height"] + 8}
    page.screenshot(path=picture, clip=two_rows)

"""Opens an HTML report, chooses a function, and writes a small PNG picture of the window."""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1200, "height": 640})
    page.goto(Path(sys.argv[1]).resolve().as_uri())
    page.locator(".grid tbody tr").nth(2).click(position={"x": 9, "y": 9})
    page.mouse.move(0, 0)
    picture = Image.open(io.BytesIO(page.screenshot()))
picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(sys.argv[2], optimize=True)

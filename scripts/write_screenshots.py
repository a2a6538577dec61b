"""Writes the README's screenshots from a real call to the demo agent with an injected fault.

It needs Chromium on PATH, and a font with emoji.
"""

import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from markdown_it import MarkdownIt
from playwright.sync_api import Browser, sync_playwright

PROGRAM_PATH = Path(sys.executable).with_name("voice-agent-testops")
IMAGE_DIRECTORY = Path(__file__).resolve().parent.parent / "docs" / "images"
#: With this transport the report shows a loopback address, whereas a Unix socket would show a local path.
TRANSPORT = "twilio"
REPORT_PATH = Path("report.html")
SUMMARY_PATH = Path("summary.md")
GATE_FAILED_EXIT_CODE = 1
#: The page around the rendered summary, styled like a pull request comment.
COMMENT_TEMPLATE = """<!doctype html><meta charset="utf-8"><style>
body { margin: 0; padding: 12px; background: #fff; color: #1c2128; font: 14px/1.55 Arial, sans-serif; }
article { padding: 4px 20px; border: 1px solid #d3d9e0; border-radius: 8px; }
h1, h2 { margin: 14px 0 12px; padding-bottom: 4px; border-bottom: 1px solid #d3d9e0; }
table { border-collapse: collapse; }
th, td { padding: 5px 14px; border: 1px solid #d3d9e0; }
code { padding: 2px 5px; border-radius: 5px; background: #eef0f3; font-size: 12px; }
</style><article>%s</article>"""


def capture_report(browser: Browser, report: Path) -> None:
    """Writes report.png, cropped below the first failed turn."""
    page = browser.new_page(viewport={"width": 1100, "height": 800}, device_scale_factor=1.5)
    page.goto(report.as_uri())
    page.wait_for_function("() => document.querySelector('audio').duration > 0")
    height = page.locator(".turn.failed").first.evaluate("turn => turn.getBoundingClientRect().bottom")
    page.set_viewport_size({"width": 1100, "height": int(height)})
    page.screenshot(path=IMAGE_DIRECTORY / "report.png")


def capture_comment(browser: Browser, summary: Path) -> None:
    """Writes comment.png from the Markdown summary."""
    page = browser.new_page(viewport={"width": 940, "height": 200}, device_scale_factor=1.5)
    markdown = MarkdownIt("commonmark", {"breaks": True}).enable("table")
    page.set_content(COMMENT_TEMPLATE % markdown.render(summary.read_text(encoding="utf-8")))
    page.screenshot(path=IMAGE_DIRECTORY / "comment.png", full_page=True)


def main() -> None:
    """Runs the demo, and writes both screenshots to docs/images."""
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    command: list[str | Path] = [PROGRAM_PATH, "demo", "--over", TRANSPORT, "--fault", "dead-air"]
    command += ["--html", REPORT_PATH, "--summary", SUMMARY_PATH]
    with TemporaryDirectory() as directory, chdir(directory):
        if subprocess.run(command, check=False).returncode != GATE_FAILED_EXIT_CODE:
            sys.exit("The demo did not detect the injected fault, so no screenshots were written.")
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            capture_report(browser, REPORT_PATH.resolve())
            capture_comment(browser, SUMMARY_PATH)


if __name__ == "__main__":
    main()

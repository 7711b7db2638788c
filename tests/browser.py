"""Runs scripts in a page, in headless Chromium."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HELPERS = """
const text = id => document.getElementById(id).textContent;
const shown = id => document.getElementById(id).offsetParent !== null;
const picture = id => document.getElementById(id).toDataURL();
const grey = (id, y, x) =>
  document.getElementById(id).getContext("2d").getImageData(x, y, 1, 1).data[0];
const set = (id, value) =>
  Object.assign(document.getElementById(id), { value }).dispatchEvent(new Event("input"));
"""


def browse(script, report="r.html"):
    """Opens the report, runs the body of a function in it, and returns what that returns."""
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    watch = "<script>var errors = []; onerror = message => errors.push(message)</script>"
    probe = f"""<pre id="answer"></pre><script>{HELPERS}
        document.getElementById("answer").textContent =
          JSON.stringify([errors, (() => {{{script}}})()])
        </script>"""
    page = Path("probed.html").resolve()
    page.write_text(Path(report).read_text().replace("<style>", watch + "<style>", 1) + probe)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    call = ["chromium", *flags, "--user-data-dir=browser", "--dump-dom", page.as_uri()]
    dom = subprocess.run(call, capture_output=True, text=True, check=True, timeout=120).stdout
    errors, answer = json.loads(html.unescape(re.search('id="answer">(.*?)</pre>', dom)[1]))
    assert errors == []
    return answer

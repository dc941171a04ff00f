"""Open a page in headless Chromium, with a script added that plays the reader and takes notes."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
needs_browser = pytest.mark.skipif(not BROWSER, reason="needs chromium on PATH")


def read_page(page, script):
    """What `script`, which may await, put in the object `seen`."""
    reader = f"""<script type="module">
    const seen = {{}};
    {script}
    document.body.innerHTML = "<pre></pre>";
    document.querySelector("pre").textContent = JSON.stringify(seen);
    </script>"""
    page.write_text(page.read_text("utf-8").replace("</body>", reader), "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update dump-dom virtual-time-budget=600000"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    command = [
        BROWSER,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={page.parent / 'profile'}",
    ]
    dom = subprocess.run([*command, page.as_uri()], capture_output=True, encoding="utf-8", timeout=600)
    notes = re.search("<pre>({.*})</pre>", dom.stdout)
    assert notes, dom.stderr
    return json.loads(html.unescape(notes[1]))

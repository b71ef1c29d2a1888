import shutil
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from callspan import Frame
from callspan.audio import wav
from tests.sound import joined

HERE = Path(__file__).parent
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Each window would spend a second on an address bar that nobody sees.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--use-fake-device-for-media-stream",
    "--deny-permission-prompts",
]

expect.set_options(timeout=30_000)


class Browser:
    def __init__(self, browser):
        self._browser = browser
        self.faults = []

    async def open(self, url, *, microphone=True, **options):
        """Open a page that shares nothing with the others, as if on another computer."""
        # Without a GPU, animations would take the processor from the speech models.
        options = {"viewport": {"width": 1280, "height": 800}, "reduced_motion": "reduce"} | options
        context = await self._browser.new_context(
            permissions=["microphone"] * microphone, **options
        )
        await context.add_init_script(path=HERE / "probe.js")
        page = await context.new_page()
        page.on("console", self._note)
        await page.goto(url)
        return page

    def _note(self, message):
        if message.text.startswith("FAULT"):
            self.faults.append(message.text)


@pytest.fixture
async def chromium(tmp_path):
    """Starts Chromium with some audio as its microphone. Its pages must break no policy."""
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    browsers = []
    async with AsyncExitStack() as stack:
        playwright = await stack.enter_async_context(async_playwright())

        async def launch(speech=None):
            speech, file = speech or Frame.silence(1, 16_000), tmp_path / "microphone.wav"
            # Without silence at its end, Chromium repeats the last buffer.
            file.write_bytes(wav.encode(joined(speech, Frame.silence(0.5, speech.rate))))
            flags = [*FLAGS, f"--use-file-for-fake-audio-capture={file}%noloop"]
            browser = await playwright.chromium.launch(executable_path=program, args=flags)
            stack.push_async_callback(browser.close)
            browsers.append(Browser(browser))
            return browsers[-1]

        yield launch
    assert not [fault for browser in browsers for fault in browser.faults]


@pytest.fixture(scope="session")
def audit():
    """Fails on any fault that axe finds serious."""
    script = HERE.parents[1] / "node_modules/axe-core/axe.min.js"
    if not script.exists():
        pytest.skip("axe-core is not installed: run scripts/check-js")

    async def audit(page):
        if not await page.evaluate("'axe' in window"):
            await page.evaluate(script.read_text() + ";0")
        found = await page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        assert not [
            (fault["id"], node["html"], node["failureSummary"])
            for fault in found["violations"]
            for node in fault["nodes"]
            if fault["impact"] in ("serious", "critical")
        ]

    return audit

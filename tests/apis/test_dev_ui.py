"""Google's own dev UI, from the installed google-adk, against our server."""

import shutil
from importlib.metadata import distribution

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import async_playwright, expect

from callspan import Agent
from callspan.audio import wav

FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --use-fake-ui-for-media-stream
--use-fake-device-for-media-stream --autoplay-policy=no-user-gesture-required""".split()  # noqa: SIM905
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
COUNT_PLAYED = """
window.played = 0;
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (...when) {
  window.played += this.buffer.duration;
  start.apply(this, when);
};
"""


async def reply(turn):
    return "It is sunny today." if "weather" in turn.text else f"You wrote {turn.text}"


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
async def test_it_holds_a_text_chat_and_a_voice_call(start, models, speak, tmp_path):
    async def runtime_config(request):
        return web.json_response({"backendUrl": server.url, "telemetry": False})

    site = web.Application()
    site.router.add_get("/assets/config/runtime-config.json", runtime_config)
    site.router.add_static("/", distribution("google-adk").locate_file("google/adk/cli/browser"))
    microphone = tmp_path / "question.wav"
    microphone.write_bytes(wav.encode(speak("Hello there. What is the weather like?", 1.5)))
    flags = [*FLAGS, ONLY_LOOPBACK, f"--use-file-for-fake-audio-capture={microphone}%noloop"]
    async with TestServer(site) as pages, async_playwright() as playwright:
        origin = str(pages.make_url(""))
        server = await start(Agent("bot", reply), models=models, allow_origins=[origin])
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags
        )
        page = await browser.new_page()
        page.set_default_timeout(60_000)
        await page.add_init_script(COUNT_PLAYED)
        await page.goto(f"{origin}/index.html?app=bot")
        await page.locator("textarea").first.fill("hello")
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("You wrote hello").first).to_be_visible(timeout=60_000)
        await page.click("button.audio-rec-btn")
        for said in ("the weather like", "It is sunny today."):
            await expect(page.get_by_text(said).first).to_be_visible(timeout=60_000)
        await page.wait_for_function("window.played > 0.8")
        await browser.close()

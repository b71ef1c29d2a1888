// Plays a call's recording.

/** @import { CallRecord } from "./types.js" */
import { address, mint, path, sessionPath, watchToken } from "./api.js";
import { state, update, when } from "./state.js";

// Long enough for the longest sitting, since the element asks for more bytes as it plays.
const TOKEN_SECONDS = 4 * 3600;

const audio = new Audio();
let loaded = "";

/** @param {CallRecord} call */
export function callPath(call) {
  const place = { app: call.appName, user: call.userId, session: call.sessionId };
  return sessionPath(place) + path`/calls/${call.id}`;
}

/** @param {CallRecord} call @param {number} seconds */
export async function playFrom(call, seconds) {
  if (loaded !== call.id) {
    // An element cannot send a header, and a key never goes in an address.
    const token = watchToken ?? (await mint(state, "watch", TOKEN_SECONDS));
    audio.src = address(callPath(call) + path`/recording.wav?token=${token}`).href;
    loaded = call.id;
  }
  audio.currentTime = seconds;
  await audio.play().catch((error) => {
    if (error.name === "AbortError") return; // It was paused before it began.
    loaded = "";
    audio.pause();
    throw new Error("The recording cannot be played.");
  });
}

export function pausePlayback() {
  audio.pause();
}

function report() {
  update({ playing: audio.paused ? null : { call: loaded, at: audio.currentTime } });
  if (!audio.paused) requestAnimationFrame(report);
}

export function setUpPlayer() {
  audio.onplay = report;
  when(["session", "call"], pausePlayback);
}

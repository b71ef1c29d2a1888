// Sends a message into this page's call, or else as a run, and tells how the session's run goes.

/** @import { Part } from "../callspan.js" */
import { messages, request, sessionPath } from "./api.js";
import { ensureSession, leaveIfGone, leaving, refresh } from "./session.js";
import { isStop, setStatus, state, update, when } from "./state.js";

const ENDINGS = /** @type {const} */ ({ Ready: "idle", Stopped: "idle", Failed: "bad" });

let stopped = false;
/** Until this time, the page's own request knows more about the run than any check does. */
let readUntil = 0;
/** @type {Promise<unknown>} */
let accepted = Promise.resolve();

/** Resolve once the server has taken the message. @param {Part[]} parts */
export async function send(parts) {
  if (state.call) return state.call.send(parts);
  leaveIfGone();
  const signal = leaving();
  readUntil = Infinity;
  update({ problem: "" });
  begin();
  const starting = start(parts, signal);
  accepted = starting.catch(() => {}); // It is reported below.
  try {
    readAnswer(await starting, signal);
  } catch (error) {
    if (!signal.aborted) end("Failed");
    throw error;
  }
}

/** @param {Part[]} parts @param {AbortSignal} signal */
async function start(parts, signal) {
  await ensureSession();
  const { app: appName, user: userId, session: sessionId } = state;
  const body = { appName, userId, sessionId, newMessage: { parts }, streaming: true };
  // Only ADK-Rust's route lets a realtime agent be heard, and only ADK's has room for 10 MiB.
  const route = state.agent?.interactionMode === "realtime" ? "api/run_sse" : "run_sse";
  return request(route, { body, signal, slow: true });
}

export async function stop() {
  stopped = true;
  await accepted; // A stop that overtook its run would stop nothing.
  if (!state.running) return;
  await request(`${sessionPath(state)}/stop`, { method: "POST", slow: true });
  await refresh();
}

/** The session's feed brings the answer too, all but its sound.
 * @param {Response} response @param {AbortSignal} signal */
async function readAnswer(response, signal) {
  try {
    for await (const { data } of messages(response)) {
      if (data.error || data.error_code) return end(stopped ? "Stopped" : "Failed");
      if (data.event_metadata?.["adk.realtime.audio_playback"]) {
        const sound = { data: data.content.parts[0].data, mimeType: "audio/wav" };
        const parts = [{ inlineData: { ...sound, displayName: "The spoken answer" } }];
        update({ event: { id: data.id, author: data.author, content: { parts } } });
      }
    }
    end("Ready");
  } catch {
    // The run outlives a broken link, but not a crash. The checks will tell which this was.
    if (!signal.aborted) readUntil = performance.now();
  }
}

function begin() {
  stopped = false;
  update({ running: true });
  if (!state.call) setStatus("Running", "busy");
}

/** @param {keyof typeof ENDINGS} ending */
function end(ending) {
  readUntil = performance.now();
  update({ running: false });
  if (!state.call) setStatus(ending, ENDINGS[ending]);
}

/** Follow a run that no request of this page reads: after a reload, or one from elsewhere. */
function onCheck() {
  const { check, event, running } = state;
  if (!check || check.asked < readUntil || check.running === running) return;
  if (check.running) return begin();
  if (!check.caughtUp) return;
  if (event && isStop(event)) end("Stopped");
  else end(event?.errorCode || event?.partial || event?.author === "user" ? "Failed" : "Ready");
}

export function setUpRuns() {
  when(["check"], onCheck);
  when(["events"], () => {
    readUntil = 0;
  });
}

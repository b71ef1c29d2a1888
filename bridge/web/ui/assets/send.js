// Sends a message: into this page's call if there is one, and otherwise as a run.

/** @import { Part } from "../callspan.js" */
import { messages, request, sessionPath } from "./api.js";
import { ensureSession, leaving } from "./session.js";
import { setStatus, state, update } from "./state.js";

let stopped = false;
/** @type {Promise<unknown>} */
let accepted = Promise.resolve();

/** Resolve once the server has taken the message. @param {Part[]} parts */
export async function send(parts) {
  if (state.call) return state.call.send(parts);
  const signal = leaving();
  stopped = false;
  update({ running: true, problem: "" });
  setStatus("Running", "busy");
  const starting = start(parts, signal);
  accepted = starting;
  try {
    readAnswer(await starting, signal);
  } catch (error) {
    end(true, signal);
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
  await request(`${sessionPath(state)}/stop`, { method: "POST", slow: true });
}

/** The session's feed brings the answer too, all but its sound.
 * @param {Response} response @param {AbortSignal} signal */
async function readAnswer(response, signal) {
  let failed = true;
  try {
    for await (const { data } of messages(response)) {
      if (data.error || data.error_code) return;
      if (data.event_metadata?.["adk.realtime.audio_playback"]) {
        const sound = { data: data.content.parts[0].data, mimeType: "audio/wav" };
        const parts = [{ inlineData: { ...sound, displayName: "The spoken answer" } }];
        update({ event: { id: data.id, author: data.author, content: { parts } } });
      }
    }
    failed = false;
  } catch {
    if (!signal.aborted) update({ problem: "The connection broke. The agent goes on answering." });
  } finally {
    end(failed, signal);
  }
}

/** @param {boolean} failed @param {AbortSignal} signal */
function end(failed, signal) {
  if (signal.aborted) return;
  update({ running: false });
  if (!failed) setStatus("Ready");
  else if (stopped) setStatus("Stopped");
  else setStatus("Failed", "bad");
}

// The Talk button, with the microphone's meter and picker, and the models that a call waits for.

/** @import { CallError } from "../callspan.js" */
/** @import { ModelStatus } from "./types.js" */
import { Call } from "../callspan.js";
import { json, mint, path, poll } from "./api.js";
import { byId, fill, html, measured } from "./dom.js";
import { icon } from "./icons.js";
import { ensureSession, leaveIfGone, leaving, ownCalls, refreshCalls } from "./session.js";
import { setStatus, state, update, when } from "./state.js";

const DEVICE = "callspan.microphone";
const BARS = 24;
const BAR_MS = 50;

const talk = byId("talk", "button");
const mute = byId("mute", "button");
const picker = byId("device", "select");
const bars = Array.from({ length: BARS }, () => html("i"));
let modelWatch = new AbortController();
let starting = false;

const constraints = () => (picker.value ? { deviceId: { exact: picker.value } } : {});

async function start() {
  leaveIfGone();
  const visit = leaving();
  starting = true;
  drawButtons();
  update({ problem: "" });
  try {
    await ensureSession();
  } finally {
    starting = false;
    drawButtons();
  }
  if (visit.aborted) return;
  const place = { app: state.app, user: state.user, session: state.session };
  const token = () => mint(place, "talk", 60);
  const call = new Call({ ...place, token, microphone: constraints() });
  const meter = animateMeter(call);
  call.on("state", (now) => {
    if (now === "connecting") setStatus("Connecting", "busy");
    if (now === "reconnecting") setStatus("Reconnecting", "busy");
    if (now !== "live") return;
    ownCalls.add(call.ready?.callId);
    setStatus("Live", "live");
    listDevices();
    refreshCalls().catch(() => {}); // The next poll tries again.
  });
  call.on("close", (error) => {
    clearInterval(meter);
    for (const bar of bars) measured(bar, { level: 0 });
    end(error);
  });
  update({ call, listening: false });
  talk.focus();
  await call.start().catch(() => {}); // `close` has the same error.
}

/** @param {CallError | null} error */
function end(error) {
  update({ call: null, problem: error?.reason ?? "" });
  if (error) setStatus(error.code ? error.message : "Failed", "bad");
  else setStatus("Call ended");
}

/** @param {Call} call */
function animateMeter(call) {
  const levels = bars.map(() => 0);
  return setInterval(() => {
    levels.push(call.levels.user);
    levels.shift();
    for (const [index, bar] of bars.entries()) measured(bar, { level: levels[index] });
  }, BAR_MS);
}

function drawButtons() {
  const { call, agent, otherCall, running } = state;
  const speaks = agent?.modalities.includes("AUDIO");
  fill(talk, icon(call ? "phone" : "microphone"), call ? "Hang up" : "Talk");
  talk.classList.toggle("on", Boolean(call));
  talk.disabled = !call && (starting || !speaks || otherCall || running);
  fill(mute, icon(call?.muted ? "muted" : "microphone")).hidden = !call;
  mute.ariaPressed = String(Boolean(call?.muted));
  const voiceless = agent && !speaks ? "This app has no voice, because speech is off." : "";
  byId("voice").classList.toggle("voiceless", Boolean(voiceless));
  byId("voice-note").textContent = otherCall ? "Someone else is on this call." : voiceless;
}

async function listDevices() {
  // Until the microphone has been allowed once, devices have neither names nor ids.
  const devices = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
  const options = devices
    .filter(({ kind, deviceId }) => kind === "audioinput" && deviceId && deviceId !== "default")
    .map(({ deviceId: value, label }) =>
      html("option", { value, selected: value === localStorage.getItem(DEVICE) }, label),
    );
  const before = picker.value;
  fill(picker, html("option", { value: "" }, "Default microphone"), ...options);
  if (picker.value && picker.value !== before) state.call?.useMicrophone(constraints());
}

function watchModels() {
  modelWatch.abort();
  const watch = new AbortController();
  modelWatch = watch;
  fill(byId("models"));
  const look = async () => {
    /** @type {ModelStatus[]} */
    const models = await json(path`apps/${state.app}/models`, { signal: watch.signal });
    const unready = models.filter((model) => model.state !== "ready");
    fill(byId("models"), ...unready.map(modelView));
    if (!unready.length) watch.abort();
  };
  if (state.agent) poll(look, () => 1, watch.signal);
}

/** @param {ModelStatus} model */
function modelView({ name, state, progress }) {
  if (state === "failed") {
    return html(
      "li",
      { class: "failed" },
      `The ${name} could not load. The server's log says why.`,
    );
  }
  const label = `${progress === undefined ? "Loading" : "Downloading"} the ${name}`;
  const share = progress !== undefined && html("span", {}, `${Math.floor(progress * 100)}%`);
  return html("li", {}, label, share, html("progress", { value: progress, "aria-label": label }));
}

export function setUpVoice() {
  fill(byId("meter"), ...bars);
  talk.onclick = () => (state.call ? state.call.hangUp() : start());
  mute.onclick = () => {
    if (state.call) state.call.muted = !state.call.muted;
    drawButtons();
  };
  picker.onchange = () => {
    localStorage.setItem(DEVICE, picker.value);
    state.call?.useMicrophone(constraints());
  };
  navigator.mediaDevices?.addEventListener("devicechange", listDevices);
  listDevices();
  when(["call", "agent", "otherCall", "running"], drawButtons);
  when(["agent"], watchModels);
}

// Starts the console.

import { setUpSharing, signIn } from "./access.js";
import { ApiError, json, request, sessionPath, watchToken } from "./api.js";
import { setUpComposer } from "./composer.js";
import { setUpConversation } from "./conversation.js";
import { byId } from "./dom.js";
import { setUpFrame } from "./frame.js";
import { drawIcons } from "./icons.js";
import { setUpInspector } from "./inspector.js";
import { setUpListening } from "./listen.js";
import { setUpPlayer } from "./player.js";
import { setUpRuns } from "./send.js";
import { go, setUpSession, show } from "./session.js";
import { setUpSidebar } from "./sidebar.js";
import { setStatus, state, update } from "./state.js";
import { setUpTimeline } from "./timeline.js";
import { setUpVoice } from "./voice.js";

/** Whatever fails in any part of the page ends up here. @param {Error} error */
function report(error) {
  if (error.name === "AbortError") return;
  const refused = error instanceof ApiError && error.status === 401;
  if (refused && watchToken) {
    return update({ problem: `This watch link no longer works: ${error.message}` });
  }
  update({ problem: refused ? `${error.message} Reload the page to enter a key.` : error.message });
}

/** @param {string} [fallback] */
function showAddress(fallback) {
  return show({ app: fallback, ...Object.fromEntries(new URLSearchParams(location.search)) });
}

async function deleteSession() {
  if (!confirm("Delete this session, with its recordings and artifacts?")) return;
  const route = sessionPath(state);
  await go({ app: state.app });
  await request(route, { method: "DELETE", slow: true });
  byId("refresh").click();
}

async function startAsOwner() {
  await signIn();
  /** @type {string[]} */
  const apps = await json("list-apps");
  setUpSidebar(apps);
  setUpVoice();
  setUpRuns();
  setUpComposer();
  setUpInspector();
  setUpSharing();
  byId("delete").onclick = deleteSession;
  const first = apps.find((app) => app !== "echo") ?? apps[0];
  addEventListener("popstate", () => showAddress(first));
  await showAddress(first);
}

addEventListener("error", ({ error }) => error && report(error));
addEventListener("unhandledrejection", ({ reason }) => report(reason));
addEventListener("hashchange", () => location.reload());
drawIcons();
setUpFrame();
setUpSession();
setUpConversation();
setUpTimeline();
setUpPlayer();
setUpListening();
(watchToken ? showAddress() : startAsOwner()).catch((error) => {
  if (error.name !== "AbortError") setStatus("Failed", "bad");
  report(error);
});

// What surrounds a conversation: its heading, the status, the banner, the theme and the welcome.

import { watchToken } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { count } from "./format.js";
import { icon } from "./icons.js";
import { state, update, when } from "./state.js";

const THEME = "callspan.theme";
const THEMES = ["system", "light", "dark"];

/** @param {string} theme */
function setTheme(theme) {
  const next = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length];
  document.documentElement.dataset.theme = theme;
  localStorage.setItem(THEME, theme);
  const button = fill(byId("theme"), icon(theme));
  button.title = `Theme: ${theme}`;
  button.onclick = () => setTheme(next);
}

function drawHeading() {
  const { app, user, session, summary } = state;
  const title = summary?.title ?? (watchToken ? app : session ? "Session" : "New session");
  byId("title").textContent = title;
  byId("subtitle").textContent = [watchToken ? "Read-only" : app, user, session.slice(0, 8)]
    .filter(Boolean)
    .join(" · ");
  document.title = `${summary?.title ?? app} · callspan`;
  byId("share").hidden = byId("delete").hidden = !session;
}

function drawWelcome() {
  const { agent } = state;
  const members = agent?.topology?.members.length;
  const badges = [
    agent?.modalities.includes("AUDIO") && "Voice",
    agent?.interactionMode === "realtime" && "Realtime",
    members && `${agent.kind === "workflow" ? "Workflow" : "Team"} of ${count(members, "agent")}`,
    agent?.capabilities.runtimeTools && "Tools",
    agent?.capabilities.handoff && "Handoffs",
  ];
  byId("agent-name").textContent = state.app;
  byId("agent-description").textContent = watchToken
    ? "Nothing has been said yet."
    : (agent?.description ?? "");
  fill(byId("badges"), ...badges.map((badge) => badge && html("li", { class: "tag" }, badge)));
}

function drawStatus() {
  const lost = state.offline && !state.call;
  const { text, tone } = lost ? { text: "Reconnecting", tone: "busy" } : state.status;
  Object.assign(byId("status"), { textContent: text, title: text, className: tone });
}

export function setUpFrame() {
  setTheme(localStorage.getItem(THEME) ?? "system");
  document.body.classList.toggle("watching", Boolean(watchToken));
  // These scroll, and may hold nothing else that a keyboard can reach.
  for (const id of ["conversation", "scroller", "details"]) byId(id).tabIndex = 0;
  byId("dismiss").onclick = () => update({ problem: "" });
  const problem = byId("problem").appendChild(html("span"));
  when(["problem"], () => {
    byId("banner").hidden = !state.problem;
    problem.textContent = state.problem;
  });
  when(["session", "summary"], drawHeading);
  when(["agent"], drawWelcome);
  when(["status", "offline"], drawStatus);
  when(["event", "calls"], () => {
    document.body.classList.toggle("empty", !state.event && !state.calls.length);
  });
}

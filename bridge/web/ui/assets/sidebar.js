// The app picker, and the lists of sessions and calls.

/** @import { CallRecord, Place, Summary } from "./types.js" */
import { isUnanswered, json, path, poll } from "./api.js";
import { byId, changes, fill, html } from "./dom.js";
import { clock, count, moment } from "./format.js";
import { addressOf, go } from "./session.js";
import { state, update, when } from "./state.js";

const POLL_SECONDS = 4;

const picker = byId("app", "select");
const differs = changes();
/** @type {Summary[]} */
let sessions = [];
/** @type {CallRecord[]} */
let calls = [];

async function refresh() {
  const { app, me } = state;
  if (!app) return;
  const found = await Promise.all([
    json(path`ui/api/apps/${app}/users/${me}/sessions`),
    json(path`apps/${app}/calls`),
  ]);
  if (app === state.app && me === state.me) [sessions, calls] = found;
  draw();
}

/** Without a session there is no feed, so only this notices that the server is gone. */
async function refreshAndTell() {
  let offline = false;
  await refresh().catch((error) => {
    offline = isUnanswered(error);
    if (!offline) throw error;
  });
  if (!state.session) update({ offline });
}

function draw() {
  if (!differs([sessions, calls, state.user, state.session])) return;
  const list = document.activeElement?.closest("#places ul");
  const focused = document.activeElement?.getAttribute("href");
  const live = calls.filter(({ status }) => status === "live");
  byId("live").hidden = !live.length;
  fill(byId("live-calls"), ...live.map(callRow));
  fill(byId("past-calls"), ...calls.filter((call) => !live.includes(call)).map(callRow));
  fill(byId("sessions"), ...sessions.map(sessionRow));
  const links = [...(list?.querySelectorAll("a") ?? [])];
  links.find((link) => link.getAttribute("href") === focused)?.focus();
}

/** @param {Summary} summary */
function sessionRow({ id, title, eventCount, lastUpdateTime }) {
  const place = { app: state.app, user: state.me, session: id };
  return row(place, title ?? id, `${moment(lastUpdateTime)} · ${count(eventCount, "event")}`);
}

/** @param {CallRecord} call */
function callRow({ appName, userId, sessionId, startTime, endTime, closeCode = 1000, status }) {
  const facts = [
    moment(startTime),
    endTime && clock(endTime - startTime),
    closeCode !== 1000 && `closed ${closeCode}`,
    status === "cut_short" && "cut short",
  ];
  const place = { app: appName, user: userId, session: sessionId };
  const known = userId === state.me && sessions.find(({ id }) => id === sessionId)?.title;
  return row(place, known || userId, facts.filter(Boolean).join(" · "));
}

/** @param {Place} place @param {string} title @param {string} facts */
function row(place, title, facts) {
  /** @param {MouseEvent} event */
  const click = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    leaveFor(place);
  };
  const current = place.session === state.session && place.user === state.user;
  const link = { href: addressOf(place), "aria-current": current && "page", click };
  return html("li", {}, html("a", link, html("span", {}, title), html("small", {}, facts)));
}

/** @param {Partial<Place>} place */
function leaveFor(place) {
  byId("sidebar").togglePopover(false);
  go(place);
}

/** @param {string[]} apps */
export function setUpSidebar(apps) {
  const none = html("option", { value: "", hidden: true }, "Choose an app");
  fill(picker, none, ...apps.map((app) => html("option", { value: app }, app)));
  picker.onchange = () => leaveFor({ app: picker.value });
  byId("new").onclick = () => leaveFor({ app: state.app });
  byId("refresh").onclick = refresh;
  when(["app", "me"], () => {
    picker.value = apps.includes(state.app) ? state.app : "";
    [sessions, calls] = [[], []];
  });
  // What fails here fails in the next poll too, and is reported from there.
  when(["session", "summary", "calls"], () => refresh().catch(draw));
  // Going elsewhere would hang up.
  when(["call"], () => byId("places").toggleAttribute("inert", Boolean(state.call)));
  poll(refreshAndTell, () => POLL_SECONDS);
}

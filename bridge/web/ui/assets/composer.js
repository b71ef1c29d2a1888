// The message box and its attachments.

import { byId, fill, html } from "./dom.js";
import { toPart } from "./files.js";
import { size } from "./format.js";
import { icon } from "./icons.js";
import { send, stop } from "./send.js";
import { state, update, when } from "./state.js";

const MAX_ATTACHED_BYTES = 10 * 2 ** 20;
const COMPOSING = 229;

const form = byId("composer", "form");
const box = byId("message", "textarea");
const picker = byId("files", "input");
/** @type {File[]} */
let attached = [];

/** @param {File[]} files */
function setAttached(files) {
  if (files.reduce((sum, file) => sum + file.size, 0) > MAX_ATTACHED_BYTES) {
    return update({ problem: "A message's attachments may take at most 10 MiB in all." });
  }
  attached = files;
  fill(byId("attachments"), ...files.map(chip));
}

/** @param {File} file */
function chip(file) {
  const remove = () => {
    setAttached(attached.filter((other) => other !== file));
    box.focus();
  };
  const button = { type: "button", class: "plain", title: `Remove ${file.name}`, click: remove };
  const label = [icon("file"), file.name, html("small", {}, size(file.size))];
  return html("li", { class: "chip" }, ...label, html("button", button, icon("close")));
}

async function submit() {
  const [text, files] = [box.value, attached];
  if (state.running || !state.agent || !(text.trim() || files.length)) return;
  box.value = "";
  setAttached([]);
  try {
    const written = text.trim() ? [{ text: text.toWellFormed() }] : [];
    await send([...written, ...(await Promise.all(files.map(toPart)))]);
  } catch (error) {
    box.value = [text, box.value].filter(Boolean).join("\n");
    setAttached([...files, ...attached]);
    throw error;
  }
}

/** @param {Event} event @param {DataTransfer | null} transfer */
function takeFiles(event, transfer) {
  if (!transfer?.files.length) return;
  event.preventDefault();
  setAttached([...attached, ...transfer.files]);
}

export function setUpComposer() {
  form.onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  box.onkeydown = (event) => {
    // Safari ends a composition before the Enter that confirms it, which only its code gives away.
    const composing = event.isComposing || event.keyCode === COMPOSING;
    if (event.key !== "Enter" || event.shiftKey || composing) return;
    event.preventDefault();
    submit();
  };
  box.onpaste = (event) => {
    // Copying from a spreadsheet gives a picture too, but the text is what is meant.
    if (!event.clipboardData?.getData("text/plain")) takeFiles(event, event.clipboardData);
  };
  form.ondragover = (event) => event.preventDefault();
  form.ondrop = (event) => takeFiles(event, event.dataTransfer);
  byId("attach").onclick = () => picker.click();
  picker.onchange = () => {
    setAttached([...attached, ...(picker.files ?? [])]);
    picker.value = "";
  };
  byId("stop").onclick = () => {
    box.focus();
    stop();
  };
  when(["agent"], () => byId("send").toggleAttribute("disabled", !state.agent));
  when(["running"], () => {
    byId("stop").hidden = !state.running;
    byId("send").hidden = state.running;
  });
}

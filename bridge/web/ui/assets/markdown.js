// Shows Markdown. The server parses it into a tree, and until that comes the plain text stands.

/** @import { MarkdownNode } from "./types.js" */
import { json, pause } from "./api.js";
import { fill, html } from "./dom.js";

const MAX_CHARACTERS = 50_000;
const MAX_TEXTS = 200;
const REST_SECONDS = 0.1;

/** @type {Map<HTMLElement, string>} */
const waiting = new Map();
let working = false;

/** @param {HTMLElement} element @param {string} text */
export function showMarkdown(element, text) {
  const tooLong = text.length > MAX_CHARACTERS;
  if (tooLong || !element.classList.contains("markdown")) showPlain(element, text);
  if (tooLong) waiting.delete(element);
  else waiting.set(element, text);
  if (!working) work();
}

/** @param {HTMLElement} element @param {string} text */
function showPlain(element, text) {
  element.classList.remove("markdown");
  element.textContent = text;
}

async function work() {
  working = true;
  while (waiting.size) {
    const batch = takeBatch();
    const body = { texts: batch.map(([, text]) => text.toWellFormed()) };
    /** @type {MarkdownNode[][] | null} */
    const trees = await json("ui/api/markdown", { body }).catch(() => null);
    for (const [index, [element, text]] of batch.entries()) {
      if (trees) fill(element, ...trees[index].map(build)).classList.add("markdown");
      else showPlain(element, text);
    }
    await pause(REST_SECONDS);
  }
  working = false;
}

/** The newest come first, for they are the ones in view. */
function takeBatch() {
  /** @type {[HTMLElement, string][]} */
  const batch = [];
  let room = MAX_CHARACTERS;
  for (const [element, text] of [...waiting].reverse()) {
    room -= text.length;
    if (room < 0 || batch.length === MAX_TEXTS) break;
    waiting.delete(element);
    batch.push([element, text]);
  }
  return batch;
}

/** @param {MarkdownNode} node @returns {Node | string} */
function build(node) {
  if (typeof node === "string") return node;
  const link = node.tag === "a" && { target: "_blank", rel: "noreferrer" };
  const scrolls = (node.tag === "pre" || node.tag === "table") && { tabindex: 0 };
  const tag = /** @type {"div"} */ (node.tag);
  return html(tag, { ...node.attributes, ...link, ...scrolls }, ...node.children.map(build));
}

// Flags decide, never a likeness in the text: a delta is appended, and a whole text replaces.

/** @import { AgentEvent, Line } from "../callspan.js" */

export class Transcript {
  /** @type {Line[]} */
  #final = [];
  /** @type {Map<string, Line>} */
  #open = new Map();

  get lines() {
    return [...this.#final, ...this.#open.values()];
  }

  get open() {
    return [...this.#open.values()];
  }

  /** @param {AgentEvent} event */
  add(event) {
    const line = this.#merge(event);
    if (event.interrupted || event.turnComplete || event.errorCode) {
      // A reply that is cut before its first word has been heard never becomes final.
      for (const { id, speaker } of this.open) if (speaker === "agent") this.#open.delete(id);
    }
    return line;
  }

  close() {
    const cut = this.open.map((line) => ({ ...line, final: true, interrupted: true }));
    this.#final.push(...cut);
    this.#open.clear();
    return cut;
  }

  /** @param {AgentEvent} event */
  #merge(event) {
    const written = event.content?.parts?.map((part) => (part.thought ? "" : (part.text ?? "")));
    const text = (event.inputTranscription ?? event.outputTranscription)?.text || written?.join("");
    if (!text) return null;
    /** @type {Line} */
    const line = {
      id: event.id,
      speaker: event.author === "user" ? "user" : "agent",
      text: event.partial ? (this.#open.get(event.id)?.text ?? "") + text : text,
      final: !event.partial,
      interrupted: Boolean(event.interrupted),
    };
    if (line.final) {
      const { start, end } = event.customMetadata?.callspan ?? {};
      this.#open.delete(line.id);
      this.#final.push(Object.assign(line, { start, end }));
    } else {
      this.#open.set(line.id, line);
    }
    return line;
  }
}

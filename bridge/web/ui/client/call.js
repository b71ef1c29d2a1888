// A call: the microphone, the speaker and the transcript around one link.

/** @import * as Public from "../callspan.js" */
import { INPUT_RATE } from "./capture.js";
import { CallError, ConnectionError, MicrophoneError } from "./errors.js";
import { Link } from "./link.js";
import { Microphone } from "./microphone.js";
import { levelOf, Speaker } from "./speaker.js";
import { Transcript } from "./transcript.js";

const OUTPUT_RATE = 24000;
const REPORT_MS = 100;

/** @implements {Public.Call} */
export class Call {
  /** @type {Public.CallState} */
  state = "new";
  /** @type {Public.Ready | null} */
  ready = null;
  #options;
  #link;
  #transcript = new Transcript();
  /** @type {Set<{type: string, listener: (value: never) => void}>} */
  #listeners = new Set();
  /** @type {Microphone | undefined} */
  #microphone;
  /** @type {Speaker | undefined} */
  #speaker;
  #reporter = 0;
  #muted = false;
  #level = 0;
  #samples = 0;
  #played = 0;
  #typed = 0;

  /** @param {Public.CallOptions} options */
  constructor(options) {
    this.#options = options;
    this.#link = new Link({
      address: () => this.#address(),
      played: () => this.#measurePlayed(),
      onReady: (ready) => this.#begin(ready),
      onDrop: () => this.#enter("reconnecting"),
      onMessage: (message) => this.#receive(message),
    });
  }

  get transcript() {
    return this.#transcript.lines;
  }

  get levels() {
    if (this.state === "closed") return { user: 0, agent: 0 };
    return { user: this.#muted ? 0 : this.#level, agent: this.#speaker?.level ?? 0 };
  }

  get muted() {
    return this.#muted;
  }

  set muted(muted) {
    if (muted && !this.#muted && this.#microphone) this.#send('{"audio_stream_end":true}');
    this.#muted = muted;
  }

  /** @type {Public.Call["on"]} */
  on = (type, listener) => {
    const entry = { type, listener };
    this.#listeners.add(entry);
    return () => this.#listeners.delete(entry);
  };

  /** @returns {Promise<void>} */
  start() {
    return new Promise((resolve, reject) => {
      if (this.state !== "new") throw new CallError("A call starts only once. Make a new one.");
      this.on("state", (state) => state === "live" && resolve());
      this.on("close", (error) => (error ? reject(error) : resolve()));
      this.#run().then(
        () => this.#close(null),
        (error) => this.#close(error instanceof CallError ? error : new CallError(error.message)),
      );
    });
  }

  /** @param {string | Public.Part[]} message */
  send(message) {
    if (this.state === "closed") throw new CallError("The call is over.");
    const content = { parts: typeof message === "string" ? [{ text: message }] : message };
    this.#send(JSON.stringify({ content }));
    this.#note({ id: `typed-${this.#typed++}`, author: "user", content });
  }

  /** @param {MediaTrackConstraints} constraints */
  async useMicrophone(constraints) {
    if (this.state === "closed") throw new CallError("The call is over.");
    if (!isSecureContext) {
      throw new MicrophoneError("Browsers allow a microphone only on https or on localhost.");
    }
    this.#microphone ??= new Microphone(
      (frame) => this.#hear(frame),
      // When a headset is unplugged, the system's default takes over.
      () => this.useMicrophone({}).catch((error) => this.#close(error)),
    );
    await this.#microphone.open(constraints);
  }

  hangUp() {
    this.#link.acknowledge();
    this.#speaker?.clear();
    this.#close(null);
  }

  async #run() {
    const { microphone = {} } = this.#options;
    this.#speaker = new Speaker(OUTPUT_RATE);
    this.#reporter = setInterval(() => {
      if (this.#played < this.#samples / OUTPUT_RATE) this.#link.acknowledge();
    }, REPORT_MS);
    this.#enter("connecting");
    if (microphone) await this.useMicrophone(microphone);
    await this.#link.run();
  }

  async #address() {
    const { app, user, session, token, modalities = ["AUDIO"], greet = true } = this.#options;
    const server = new URL(this.#options.url ?? new URL("..", import.meta.url), location.href);
    const url = new URL(`${server.href.replace(/^http/, "ws").replace(/\/$/, "")}/run_live`);
    url.search = new URLSearchParams({
      app_name: app,
      user_id: user,
      session_id: session,
      modalities: modalities.join(),
      input_rate: String(INPUT_RATE),
      output_rate: String(OUTPUT_RATE),
      enable_session_resumption: "true",
      greet: String(greet),
    }).toString();
    const credential = typeof token === "function" ? await token() : token;
    if (credential?.startsWith("cs_")) {
      throw new CallError("That is a key, which must stay on your server. Make a token with it.");
    }
    if (credential) url.searchParams.set("token", credential);
    return url;
  }

  /** @param {Public.Ready} ready */
  #begin(ready) {
    if (!ready.resumed) {
      this.#speaker?.clear();
      this.#samples = this.#played = 0;
      this.#closeLines();
    }
    this.ready = ready;
    if (this.state !== "closed") this.#enter("live"); // A listener may have hung up.
  }

  /** @param {Int16Array<ArrayBuffer>} frame */
  #hear(frame) {
    this.#level = levelOf(frame, 32768);
    if (!this.#muted && this.state !== "closed") this.#send(frame.buffer);
  }

  /** @param {string | ArrayBuffer} message */
  #send(message) {
    if (!this.#link.send(message)) {
      this.#close(new ConnectionError("The server has stopped taking messages."));
    }
  }

  /** @param {ArrayBuffer | object} message */
  #receive(message) {
    if (message instanceof ArrayBuffer) {
      const samples = new Int16Array(message);
      this.#samples += samples.length;
      this.#speaker?.play(samples);
      return this.#emit("audio", samples);
    }
    const event = /** @type {Public.AgentEvent} */ (message);
    if (event.interrupted) {
      this.#speaker?.clear();
      this.#link.acknowledge();
    }
    this.#emit("event", event);
    this.#note(event);
  }

  /** @param {Public.AgentEvent} event */
  #note(event) {
    const open = this.#transcript.open.length;
    if (this.#transcript.add(event) || this.#transcript.open.length !== open) {
      this.#emit("transcript", this.transcript);
    }
  }

  /** The call that was to finish the open lines is gone. */
  #closeLines() {
    if (this.#transcript.close().length) this.#emit("transcript", this.transcript);
  }

  #measurePlayed() {
    const played = this.#samples / OUTPUT_RATE - (this.#speaker?.unplayed ?? 0);
    this.#played = Math.max(this.#played, played);
    return this.#played;
  }

  /** @param {CallError | null} error */
  #close(error) {
    if (this.state === "closed") return;
    clearInterval(this.#reporter);
    this.#link.close();
    this.#microphone?.close();
    this.#speaker?.close();
    this.#enter("closed");
    this.#closeLines();
    this.#emit("close", error);
  }

  /** @param {Public.CallState} state */
  #enter(state) {
    this.state = state;
    this.#emit("state", state);
  }

  /** @template {keyof Public.CallEvents} K @param {K} type @param {Public.CallEvents[K]} value */
  #emit(type, value) {
    for (const entry of [...this.#listeners]) {
      try {
        if (entry.type === type) entry.listener(/** @type {never} */ (value));
      } catch (error) {
        reportError(error); // A page's mistake must not break the call.
      }
    }
  }
}

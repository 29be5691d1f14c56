// Fetches whole logs and files, beside the page's own loads.

import { Refusal, abandoned, get, isExpected, isLasting, redraw, sleep } from "./api.js";
import { LogText } from "./log-text.js";

export const MOST_BYTES = 64 << 20;
const PATIENCE_MS = 60_000;
const FIRST_PAUSE_MS = 500;
const ASK_AGAIN_MS = 300;
const SNIFFED_BYTES = 8192;

function fromBase64(data) {
  const binary = atob(data);
  return new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
}

/** A stored file. `text` is set once all of it is there, or as much as a page shows. */
export class StoredFile {
  text;
  isCut = false;
  isBinary = false;
  /** Why it could not be read. */
  failure;
  #isBusy = false;
  #stop = new AbortController();
  /** Each failure doubles the pause before the next try, until an outage ends. */
  #retry = { at: 0, pause: FIRST_PAUSE_MS, signal: abandoned() };

  constructor(path, { refusesBinary } = {}) {
    Object.assign(this, { path, refusesBinary });
  }

  /** Starts to fetch it, unless that is under way, done or refused for good. */
  async fetch() {
    if (this.#isBusy || this.text || this.isBinary || isLasting(this.failure)) return;
    if (this.#retry.signal.aborted) this.#retry = { at: 0, pause: FIRST_PAUSE_MS, signal: abandoned() };
    if (Date.now() < this.#retry.at) return;
    this.#isBusy = true;
    try {
      await this.#read();
      this.failure = null;
    } catch (error) {
      this.failure = error instanceof Refusal ? error : new Error("the download broke off");
      this.#retry.at = Date.now() + (this.#retry.pause *= 2);
    }
    this.#isBusy = false;
    redraw();
  }

  stop() {
    this.#stop.abort();
  }

  async #read() {
    const stop = (this.#stop = new AbortController());
    const unlessStalled = (step) => {
      const timer = setTimeout(() => stop.abort(), PATIENCE_MS);
      return step.finally(() => clearTimeout(timer));
    };
    const response = await unlessStalled(fetch(location.origin + this.path, { signal: AbortSignal.any([stop.signal, abandoned()]) }));
    if (!response.ok) throw new Refusal((await response.json()).error, response.status);
    const [reader, text] = [response.body.getReader(), new LogText()];
    for (let chunk; !this.isCut && (chunk = (await unlessStalled(reader.read())).value); ) {
      this.isBinary = this.refusesBinary && chunk.subarray(0, Math.max(0, SNIFFED_BYTES - text.bytes)).includes(0);
      if (this.isBinary) return reader.cancel();
      this.isCut = text.bytes + chunk.length > MOST_BYTES;
      text.append(chunk.subarray(0, MOST_BYTES - text.bytes));
    }
    await reader.cancel();
    this.text = text;
  }
}

/** The log of a running test, which its worker sends piece by piece when asked. */
export class LiveFile {
  received = new LogText();
  /** Set once it has caught up with the worker for the first time. */
  text;
  #wanted = 0;
  #isBusy = false;

  constructor(parts) {
    this.parts = parts;
  }

  /** Starts to fetch what is missing of the first `bytes`. */
  async fetch(bytes) {
    this.#wanted = bytes;
    if (this.#isBusy) return;
    this.#isBusy = true;
    try {
      for (const first = bytes; this.received.bytes < this.#wanted && !document.hidden; ) {
        const { data } = await get(this.parts, { offset: this.received.bytes });
        if (data) this.received.append(fromBase64(data));
        if (this.received.bytes >= first) this.text = this.received;
        data ? redraw() : await sleep(ASK_AGAIN_MS);
      }
    } catch (error) {
      // The page's next load reports these, and starts this again.
      if (!isExpected(error) && error.name !== "AbortError") throw error;
    } finally {
      this.#isBusy = false;
    }
  }

  stop() {
    this.#wanted = 0;
  }
}

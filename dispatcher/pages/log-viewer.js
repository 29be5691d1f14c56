// Shows a log or a text file, with search and links to lines. The address holds `q`, `match` and `line`.

import { remember, setting } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { Search } from "./log-text.js";
import { LogWindow } from "./log-window.js";

const LONGEST_SEARCH = 500;
const whole = (name) => (/^[1-9]\d*$/.test(setting(name)) ? Number(setting(name)) : null);

/** Stands in a page's view for the element that `Viewer.show` fills. */
export const viewerPlace = () => h("div.viewer", { id: "viewer", "data-foreign": true });

export class Viewer {
  #window;
  #parts;
  #options;
  #search;
  #isCounted = true;
  #counting;
  #match;
  /** The address names a line or a match that has not been shown yet. */
  #isSeeking;

  constructor(label) {
    const owner = {
      marks: (place) => this.#marks(place),
      number: (line) => this.#number(line),
      isChosen: (line) => !this.#options.isExcerpt && line === whole("line"),
      moved: () => this.#describe(),
    };
    this.#window = new LogWindow(owner, label);
    const onEnter = (act) => (event) => {
      if (event.key === "Enter") act(event);
    };
    const button = (text, onclick) => h("button", { onclick }, text);
    const step = onEnter((event) => this.#step(event.shiftKey ? -1 : 1));
    const oninput = (event) => this.#choose({ q: event.target.value, match: null, line: null });
    const jump = onEnter(({ target }) => this.#choose({ line: target.value.replace(/\D/g, ""), match: null }));
    this.#parts = {
      words: h("input", { type: "search", "aria-label": "Search the text", placeholder: "Search", maxlength: LONGEST_SEARCH, oninput, onkeydown: step }),
      previous: button("Previous", () => this.#step(-1)),
      next: button("Next", () => this.#step(1)),
      found: h("span.found", { role: "status" }),
      line: h("input.line", { inputmode: "numeric", "aria-label": "Go to line", placeholder: "Go to line", onkeydown: jump }),
      start: button("Start", () => this.#leave(() => this.#window.goTo(0))),
      end: button("End", () => this.#leave(() => this.#window.goToEnd())),
      place: h("small.place"),
    };
  }

  /**
   * Call it again whenever `text` has grown. `name` tells texts apart: with the same one, the reader
   * keeps their place. `pin` is what the address needs to lead to this text. An excerpt has no line numbers.
   */
  show(text, options) {
    const [host, before] = [document.getElementById("viewer"), this.#options];
    if (!host) return;
    this.#options = options;
    const isNew = !host.firstChild || before.name !== options.name;
    if (!host.firstChild) {
      const { words, previous, next, found, line, start, end, place } = this.#parts;
      const bar = h("div.heading", h("div.controls", words, previous, next, found), h("div.controls", line, start, end));
      host.append(bar, this.#window.element, place);
    }
    if (isNew) this.#parts.words.value = setting("q") ?? "";
    if (isNew || before.isExcerpt !== options.isExcerpt) this.#isSeeking = Boolean(whole("line") || setting("q"));
    this.#parts.line.hidden = Boolean(options.isExcerpt);
    this.#draw(text);
    if (isNew && !this.#hasTarget()) options.startsAtEnd ? this.#window.goToEnd() : this.#window.goTo(0);
    else if (isNew) this.#isSeeking = true;
    this.#seek();
  }

  #hasTarget() {
    return Boolean((whole("line") && !this.#options.isExcerpt) || this.#match);
  }

  #draw(text = this.#window.text) {
    const words = (setting("q") ?? "").slice(0, LONGEST_SEARCH);
    if (this.#search?.text !== text || this.#search.words !== words) this.#search = words ? new Search(text, words) : null;
    this.#count();
    this.#window.show(text);
  }

  #count() {
    clearTimeout(this.#counting);
    this.#isCounted = this.#search?.advance() ?? true;
    this.#match = this.#matchNumber() && this.#search?.find(this.#matchNumber());
    if (this.#isCounted) return;
    this.#counting = setTimeout(() => {
      const hadMatch = this.#match;
      this.#count();
      if (this.#match && !hadMatch) this.#window.show(this.#window.text);
      this.#seek();
    });
  }

  #matchNumber() {
    return whole("match") ?? (whole("line") ? null : 1);
  }

  #seek() {
    const [line, { text }] = [this.#options.isExcerpt ? null : whole("line"), this.#window];
    if (this.#isSeeking && (line ? line <= text.lines : this.#match)) {
      this.#isSeeking = false;
      line ? this.#window.goTo(text.blockOf(line), ".log-line.chosen") : this.#window.goTo(this.#match.place, "mark.chosen");
    }
    this.#describe();
  }

  #choose(settings) {
    remember({ ...this.#options.pin, ...settings });
    this.#isSeeking = true;
    this.#draw();
    this.#seek();
  }

  #leave(move) {
    this.#isSeeking = false;
    move();
  }

  #step(by) {
    const total = this.#search?.total;
    if (!total) return;
    const place = this.#window.visibleRows()[0]?.place ?? 0;
    const from = this.#match ? this.#matchNumber() : this.#search.before(place) + (by < 0);
    this.#choose({ match: ((from + by - 1 + total) % total) + 1, line: null });
  }

  #marks(place) {
    const search = this.#search;
    if (!search?.text.blocks[place]) return [];
    const of = (block, shift) =>
      search.starts(block).map((start) => ({
        from: start - shift,
        to: start - shift + search.words.length,
        isChosen: this.#match?.place === block && this.#match.start === start,
      }));
    const carried = search.text.blocks[place].continues ? of(place - 1, search.text.plain(place - 1).length).slice(-1) : [];
    return [...carried, ...of(place, 0)];
  }

  #number(line) {
    if (this.#options.isExcerpt) return null;
    const query = new URLSearchParams({ ...Object.fromEntries(new URLSearchParams(location.search)), ...this.#options.pin, line });
    ["q", "match"].forEach((name) => query.delete(name));
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      remember({ ...this.#options.pin, line, match: null });
      this.#window.follows = this.#isSeeking = false;
      this.#window.element.focus({ preventScroll: true });
      this.#draw();
    };
    // The keyboard has "Go to line" instead of a stop on every line.
    return h("a", { href: `?${query}`, tabindex: -1, "aria-label": `Line ${line}`, "data-number": line, onclick });
  }

  #describe() {
    const [{ found, place, previous, next }, { text, follows }, search] = [this.#parts, this.#window, this.#search];
    const say = (element, words) => element.textContent === words || (element.textContent = words);
    const total = `${search?.total.toLocaleString()}${this.#isCounted ? "" : " so far"}`;
    const matches = this.#match ? `${this.#matchNumber().toLocaleString()} of ${total}` : `${total} found`;
    say(found, !search ? "" : search.total || !this.#isCounted ? matches : "No match");
    previous.hidden = next.hidden = !search;
    const { isExcerpt, isGrowing } = this.#options;
    const rows = this.#window.visibleRows().map((row) => row.line.toLocaleString());
    const range = isExcerpt || !rows.length ? count(text.lines, "line") : `Lines ${rows[0]} to ${rows.at(-1)} of ${text.lines.toLocaleString()}`;
    const isMissing = !isExcerpt && whole("line") > text.lines;
    const missing = isMissing && `There is no line ${whole("line").toLocaleString()}${isGrowing ? " yet" : ""}`;
    say(place, [range, missing, isGrowing && (follows ? "Following the end" : "Press End to follow")].filter(Boolean).join(" · "));
    this.#window.element.style.setProperty("--digits", isExcerpt ? 0 : Math.max(3, String(text.lines).length) + 2);
  }
}

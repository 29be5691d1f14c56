// A box that scrolls through a text of any length. Only the blocks near its view are in the document.

import { h } from "./dom.js";
import { styled, styledLines } from "./log-ansi.js";

/** In heights of the box: blocks are added this near to the view, and removed three times as far. */
const MARGIN = 1;
/** A selection keeps its blocks in the document, up to this many. */
const MOST_BLOCKS = 40;

/** Splits `pieces`, which start at `offset`, where `marks` begin and end. */
function marked(pieces, offset, marks) {
  return pieces.flatMap(({ text, style }) => {
    const [start, parts] = [offset, []];
    offset += text.length;
    let done = 0;
    for (const { from, to, isChosen } of marks.filter(({ from, to }) => to > start && from < offset)) {
      const [begin, end] = [Math.max(done, from - start), to - start];
      parts.push({ text: text.slice(done, begin), style }, { text: text.slice(begin, end), mark: isChosen ? "mark.chosen" : "mark" });
      done = end;
    }
    return [...parts, { text: text.slice(done), style }].filter((part) => part.text);
  });
}

export class LogWindow {
  text;
  /** Whether the view stays at the end as the text grows. */
  follows = false;
  /** The place of the first block in the document. */
  #first = 0;
  /** Where this code has left the view, so that a move by the reader can be told apart. */
  #ownTop = 0;
  /** The first row in view, and where it was. */
  #anchor;
  #size;
  #painted = new WeakMap();
  #owner;

  /** `owner` has `marks(place)`, `number(line)`, `isChosen(line)` and `moved()`. */
  constructor(owner, label) {
    this.#owner = owner;
    const onscroll = () => {
      if (this.#noticeReader()) this.#fill();
    };
    const onkeydown = (event) => {
      if (event.key !== "Home" && event.key !== "End") return;
      event.preventDefault();
      event.key === "Home" ? this.goTo(0) : this.goToEnd();
    };
    this.element = h("div.log-window", { tabindex: 0, role: "region", "aria-label": label, onscroll, onkeydown });
    new ResizeObserver(() => this.#rewrap()).observe(this.element);
  }

  /** Draws `text`, or what has changed in it, and keeps the reader's place. */
  show(text) {
    this.#noticeReader();
    this.text = text;
    const [shown, length] = [[...this.element.children], text.blocks.length];
    const isFarBehind = this.follows && length - this.#first - shown.length > 3;
    if (isFarBehind || this.#first + shown.length > length || !shown.length) this.#restart(this.follows ? length - 1 : Math.min(this.#first, length - 1));
    else shown.forEach((block, at) => this.#paint(block, this.#first + at));
    this.#fill();
  }

  /** Shows the start of a block or, in the middle, what `selector` finds in it. */
  goTo(place, selector) {
    const box = this.element;
    this.follows = false;
    if (!box.children[place - this.#first]) this.#restart(place);
    const block = box.children[place - this.#first];
    const target = selector && block.querySelector(selector);
    this.#put(target ?? block, target ? box.clientHeight / 3 : 0);
  }

  goToEnd() {
    [this.follows, this.#ownTop] = [true, this.element.scrollTop];
    this.show(this.text);
  }

  /** The rows that are in view. */
  visibleRows() {
    const isVisible = (element) => this.#topOf(element) < this.element.clientHeight && this.#topOf(element) + element.offsetHeight > 1;
    const rowsOf = (block) => (isVisible(block) ? [...block.children].filter(isVisible) : []);
    return [...this.element.children].flatMap((block, at) => rowsOf(block).map((row) => ({ row, place: this.#first + at, line: Number(row.dataset.line) })));
  }

  /** At another width lines wrap elsewhere, which would move the reader's line out of view. */
  #rewrap() {
    const [box, anchor] = [this.element, this.#anchor];
    const size = `${box.clientWidth} ${box.clientHeight}`;
    if (size === this.#size) return;
    this.#size = size;
    if (anchor?.row.isConnected && !this.follows) this.#put(anchor.row, anchor.top);
    else this.#fill();
  }

  #put(element, top) {
    // The first round adds the blocks that make room for the second.
    for (let round = 0; round < 2 && element.isConnected; round++) {
      this.element.scrollTop += this.#topOf(element) - top;
      this.#fill();
    }
  }

  #topOf(element) {
    return element.getBoundingClientRect().top - this.element.getBoundingClientRect().top - this.element.clientTop;
  }

  /** Tells whether the reader has scrolled since this code last did. */
  #noticeReader() {
    this.#rewrap();
    const { scrollTop, scrollHeight, clientHeight, children } = this.element;
    if (scrollTop === this.#ownTop) return false;
    this.#ownTop = scrollTop;
    this.follows = this.#first + children.length === this.text.blocks.length && scrollHeight - scrollTop - clientHeight < 4;
    return true;
  }

  #restart(place) {
    this.#first = place;
    this.element.replaceChildren(this.#block(place));
  }

  #block(place) {
    return this.#paint(h("div"), place);
  }

  /** Replaces only the rows that differ, so that a selection survives. */
  #paint(element, place) {
    const { raw, style, line, continues } = this.text.blocks[place];
    const [lines, marks] = [styledLines(raw, style), this.#owner.marks(place)];
    if (!raw || raw.endsWith("\n")) lines.pop();
    let offset = 0;
    lines.forEach((pieces, at) => {
      const [number, parts] = [line + at, marked(pieces, offset, marks)];
      offset += pieces.reduce((sum, piece) => sum + piece.text.length, 1);
      const anchor = at === 0 && continues ? null : this.#owner.number(number);
      const signature = JSON.stringify([parts, anchor?.href]);
      let row = element.children[at];
      if (!row || this.#painted.get(row) !== signature) {
        const content = parts.map((part) => (part.mark ? h(part.mark, part.text) : styled(part)));
        const fresh = h("div.log-line", { "data-line": number }, anchor, h("span.log-text", content));
        row ? row.replaceWith(fresh) : element.append(fresh);
        this.#painted.set((row = fresh), signature);
      }
      row.classList.toggle("chosen", this.#owner.isChosen(number));
    });
    while (element.children.length > lines.length) element.lastChild.remove();
    return element;
  }

  /** Adds the blocks near the view and removes the far ones, without moving what is in view. */
  #fill() {
    const box = this.element;
    if (!box.firstChild || !box.isConnected) return;
    const margin = MARGIN * Math.max(box.clientHeight, innerHeight);
    const below = () => box.scrollHeight - box.scrollTop - box.clientHeight;
    const next = () => this.#first + box.children.length;
    const atTop = (change) => {
      const [top, height] = [box.scrollTop, box.scrollHeight];
      change();
      box.scrollTop = top + box.scrollHeight - height;
    };
    const isSpare = (block, distance) =>
      distance - block.offsetHeight > 3 * margin && (box.children.length > MOST_BLOCKS || !getSelection().containsNode(block, true));
    while (next() < this.text.blocks.length && (this.follows || below() < margin)) box.append(this.#block(next()));
    if (this.follows) box.scrollTop = box.scrollHeight;
    while (this.#first > 0 && box.scrollTop < margin) atTop(() => box.prepend(this.#block(--this.#first)));
    for (; isSpare(box.firstChild, box.scrollTop); this.#first++) atTop(() => box.firstChild.remove());
    while (isSpare(box.lastChild, below())) box.lastChild.remove();
    if (this.follows) box.scrollTop = box.scrollHeight;
    this.#ownTop = box.scrollTop;
    const row = this.visibleRows()[0]?.row;
    this.#anchor = row && { row, top: this.#topOf(row) };
    this.#owner.moved();
  }
}

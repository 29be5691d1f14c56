// A long text that grows, kept in blocks that are small enough to draw and to search one by one.

import { PLAIN, plainText, splitRedrawn, styleAfter } from "./log-ansi.js";

const BLOCK_LINES = 100;
const BLOCK_CHARACTERS = 8192;
const LONGEST_ESCAPE = 512;
/** How long a search may keep the page from reacting. */
const SEARCH_SLICE_MS = 30;

export class LogText {
  /**
   * Each has its `raw` text, the number of its first `line`, the `style` at its start, and whether
   * it `continues` a line of the block before. Only the last one changes.
   */
  blocks = [{ raw: "", line: 1, style: PLAIN, continues: false }];
  /** The bytes as they came, for a download. */
  chunks = [];
  bytes = 0;
  lines = 0;
  #decoder = new TextDecoder();

  static of(string) {
    const text = new LogText();
    text.append(new TextEncoder().encode(string));
    return text;
  }

  append(bytes) {
    this.chunks.push(bytes);
    this.bytes += bytes.length;
    let { raw, line, style, continues } = this.blocks.pop();
    raw += this.#decoder.decode(bytes, { stream: true });
    for (;;) {
      const room = raw.slice(0, BLOCK_CHARACTERS);
      let [end, count] = [0, 0];
      for (let next; count < BLOCK_LINES && (next = room.indexOf("\n", end) + 1); count++) end = next;
      if (count < BLOCK_LINES && raw.length <= BLOCK_CHARACTERS) {
        this.blocks.push({ raw, line, style, continues });
        this.lines = line + count - (end < raw.length ? 0 : 1);
        return;
      }
      // Of a long line that redraws itself, only the last text is kept.
      const overwritten = count ? 0 : splitRedrawn(room)[0].length;
      end ||= overwritten || cutWithinLine(room);
      if (!overwritten) {
        this.blocks.push({ raw: raw.slice(0, end), line, style, continues });
        continues = !count;
      }
      [style, raw, line] = [styleAfter(raw.slice(0, end), style), raw.slice(end), line + count];
    }
  }

  /** The place of the block in which a line starts. */
  blockOf(line) {
    return Math.max(0, this.blocks.findLastIndex((block) => block.line + block.continues <= line));
  }

  plain(place) {
    return (this.blocks[place].plain ??= plainText(this.blocks[place].raw));
  }
}

/** A place near the end of `room` that is inside neither an escape sequence nor a character. */
function cutWithinLine(room) {
  const escape = room.search(new RegExp(`\\x1b(?!\\\\)(?=[^]{0,${LONGEST_ESCAPE}}$)`));
  if (escape > 0) return escape;
  return /[\ud800-\udbff]$/.test(room) ? room.length - 1 : room.length;
}

/** The matches of some words in a text, whatever their case. */
export class Search {
  /** For each block that has been searched, how many matches start in it. */
  counts = [];
  total = 0;
  #pattern;

  constructor(text, words) {
    Object.assign(this, { text, words });
    this.#pattern = new RegExp(words.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "giu");
  }

  /** Where matches start in a block's plain text. The last may run on into the next block. */
  starts(place) {
    const own = this.text.plain(place);
    const next = this.text.blocks[place + 1]?.continues ? this.text.plain(place + 1).slice(0, this.words.length - 1) : "";
    return Array.from((own + next).matchAll(this.#pattern), (match) => match.index);
  }

  /** Counts in what has not been searched yet, for a short while. Tells whether it has got to the end. */
  advance() {
    const until = performance.now() + SEARCH_SLICE_MS;
    // The last two may have changed since they were counted.
    for (const count of this.counts.splice(-2)) this.total -= count;
    for (let done = 0; this.counts.length < this.text.blocks.length; done++) {
      if (done > 2 && performance.now() > until) return false;
      this.counts.push(this.starts(this.counts.length).length);
      this.total += this.counts.at(-1);
    }
    return true;
  }

  /** How many matches come before a block. */
  before(place) {
    return this.counts.slice(0, place).reduce((sum, count) => sum + count, 0);
  }

  /** The block of the match with this number, counted from 1, and where it starts there. */
  find(number) {
    const place = this.counts.findIndex((count) => (number -= count) <= 0);
    return place < 0 ? null : { place, start: this.starts(place).at(number - 1) };
  }
}

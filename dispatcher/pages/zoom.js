// Which revisions of a series are in view, and which point is held. The address keeps both.

import { redraw, remember, setting } from "./api.js";

const USUAL_SPAN = 250;
const FEWEST = 3;
/** Browsers ignore changes of the address that come as fast as a key repeats. */
const ADDRESS_PAUSE_MS = 100;

const choices = Object.fromEntries(["from", "to", "last", "point"].map((name) => [name, setting(name)]));
let written = -Infinity;
let timer;

const clamp = (value, least, most) => Math.min(most, Math.max(least, value));

function change(more) {
  Object.assign(choices, more);
  const write = () => {
    written = performance.now();
    remember(choices);
  };
  clearTimeout(timer);
  if (performance.now() - written > ADDRESS_PAUSE_MS) write();
  else timer = setTimeout(write, ADDRESS_PAUSE_MS);
  redraw();
}

export const heldRevision = () => choices.point;
export const held = (series) => series.placeOf(choices.point);
export const isZoomed = () => Boolean(choices.from || choices.to || choices.last);

/** The places of the first and the last slot in view. Unless it is zoomed, it reaches back to the held point. */
export function inView(series, point = held(series)) {
  const end = series.slots.length - 1;
  const [from, to] = [series.placeOf(choices.from), series.placeOf(choices.to)];
  if ((from ?? to) !== undefined) return [from ?? 0, to ?? end].sort((a, b) => a - b);
  const span = Number(choices.last) >= 1 ? Math.floor(choices.last) : USUAL_SPAN;
  const first = end + 1 - span;
  return [Math.max(0, point < first ? point - 10 : first), end];
}

/** The choices that show `count` slots from `first` on, or as nearly as the series allows. */
function span({ slots }, first, count) {
  const size = Math.min(slots.length, Math.max(FEWEST, count));
  const start = clamp(Math.round(first), 0, slots.length - size);
  return { from: slots[start].revision, to: slots[start + size - 1].revision, last: null };
}

export const show = (series, first, last) => change(span(series, first, last - first + 1));
export const showAll = () => change({ from: null, to: null, last: "Infinity" });
export const reset = () => change({ from: null, to: null, last: null });
export const release = (series) => hold(series, null);

/** A `factor` below 1 zooms in, around the held point if that is in view. */
export function zoom(series, factor) {
  const [[first, last], point] = [inView(series), held(series)];
  const middle = point >= first && point <= last ? point : (first + last) / 2;
  const count = Math.max(FEWEST, Math.round((last - first + 1) * factor));
  change(span(series, middle - (count - 1) / 2, count));
}

/** By half of what is in view; `direction` is 1 or -1. */
export function pan(series, direction) {
  const [first, last] = inView(series);
  const count = last - first + 1;
  change(span(series, first + direction * Math.ceil(count / 2), count));
}

/** The view moves only if it must, to show the point. */
export function hold(series, wanted) {
  const [first, last] = inView(series);
  const place = wanted === null ? NaN : clamp(wanted, 0, series.slots.length - 1);
  const count = last - first + 1;
  const isOutside = place < first || place > last;
  const wouldMove = inView(series, place)[0] !== first;
  const view = isOutside ? span(series, place - count / 2, count) : wouldMove && span(series, first, count);
  change({ ...view, point: series.slots[place]?.revision });
}

/** From the held point, or else from the last one in view. */
export const step = (series, by) => hold(series, (held(series) ?? inView(series)[1]) + by);

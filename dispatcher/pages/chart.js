// The graph of a series, and how the mouse, the keyboard and its buttons steer it.

import { h } from "./dom.js";
import { MARGIN, figure, heldShapes } from "./figure.js";
import { appearance, canDrag, canvas, plot } from "./plot.js";
import { held, hold, inView, isZoomed, pan, release, reset, show, showAll, step, zoom } from "./zoom.js";

const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
const COMMANDS = {
  "+": (series) => zoom(series, 0.5),
  "=": (series) => zoom(series, 0.5),
  "-": (series) => zoom(series, 2),
  0: reset,
  Escape: release,
  Enter: (series) => step(series, 0),
  " ": (series) => step(series, 0),
};
/** From this many pixels on, the library takes a movement for a drag. */
const LEAST_DRAG = 8;
let pressedAt;
/** The last figure, with what it was made from and the point that it was drawn with. */
let made;

export function zoomButtons(series) {
  const [first, last] = inView(series);
  const end = series.slots.length - 1;
  const isWhole = first === 0 && last === end;
  // A disabled button would lose the focus.
  const button = (text, name, isUseless, act) =>
    h("button", { "data-key": name, "aria-label": name, title: name, "aria-disabled": String(isUseless), onclick: () => isUseless || act() }, text);
  return h("div.controls.zoom",
    h("small", isWhole ? "All revisions" : `${(last - first + 1).toLocaleString()} of ${(end + 1).toLocaleString()} revisions`),
    button("←", "Show earlier revisions", first === 0, () => pan(series, -1)),
    button("→", "Show later revisions", last === end, () => pan(series, 1)),
    button("+", "Zoom in", last - first < 3, () => zoom(series, 0.5)),
    button("−", "Zoom out", isWhole, () => zoom(series, 2)),
    button("All", "All revisions", isWhole, showAll),
    button("Reset", "Reset the zoom", !isZoomed(), reset));
}

export function chart(series) {
  const onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !(event.key in STEPS || event.key in COMMANDS)) return;
    event.preventDefault();
    if (event.key in STEPS) step(series, STEPS[event.key]);
    else COMMANDS[event.key](series);
  };
  const onpointerdown = ({ clientX }) => {
    pressedAt = clientX;
  };
  const onclick = ({ currentTarget, clientX }) => {
    currentTarget.focus({ preventScroll: true });
    if (Math.abs(clientX - pressedAt) >= LEAST_DRAG) return;
    const [box, [first, last]] = [currentTarget.getBoundingClientRect(), inView(series)];
    const part = (clientX - box.left - MARGIN.l) / (box.width - MARGIN.l - MARGIN.r);
    hold(series, Math.min(last, first + Math.max(0, Math.floor(part * (last - first + 1)))));
  };
  const label = `Graph of ${series.metric}. The arrow keys hold a point, and Escape lets it go. Plus and minus zoom, and 0 resets.`;
  return h("div.chart", { tabindex: 0, role: "application", "aria-label": label, onkeydown, onpointerdown, onclick }, canvas("plot"));
}

/** Names only the marks that are in view. */
export function chartKey(series) {
  const [first, last] = inView(series);
  const slots = series.slots.slice(first, last + 1);
  const entry = (isShown, mark, text) => isShown && h("span", h(`i.${mark}`), text);
  return h("p.chart-key",
    entry(slots.some(({ point }) => point?.values.length > 1), "band-mark", "spread of runs"),
    entry(series.changes.length > 0, "level-mark", "level"),
    entry(series.baselines.length > 0, "release-mark", "release"),
    entry(slots.some((slot) => slot.oldMachines), "machine-mark", "machine changed"),
    entry(slots.some((slot) => slot.excluded.length), "excluded-mark", "excluded"),
    h("span.hint", canDrag ? "Click to hold a point, drag to zoom. Keys: ← → + − 0" : "Tap to hold a point."));
}

function onDrag(change) {
  const [from, to] = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
  if (from === undefined) return;
  const { series } = made;
  // The library has moved its axis, also if the same revisions stay in view.
  made = undefined;
  show(series, Math.ceil(from), Math.floor(to));
}

/** Draws only what has changed. */
export async function drawChart(scaled) {
  const [{ series }] = scaled.lines;
  const [view, place] = [inView(series), held(series)];
  const element = document.getElementById("plot");
  const source = JSON.stringify([scaled.lines.map(({ series }) => [series.id, series.fetched]), scaled.isRelative, view, appearance("plot")]);
  const isSame = made?.source === source && made.element === element;
  if (isSame && made.place === place) return;
  const own = (made = { ...(isSame ? made : figure(scaled, view, element.clientWidth)), series, source, element, place });
  const shapes = place >= view[0] && place <= view[1] ? heldShapes(place, own.heightOf(series.slots[place])) : [];
  // The library writes into the axis that it is given.
  const xaxis = { ...own.layout.xaxis, range: [...own.layout.xaxis.range] };
  const layout = { ...own.layout, xaxis, shapes, dragmode: "zoom" };
  if (!(await plot("plot", own.traces, layout, { plotly_relayout: onDrag }))) made = undefined;
}

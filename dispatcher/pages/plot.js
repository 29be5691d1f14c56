// Draws with plotly.js, which is loaded once a page has a graph.

import { redraw } from "./api.js";
import { h } from "./dom.js";

/** The library takes every touch for a drag, and the page could not be scrolled over a graph. */
export const canDrag = !matchMedia("(pointer: coarse)").matches;
const CONFIG = { staticPlot: !canDrag, displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false };
const darkness = matchMedia("(prefers-color-scheme: dark)");
let library;
let failures = 0;
let palette;

darkness.addEventListener("change", () => {
  palette = undefined;
  redraw();
});

// With this element the library adds no style sheet, which the page's policy would refuse.
document.head.append(h("meta.no-inline-styles", { id: "plotly.js-style-global" }));

async function loadLibrary() {
  // A browser remembers a failed import by its address.
  await import(`./plotly.js${failures ? `?attempt=${failures}` : ""}`);
  return window.Plotly;
}

/** The library reads tags, entities and templates in its labels. All text from users goes through this. */
export const plain = (text) => String(text).replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);
export const lines = (...texts) => texts.filter(Boolean).map(plain).join("<br>");

/** A colour of the style sheet, in a form that the library understands. */
export function colour(name, opacity = 1) {
  palette ??= new Map();
  if (!palette.has(name)) {
    const probe = document.body.appendChild(h("i"));
    probe.style.color = `var(--${name})`;
    palette.set(name, getComputedStyle(probe).color.match(/\d+/g).slice(0, 3));
    probe.remove();
  }
  return `rgba(${palette.get(name)},${opacity})`;
}

/** Changes whenever a figure must be made anew for the same data. */
export const appearance = (id) => `${document.getElementById(id).clientWidth} ${darkness.matches}`;

export const axis = (more) => ({ gridcolor: colour("rule"), zeroline: false, ticklabelstandoff: 4, fixedrange: true, type: "linear", ...more });

/** `ticks` are pairs of a place and a revision. */
export function revisionAxis(ticks, more) {
  const named = { tickvals: ticks.map(([place]) => place), ticktext: ticks.map(([, name]) => plain(name.slice(0, 12))) };
  return axis({ ...named, showgrid: false, showline: true, linecolor: colour("rule"), ticks: "outside", tickcolor: colour("rule"), tickangle: 0, ticklabelstandoff: 0, ...more });
}

/** Evenly spaced places from `first` to `last`, as many as have room for a label in `width`. */
export function tickPlaces(first, last, width) {
  const pitch = width / (last - first + 1);
  const step = Math.ceil(110 / pitch);
  const start = first + Math.min(last - first, Math.floor(30 / pitch));
  const places = Array.from({ length: Math.floor((last - start) / step) + 1 }, (_, index) => start + index * step);
  return places.filter((place) => place === start || (last + 0.5 - place) * pitch > 28);
}

/** The element that `plot` draws in. The page must give the same facts as text. */
export const canvas = (id) => h("div.canvas", { id, "data-foreign": true, "aria-hidden": "true" });

/** `listeners` are by the name of the library's event, and are taken from the first call. */
export async function plot(id, traces, layout, listeners = {}) {
  const attempt = (library ??= loadLibrary());
  const Plotly = await attempt.catch(() => {
    if (library === attempt) [library, failures] = [undefined, failures + 1];
  });
  const element = document.getElementById(id);
  if (!Plotly || !element) return false;
  const isNew = !element.on;
  const font = { family: getComputedStyle(element).fontFamily, size: 11, color: colour("faint") };
  const hoverlabel = { bgcolor: colour("panel"), bordercolor: colour("faint"), align: "left", font: { ...font, size: 12, color: colour("ink") } };
  const size = { width: element.clientWidth, height: element.clientHeight };
  const common = { ...size, font, hoverlabel, showlegend: false, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)" };
  const drawn = Plotly.react(element, traces, { ...common, ...layout }, CONFIG);
  if (isNew) Object.entries(listeners).forEach(([name, listener]) => element.on(name, listener));
  await drawn;
  // The library's labels pass clicks on to its own click event, which no page listens to.
  element.querySelector(".hoverlayer").onclick = null;
  return true;
}

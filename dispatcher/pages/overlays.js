// Other series on the same graph: finding them, and bringing them to one scale.

import { once } from "./actions.js";
import { Refusal, address, choose, get, narrow, refresh, setting } from "./api.js";
import { h, link, search, select } from "./dom.js";
import { count, dotted, number, seriesPlace } from "./format.js";
import { loadSeries } from "./history.js";

/** The first is that of the page's own series. */
const TONES = ["blue", "orange", "teal", "pink", "olive", "brown"];
const DASHES = ["solid", "solid", "dash", "dot", "dashdot", "longdash"];
const MATCHES = 8;
/** On one axis, a series that is this many times smaller than another looks flat. */
const WIDEST_RATIO = 4;
const REFERENCE_POINTS = 5;
let wanted = "";

const chosenIds = () => [...new Set(setting("with")?.split(",").filter(Boolean))].slice(0, TONES.length - 1);
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** One that no longer exists has only its `id`. */
export function loadOverlays(own, previous = []) {
  const load = (id) =>
    loadSeries(id, previous.find((series) => series.id === id)).catch((error) => {
      if (error instanceof Refusal && error.status === 404) return { id };
      throw error;
    });
  return Promise.all(chosenIds().filter((id) => id !== own).map(load));
}

export const loadMatches = ({ project }) => (wanted.trim() ? get(["trends", "series"], { project, search: wanted, limit: MATCHES + TONES.length }) : null);

/** Values without a unit compare only with those of the same metric. */
const haveOneUnit = ([own, ...others]) => others.every((other) => other.unit === own.unit && (own.unit || other.metric === own.metric));

/**
 * Each series as a line over the slots of `own` from `first` to `last`: its `points` by place, and `y`, which
 * scales a value. Unless all have one unit and a like size, that is the change from its first points in percent.
 */
export function linesOf(own, overlays, [first, last]) {
  const line = (series, index) => {
    const placed = series.points.map((point) => [own.placeOf(point.revision), point]);
    const points = placed.filter(([place]) => place >= first && place <= last).sort(([a], [b]) => a - b);
    const values = points.map(([, point]) => point.value);
    const reference = median(values.slice(0, REFERENCE_POINTS)) ?? 0;
    const size = Math.abs(reference) || values.reduce((most, value) => Math.max(most, Math.abs(value)), 0) || 1;
    const unplaced = placed.filter(([place]) => place === undefined).length;
    return { series, points, reference, size, unplaced, tone: TONES[index], dash: DASHES[index] };
  };
  const all = [own, ...overlays.filter((series) => series.slots)].map(line);
  const sizes = all.filter(({ points }) => points.length).map(({ size }) => size);
  const mayShare = haveOneUnit(all.map(({ series }) => series));
  const scale = setting("scale") ?? (Math.max(...sizes) > WIDEST_RATIO * Math.min(...sizes) ? "percent" : "values");
  const isRelative = all.length > 1 && (!mayShare || scale === "percent");
  const scaled = (line) => ({ ...line, y: (value) => (isRelative ? (100 * (value - line.reference)) / line.size : value) });
  return { lines: all.map(scaled), isRelative, mayShare };
}

export const withUnit = (value, { unit }) => [number(value), unit].filter(Boolean).join(" ");
const nameOf = (series) => `${series.metric}, ${seriesPlace(series)}`;

/** Takes the focus to the search, as the button that was pressed goes away. */
function setOverlays(ids) {
  document.querySelector("#overlays input").focus({ preventScroll: true });
  return choose({ with: ids.join(","), scale: ids.length ? setting("scale") : null });
}

export function overlayControls({ series: own, overlays, matches }, { lines, isRelative, mayShare }) {
  const ids = overlays.map(({ id }) => id);
  const remove = (id, name) => {
    const onclick = once(() => setOverlays(ids.filter((other) => other !== id)));
    return h("button", { "aria-label": `Remove ${name}`, onclick }, "Remove");
  };
  const entry = ({ series, tone, dash, reference, size, unplaced, points }) => {
    const zero = isRelative && points.length > 0 && `0% is ${withUnit(reference, series)}${reference ? "" : `, and 100% is ${withUnit(size, series)}`}`;
    const lacking = unplaced > 0 && `${count(unplaced, "point")} not drawn, at revisions that the first series lacks`;
    const name = series === own ? h("strong", series.metric) : link(address(["trends", series.id]), series.metric);
    return h("li", { "data-key": series.id }, h(`span.stroke.${tone}-line.${dash}`),
      h("div", name, h("small", dotted(seriesPlace(series), series.unit, `${series.better} is better`, zero, lacking))),
      series !== own && remove(series.id, nameOf(series)));
  };
  const lost = ({ id }) => h("li", { "data-key": id }, h("div", `There is no series ${id}.`), remove(id, id));
  const scales = [["values", "Values"], ["percent", "Change in percent"]];
  const find = (text) => {
    wanted = text;
    refresh();
  };
  return h("div", { id: "overlays" },
    overlays.length > 0 && h("ul.series", lines.map(entry), overlays.filter((series) => !series.slots).map(lost)),
    h("div.controls",
      search("Overlay another metric", null, find),
      lines.length > 1 && (mayShare ? select("Scale", scales, isRelative ? "percent" : "values", narrow("scale")) : h("small", "Their units differ, so each is shown as its change in percent."))),
    matches && offers(matches, own, ids));
}

function offers({ series, total }, own, ids) {
  if (ids.length >= TONES.length - 1) return h("p", h("small", `A graph holds ${TONES.length} series. Remove one to add another.`));
  const others = series.filter(({ id }) => id !== own.id && !ids.includes(id));
  const offer = (series) => {
    const onclick = once(() => setOverlays([...chosenIds(), series.id]));
    return h("button", { "data-key": series.id, onclick }, h("strong", series.metric), h("small", dotted(seriesPlace(series), series.unit)));
  };
  const left = total - series.length + Math.max(0, others.length - MATCHES);
  const note = others.length ? left > 0 && `${left.toLocaleString()} more match. Type more to narrow them.` : "No other metric matches.";
  return h("div.offers", others.slice(0, MATCHES).map(offer), note && h("small", note));
}

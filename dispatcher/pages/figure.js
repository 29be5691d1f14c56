// What the graph of a series shows, as the traces and the layout that the chart library takes.

import { kind } from "./changes.js";
import { count, short, signed } from "./format.js";
import { withUnit } from "./overlays.js";
import { axis, colour, lines as labelLines, plain, revisionAxis, tickPlaces } from "./plot.js";
import { extent } from "./sparkline.js";

export const MARGIN = { l: 54, r: 10, t: 40, b: 28 };
/** The least room for each revision, in pixels, at which points and single runs get dots. */
const DOT_PITCH = 3.5;
const RUN_PITCH = 7;
const MOST_MACHINE_LINES = 12;

const TONES = { regression: "red", improvement: "green" };
const toneOf = (change) => (change.state === "dismissed" ? "faint" : TONES[kind(change)]);
const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** One trace of many separate `paths`, each a list of x and y. That draws much faster than a shape for each. */
function strokes(name, paths, style) {
  const corners = paths.flatMap((path) => [...path, [null, null]]);
  return { name, x: corners.map(([x]) => x), y: corners.map(([, y]) => y), mode: "lines", hoverinfo: "skip", ...style };
}

/** `marks` are lists of x, y and the lines of a label. */
function dots(name, marks, marker) {
  const text = marks.map(([, , ...label]) => labelLines(...label));
  return { name, x: marks.map(([x]) => x), y: marks.map(([, y]) => y), text, mode: "markers", marker, hoverinfo: text[0] ? "text" : "skip", cliponaxis: false };
}

export function figure({ lines, isRelative }, [first, last], width) {
  const [{ series, y }] = lines;
  const slots = series.slots.slice(first, last + 1).map((slot, index) => [first + index, slot]);
  const excluded = slots.flatMap(([place, slot]) => slot.excluded.filter(({ value }) => value !== null).map((build) => [place, build]));
  const counted = lines.flatMap((line) => line.points.flatMap(([, point]) => point.values.map(line.y)));
  // An excluded value is often wild, and would flatten all others.
  const values = counted.length ? [...counted, ...series.baselines.map(({ value }) => y(value))] : excluded.map(([, { value }]) => y(value));
  const [low, high] = isRelative ? extent([...values, -3, 3], 0) : extent(values.length ? values : [0], 0.05);
  const room = width - MARGIN.l - MARGIN.r;
  const frame = { series, y, first, last, low, high, room, pitch: room / slots.length };
  const inset = 0.03 * (high - low);
  const within = (value) => Math.min(high - inset, Math.max(low + inset, y(value)));
  const cross = ([place, build]) => [place, within(build.value), `Excluded: ${withUnit(build.value, series)}`];
  const traces = [
    ...steps(frame),
    ...machineChanges(frame, slots),
    strokes("releases", series.baselines.map(({ value }) => [[first - 0.5, y(value)], [last + 0.5, y(value)]]), { line: { color: colour("violet"), width: 1, dash: "5px,4px" } }),
    ...lines.flatMap((line) => spread(line, frame)),
    ...lines.map((line) => medians(line, frame, lines.length > 1)).reverse(),
    dots("excluded", excluded.map(cross), { symbol: "x-thin", size: 8, line: { color: colour("faint"), width: 2 } }),
  ];
  const ticks = tickPlaces(first, last, room).map((place) => [place, short(series.slots[place].revision)]);
  const layout = {
    margin: MARGIN,
    hovermode: "closest",
    hoverdistance: 30,
    xaxis: revisionAxis(ticks, { range: [first - 0.5, last + 0.5], fixedrange: false }),
    yaxis: axis({ range: [low, high], exponentformat: "SI", ...(isRelative && { ticksuffix: "%", zeroline: true, zerolinecolor: colour("faint", 0.5) }) }),
    annotations: [...stepLabels(frame), ...releaseLabels(frame)],
  };
  const heightOf = ({ point, excluded }) => within(point?.value ?? excluded[0].value);
  return { traces: traces.filter((trace) => trace.x.length), layout, heightOf };
}

export function heldShapes(place, height) {
  const line = { color: colour("ink"), width: 1.5 };
  return [
    { type: "line", x0: place, x1: place, yref: "paper", y0: 0, y1: 1, line: { color: colour("ink", 0.35), width: 1 } },
    { type: "circle", xsizemode: "pixel", ysizemode: "pixel", xanchor: place, yanchor: height, x0: -7, x1: 7, y0: -7, y1: 7, line },
  ];
}

function medians({ series, points, y, tone, dash }, { pitch }, isOneOfMany) {
  const label = ({ value, values, revision }) => {
    const runs = values.length > 1 && `median of ${count(values.length, "run")}`;
    return [isOneOfMany && clip(series.metric, 40), `${withUnit(value, series)} at ${clip(short(revision), 24)}`, runs];
  };
  const trace = dots(`series ${series.id}`, points.map(([place, point]) => [place, y(point.value), ...label(point)]), { color: colour(tone), size: Math.min(6, 2 + pitch / 3) });
  const hasDots = pitch >= DOT_PITCH || points.length < 20;
  return { ...trace, mode: hasDots ? "lines+markers" : "lines", line: { color: colour(tone), width: pitch < 1 ? 1 : 1.5, dash } };
}

/** A band from the least run of each point to the greatest, and the runs themselves where they have room. */
function spread({ points, y, tone }, { pitch }) {
  const repeated = points.filter(([, { values }]) => values.length > 1);
  if (!repeated.length) return [];
  const edge = (pick) => points.map(([place, { values }]) => [place, y(values.reduce((a, b) => pick(a, b)))]);
  const band = strokes("spread", [[...edge(Math.max), ...edge(Math.min).reverse()]], { fill: "toself", fillcolor: colour(tone, 0.16), line: { width: 0 } });
  const runs = pitch < RUN_PITCH ? [] : repeated.flatMap(([place, { values }]) => values.map((value) => [place, y(value)]));
  return [band, dots("runs", runs, { color: colour(tone, 0.45), size: 3.5 })];
}

/** The changes in their order, each with the x at which its level begins. */
function edges({ changes, placeOf }) {
  return changes.map((change) => [placeOf(change.revision) - 0.5, change]).filter(([at]) => at > 0);
}

function steps({ series, y, first, last, low, high }) {
  const all = edges(series);
  const level = (from, to, value) => [[from, y(value)], [to, y(value)]];
  const levels = all.flatMap(([at, change], index) => [index === 0 ? level(-0.5, at, change.before) : [], level(at, all[index + 1]?.[0] ?? series.slots.length, change.after)]);
  const range = ([at, change]) => {
    const [from, to] = [change.last_before, change.first_after].map((revision) => series.placeOf(revision) ?? at);
    return [[from, low], [to, low], [to, high], [from, high]];
  };
  const marks = ([tone, some]) => [
    strokes("ranges", some.map(range), { fill: "toself", fillcolor: colour(tone, 0.12), line: { width: 0 } }),
    strokes("steps", some.map(([at]) => [[at, low], [at, high]]), { line: { color: colour(tone), width: 1.5 } }),
  ];
  const byTone = Map.groupBy(all.filter(([at]) => at > first - 1 && at < last + 1), ([, change]) => toneOf(change));
  return [strokes("levels", levels, { line: { color: colour("ink", 0.35), width: 2 } }), ...[...byTone].flatMap(marks)];
}

const label = (text, tone, place) => ({ text: plain(text), showarrow: false, font: { size: 12, weight: 600, color: colour(tone) }, ...place });

/** Each goes on the first of two lines that has room. */
function stepLabels({ series, first, last, pitch, room }) {
  const taken = [-Infinity, -Infinity];
  return edges(series).flatMap(([at, change]) => {
    const ticket = change.ticket?.replace(/\/$/, "").split("/").at(-1);
    const text = [signed(change.percent) ?? "from zero", ticket && clip(ticket, 16)].filter(Boolean).join(" ");
    const half = 4 * text.length;
    const middle = Math.max(half - MARGIN.l, Math.min((at - first + 0.5) * pitch, room - half));
    const line = taken.findIndex((end) => end < middle - half);
    if (at < first - 0.5 || at > last || line < 0) return [];
    taken[line] = middle + half;
    return label(text, toneOf(change), { xref: "paper", x: middle / room, xanchor: "center", yref: "paper", y: 1, yanchor: "bottom", yshift: 15 * line });
  });
}

/** Side by side, as releases often have much the same value. */
function releaseLabels({ series, y, room }) {
  let shift = 0;
  return series.baselines.map(({ tag, value }) => {
    const text = clip(tag, Math.max(8, Math.floor(room / 27)));
    const place = { xref: "paper", x: 1, xanchor: "right", xshift: -shift, y: y(value), yanchor: "bottom", bgcolor: colour("panel", 0.75) };
    shift += 8 * text.length + 10;
    return label(text, "violet", place);
  });
}

/** In a pool of mixed machines most points differ from the one before, and lines would hide the graph. */
function machineChanges({ low, high }, slots) {
  const moved = slots.filter(([, slot]) => slot.oldMachines).map(([place]) => place - 0.5);
  const upright = moved.length > MOST_MACHINE_LINES ? [] : moved.map((at) => [[at, low], [at, high]]);
  return [
    strokes("machine lines", upright, { line: { color: colour("amber"), width: 1, dash: "2px,3px" } }),
    dots("machines", moved.map((at) => [at, low + 0.015 * (high - low), "The machine changed"]), { symbol: "triangle-up", size: 10, color: colour("amber") }),
  ];
}

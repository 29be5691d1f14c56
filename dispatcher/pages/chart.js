// Graphs of a series.

import { kind } from "./changes.js";
import { h, svg } from "./dom.js";
import { short, signed } from "./format.js";

const HEIGHT = 340;
const MARGIN = { left: 52, right: 10, top: 40, bottom: 26 };
/** The room that a label needs. */
const LABEL = 100;
const MOST_DOTS = 300;
const KEYS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };

const clamp = (value, least, most) => Math.min(most, Math.max(least, value));

/** A range with room around `values`, and wide enough that mere noise looks small. */
function extent(values, leastPart) {
  const [least, most] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  const half = Math.max(0.58 * (most - least), leastPart * Math.abs(most)) || 1;
  return [(least + most) / 2 - half, (least + most) / 2 + half];
}

function roundValues(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= (high - low) / 6);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

export function sparkline(values) {
  if (!values.length) return null;
  const [low, high] = extent(values, 0.1);
  const drawn = values.length > 1 ? values : [...values, ...values];
  const points = drawn.map((value, index) => [(100 * index) / (drawn.length - 1), (100 * (high - value)) / (high - low)]);
  return svg("svg.spark", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, svg("polyline.line", { points: points.join(" ") }));
}

export function chart({ changes, baselines = [], metric }, points, chosen, pick) {
  const width = Math.max(280, document.getElementById("main").clientWidth - 66);
  const [right, bottom] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const [low, high] = extent([...points, ...baselines].map((point) => point.value), 0.05);
  const pitch = (right - MARGIN.left) / points.length;
  const frame = {
    points, pitch, right, bottom,
    x: (index) => MARGIN.left + pitch * (index + 0.5),
    y: (value) => bottom - ((value - low) / (high - low)) * (bottom - MARGIN.top),
  };
  const { x, y } = frame;
  const at = points.indexOf(chosen);
  const move = (index) => pick(points[clamp(index, 0, points.length - 1)]);
  const onkeydown = (event) => {
    if (!(event.key in KEYS)) return;
    event.preventDefault();
    move(at + KEYS[event.key]);
  };
  const point = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    move(Math.floor((((event.clientX - box.left) * width) / box.width - MARGIN.left) / pitch));
  };
  const dot = (point, index) => svg("circle.dot", { cx: x(index), cy: y(point.value), r: clamp(pitch / 3, 1.2, 3) });
  const picture = svg("svg", { viewBox: `0 0 ${width} ${HEIGHT}`, onpointermove: point, onpointerdown: point },
    axes(frame, roundValues(low, high)),
    steps(frame, changes),
    svg("polyline.line", { points: points.map((point, index) => [x(index), y(point.value)]).join(" ") }),
    points.length <= MOST_DOTS && points.map(dot),
    releases(frame, baselines),
    svg("circle.chosen", { cx: x(at), cy: y(chosen.value), r: 6 }));
  const label = `Graph of ${metric}. The arrow keys move from point to point.`;
  return h("div.chart", { tabindex: 0, role: "application", "aria-label": label, onkeydown }, picture);
}

function axes({ points, pitch, right, bottom, x, y }, values) {
  const compact = (value) => value.toLocaleString(undefined, { notation: "compact", maximumSignificantDigits: 4 });
  const rule = (value) => [
    svg("line.rule", { x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, compact(value)),
  ];
  const name = (point, index) =>
    index % Math.ceil(LABEL / pitch) === 0 && (index === 0 || x(index) < right - LABEL / 3) &&
    svg("text", { x: x(index), y: bottom + 18, "text-anchor": "middle" }, short(point.revision).slice(0, 12));
  return [values.map(rule), points.map(name)];
}

function steps({ points, pitch, right, bottom, x, y }, changes) {
  const place = (revision) => points.findIndex((point) => point.revision === revision);
  const visible = changes.filter((change) => place(change.revision) > 0);
  const edge = (change) => x(place(change.revision)) - pitch / 2;
  const level = (value, x1, x2) => y(value) >= MARGIN.top && y(value) <= bottom && svg("line.level", { x1, x2, y1: y(value), y2: y(value) });
  // Labels go on the first of two lines that has room.
  const taken = [-Infinity, -Infinity];
  return visible.map((change, index) => {
    const [at, from] = [edge(change), x(Math.max(0, place(change.last_before)))];
    const ticket = change.ticket?.replace(/\/$/, "").split("/").at(-1).slice(0, 16);
    const text = [signed(change.percent), ticket].filter(Boolean).join(" ");
    const half = 4 * text.length;
    const middle = Math.min(at, right - half);
    const line = taken.findIndex((end) => end < middle - half);
    if (line >= 0) taken[line] = middle + half;
    return [
      index === 0 && level(change.before, MARGIN.left, at),
      level(change.after, at, visible[index + 1] ? edge(visible[index + 1]) : right),
      svg(`g.step.${change.state === "dismissed" ? "dismissed" : kind(change)}`,
        svg("rect", { x: from, width: x(place(change.first_after)) - from, y: MARGIN.top, height: bottom - MARGIN.top }),
        svg("line", { x1: at, x2: at, y1: MARGIN.top - 4, y2: bottom }),
        line >= 0 && svg("text", { x: middle, y: MARGIN.top - 9 - 15 * line, "text-anchor": "middle" }, text)),
    ];
  });
}

function releases({ right, y }, baselines) {
  return baselines.map(({ tag, value }, index) =>
    svg("g.release",
      svg("line", { x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: right - 70 * index, y: y(value) - 6, "text-anchor": "end" }, tag)));
}

// The small graph on a card.

import { svg } from "./dom.js";

/** A range with room around `values`, and wide enough that mere noise looks small. */
export function extent(values, leastPart) {
  const [least, most] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  const half = Math.max(0.58 * (most - least), leastPart * Math.abs(most)) || 1;
  return [(least + most) / 2 - half, (least + most) / 2 + half];
}

export function sparkline(values) {
  if (!values.length) return null;
  const [low, high] = extent(values, 0.1);
  const drawn = values.length > 1 ? values : [...values, ...values];
  const points = drawn.map((value, index) => [(100 * index) / (drawn.length - 1), (100 * (high - value)) / (high - low)]);
  return svg("svg.spark", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, svg("polyline", { points: points.join(" ") }));
}

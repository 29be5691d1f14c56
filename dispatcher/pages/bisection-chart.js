// The graph of a bisection: each run above, and each revision's chance of being a culprit below.

import { number, short } from "./format.js";
import { appearance, axis, colour, lines, plot, revisionAxis, tickPlaces } from "./plot.js";
import { extent } from "./sparkline.js";

const MARGIN = { l: 54, r: 10, t: 10, b: 28 };
let drawnFrom;

export async function drawProgress({ steps, candidates, revisions, unit, progress }) {
  const source = `${progress} ${appearance("steps-plot")}`;
  if (source === drawnFrom) return;
  drawnFrom = source;
  const runs = steps.filter(({ value }) => value !== null);
  const values = {
    name: "runs", mode: "markers", hoverinfo: "text", marker: { color: colour("blue", 0.65), size: 8 },
    x: runs.map(({ position }) => position),
    y: runs.map(({ value }) => value),
    text: runs.map(({ value, revision }) => lines(`${number(value)} ${unit ?? ""}`, short(revision))),
  };
  const chances = {
    name: "chances", mode: "lines", hoverinfo: "text", yaxis: "y2", fill: "tozeroy", fillcolor: colour("red", 0.3), line: { shape: "hvh", color: colour("red"), width: 1.5 },
    x: candidates.map((_, position) => position),
    y: candidates.map(({ probability }) => probability),
    text: candidates.map(({ revision, probability, subject }) => lines(`${(100 * probability).toFixed(1)}% at ${short(revision)}`, subject?.slice(0, 50))),
  };
  const room = document.getElementById("steps-plot").clientWidth - MARGIN.l - MARGIN.r;
  const named = tickPlaces(0, revisions - 1, room).filter((place) => candidates[place]);
  const edge = Math.max(0.5, revisions / 100);
  const layout = {
    margin: MARGIN, dragmode: false, hovermode: "closest",
    xaxis: revisionAxis(named.map((place) => [place, short(candidates[place].revision)]), { range: [-edge, revisions - 1 + edge], anchor: "y2" }),
    yaxis: axis({ domain: [0.36, 1], range: extent(values.y, 0.05), exponentformat: "SI" }),
    yaxis2: axis({ domain: [0, 0.28], range: [0, 1.05], tickvals: [0, 0.5, 1], tickformat: ".0%" }),
  };
  if (!(await plot("steps-plot", [values, chances], layout))) drawnFrom = undefined;
}

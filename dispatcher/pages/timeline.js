// A row for each worker: set-up, tests and idle time.

import { address } from "./api.js";
import { noWorkers } from "./commands.js";
import { empty, h, svg } from "./dom.js";
import { dotted, duration } from "./format.js";

const KINDS = { setup: "set-up", tests: "tests", failed: "failed tests", idle: "idle" };
const TICKS = [0, 1, 2, 3, 4];
/** With more workers than this, rows are thin and tell their names when pointed at. */
const MOST_NAMED = 32;
/** Spans are joined when they would be thinner than this part of the width. */
const GRAIN = 1 / 1000;

export function timeline({ from_s, to_s, workers }, live) {
  if (!workers.length) {
    return empty("No workers. ", noWorkers());
  }
  const arrival = (worker) => Math.min(worker.joined_s ?? to_s, worker.spans[0]?.start_s ?? to_s);
  const from = Math.max(from_s, Math.min(to_s - 10, ...workers.map(arrival)));
  const part = (time) => Math.max(0, (time - from) / (to_s - from));
  const box = (kind, start, end, label) => {
    const width = `${(100 * Math.max(GRAIN, part(end) - part(start))).toFixed(2)}%`;
    return svg(`rect.${kind}`, { x: `${(100 * part(start)).toFixed(2)}%`, width, height: "100%" }, svg("title", label));
  };
  const states = new Map(live.map((worker) => [worker.id, worker.state]));
  const row = (worker) => {
    const state = states.get(worker.id) ?? "gone";
    const until = worker.joined_s ? to_s : Math.max(...worker.spans.map((span) => span.end_s));
    const draw = (span) => {
      const what = `${KINDS[span.kind]} for ${duration(span.end_s - span.start_s)}`;
      const shape = box(span.kind, span.start_s, span.end_s, dotted(worker.id, span.lane, span.build, what));
      return svg("a", { href: address(["builds", span.build]), tabindex: -1 }, shape);
    };
    const spans = joined(worker.spans, GRAIN * (to_s - from)).map(draw);
    const idle = box("idle", arrival(worker), until, `${worker.id} · idle`);
    const name = h(`span.name.${state}`, { title: `${worker.id} is ${state}` }, worker.id);
    return h("div.row", { "data-key": worker.id }, name, svg("svg", { role: "group", "aria-label": `${worker.id} is ${state}` }, idle, spans));
  };
  const clock = (tick) => {
    const time = new Date(1000 * (from + ((to_s - from) * tick) / TICKS.at(-1)));
    return h("span", time.toLocaleTimeString(undefined, { hour12: false, timeStyle: to_s - from < 600 ? "medium" : "short" }));
  };
  return [
    h(workers.length > MOST_NAMED ? "div.timeline.dense" : "div.timeline",
      h("div.rows", { tabindex: 0, role: "group", "aria-label": "Timeline of workers" }, workers.toSorted((a, b) => states.has(b.id) - states.has(a.id) || arrival(a) - arrival(b)).map(row)),
      h("div.row", h("span.name"), h("div.axis", TICKS.map(clock)))),
    h("p.legend", Object.entries(KINDS).map(([kind, name]) => h(`span.${kind}`, name))),
  ];
}

function joined(spans, grain) {
  const kept = [];
  for (const span of spans) {
    const last = kept.at(-1);
    const follows = last?.kind === span.kind && last.build === span.build && span.start_s - last.end_s < grain;
    if (follows) last.end_s = Math.max(last.end_s, span.end_s);
    else kept.push({ ...span });
  }
  return kept;
}

// A build's metrics, against their baseline.

import { address, narrow, redraw, setting } from "./api.js";
import { commands, remoteCommands, tokenHint } from "./commands.js";
import { badge, empty, h, link, search, section, some, svg, table } from "./dom.js";
import { count, dotted, matcher, number, signed, taskName, testName } from "./format.js";

const shown = { metrics: 25, missing: 10 };
/** The least change, in percent, that fills half of an interval's picture. */
const LEAST_REACH = 10;

/** All rows have one scale. The upright line is no change. */
function intervalPicture({ interval: [low, high], percent, verdict }, reach) {
  const x = (change) => `${50 + (48 * Math.max(-reach, Math.min(reach, change))) / reach}%`;
  return svg(`svg.interval.${verdict}`, { "aria-hidden": "true" },
    svg("line.zero", { x1: "50%", x2: "50%", y2: "100%" }),
    svg("line.span", { x1: x(low), x2: x(high), y1: "50%", y2: "50%" }),
    Number.isFinite(percent) && svg("circle", { cx: x(percent), cy: "50%", r: 3.5 }));
}

export function metrics({ tests, comparison, kind, revision }) {
  const plain = (test) => test.metrics.map((metric) => ({ ...test, ...metric, test: testName(test), metric: metric.name }));
  const unjudged = comparison ? tests.filter((test) => test.status !== "passed") : tests;
  const all = [...(comparison?.metrics ?? []), ...unjudged.flatMap(plain)];
  const fits = matcher(setting("metric"));
  const found = all.filter((row) => fits(row.metric, row.unit, row.test, taskName(row), count(row.threads, "thread"), row.verdict));
  const [rows, more] = some(found, shown, "metrics", redraw);
  const reach = Math.min(100, Math.max(LEAST_REACH, ...rows.flatMap((row) => row.interval ?? []).map(Math.abs)));
  const row = (row) => [
    [row.series ? link(address(["trends", row.series], { point: kind === "patch" ? null : revision }), row.metric) : row.metric, h("small", dotted(row.unit, `${row.better} is better`))],
    [row.test, h("small", taskName(row))],
    row.threads, number(row.value), number(row.baseline), signed(row.percent),
    row.interval && [intervalPicture(row, reach), h("small", row.interval.map(signed).join(" to "))],
    comparison?.max_pairs && row.pairs,
    row.verdict && [badge(row.verdict), row.reason && h("small", row.reason)],
  ];
  const headings = ["Metric", "Test", "Threads>", "Value>", "Baseline>", "Change>", "Interval", "Pairs>", "Verdict"];
  const keys = rows.map((row) => JSON.stringify([row.metric, row.test, taskName(row), row.threads]));
  const controls = h("div.controls",
    comparison && h("small", `against ${comparison.against}`),
    (all.length > 10 || setting("metric")) && search("Find metrics", setting("metric"), narrow("metric")));
  const notes = comparison?.notes.map((note) => h("p.notice", note));
  const blanks = comparison?.settle?.match(/BASE_REVISION|(PATCH|BASE)_BINARY|BUILD\.yml/g)?.join(" and ");
  const isLocal = comparison?.settle?.startsWith("perflane run");
  const settle = comparison?.settle && [h("p", `To settle what is inconclusive, run this where the build was submitted from${blanks ? `, with your own values for ${blanks}` : ""}:`), isLocal ? commands(comparison.settle) : [remoteCommands(comparison.settle), tokenHint("one with the role submit")]];
  const content = found.length ? table(headings, rows.map(row), keys) : empty("No metric matches.");
  return all.length > 0 && section("metrics", "Metrics", controls, notes, content, more, settle);
}

export function missing({ comparison }) {
  const [metrics, more] = some(comparison?.missing ?? [], shown, "missing", redraw);
  const rows = metrics.map((one) => [one.metric, [one.test, h("small", taskName(one))], one.threads, one.reason]);
  return rows.length > 0 && section("missing", "Missing metrics", null, table(["Metric", "Test", "Threads>", "Why"], rows), more);
}

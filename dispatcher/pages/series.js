// One metric over time.

import { address, choose, get, redraw, setting } from "./api.js";
import { causes, kind, range, size, state, triage } from "./changes.js";
import { chart } from "./chart.js";
import { empty, h, link, section, select } from "./dom.js";
import { count, dotted, machines, moment, number, seriesPlace, short } from "./format.js";

const SPANS = [["50", "Last 50"], ["250", "Last 250"], ["Infinity", "All revisions"]];
/** The revision that is pointed at. */
let chosen;

/** The API leaves `points` out when every build is excluded. */
export const load = async (id) => ({ points: [], ...(await get(["trends", "series", id])) });
export const title = (series) => series.metric;

export function view(series) {
  const span = setting("last") ?? "250";
  const points = series.points.slice(-Number(span));
  const point = points.find((point) => point.revision === chosen) ?? points.at(-1);
  const pick = (point) => {
    if (chosen === point.revision) return;
    chosen = point.revision;
    redraw();
  };
  const spans = series.points.length > 50 && select("Revisions", SPANS, span, (last) => choose({ last }));
  const changes = series.changes.toReversed().map((change) => describe(change, series));
  return [
    h("h1", series.metric),
    h("p.subtitle", link(address(["trends"], { project: series.project }), series.project), " · ", seriesPlace(series)),
    section("graph", `${series.better === "higher" ? "Higher" : "Lower"} is better`, spans,
      point ? chart(series, points, point, pick) : empty("No build counts in this series."),
      point && h("p.readout", { "aria-live": "polite" }, readout(point, series.unit)),
      series.notes?.map((note) => h("p", h("small", note)))),
    section("changes", "Changes", null, changes.length ? changes : empty("No step stands out from the noise.")),
  ];
}

const buildLinks = (point) => point?.builds.map((id) => [" · build ", link(address(["builds", id]), id)]);

function readout(point, unit) {
  const runs = point.values.length > 1 && `median of ${count(point.values.length, "run")}`;
  const facts = dotted(...point.tags, moment(point.time), runs, machines(point.machines));
  return [h("strong", number(point.value)), unit && ` ${unit}`, " at ", h("span.id", short(point.revision)), ` · ${facts}`, buildLinks(point)];
}

function describe(change, { points }) {
  const heading = h("h3", size(change), ` ${kind(change)} at `, h("span.id", short(change.revision)), " ", state(change));
  const facts = `From ${number(change.before)} to ${number(change.after)} · within ${range(change)}`;
  const builds = buildLinks(points.find((point) => point.revision === change.revision));
  return h("article", { id: change.id }, h("div.heading", h("div", heading, h("small", facts, builds), causes(change)), triage([change])));
}

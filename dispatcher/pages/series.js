// One metric over time.

import { actions } from "./actions.js";
import { address, redraw } from "./api.js";
import { causes, kind, range, size, state } from "./changes.js";
import { chart, chartKey, drawChart, zoomButtons } from "./chart.js";
import { empty, h, link, section, some, table } from "./dom.js";
import { dotted, moment, number, seriesPlace, short } from "./format.js";
import { loadSeries } from "./history.js";
import { linesOf, loadMatches, loadOverlays, overlayControls, withUnit } from "./overlays.js";
import { buildLink, include, readout } from "./point.js";
import { triage } from "./triage.js";
import { hold, inView } from "./zoom.js";

const shown = { changes: 20, excluded: 10 };
/** The lines of the last view, for the graph that is drawn after it. */
let scaled;

export async function load(id, previous) {
  const [series, overlays] = await Promise.all([loadSeries(id, previous?.series), loadOverlays(id, previous?.overlays)]);
  return { series, overlays, matches: await loadMatches(series) };
}

export const title = ({ series }) => series.metric;

export function view(data) {
  const { series } = data;
  const [changes, more] = some(series.changes.toReversed(), shown, "changes", redraw);
  return [
    h("h1", series.metric),
    h("p.subtitle", link(address(["trends"], { project: series.project }), series.project), " · ", seriesPlace(series)),
    graph(data),
    section("changes", "Changes", null, changes.length ? changes.map((change) => describe(change, series)) : empty("No step stands out from the noise."), more),
    series.excluded.length > 0 && excludedBuilds(series),
  ];
}

export const drawn = () => scaled && drawChart(scaled);

function graph(data) {
  const { series, overlays } = data;
  scaled = series.slots.length > 0 && linesOf(series, overlays, inView(series));
  const measure = scaled.isRelative ? "Change from the first points in view" : dotted(`${series.better === "higher" ? "Higher" : "Lower"} is better`, series.unit);
  return section("graph", measure, scaled && zoomButtons(series),
    !series.points.length && empty("No build counts in this series."),
    scaled && [chart(series), chartKey(series), readout(series, overlays.filter(({ slots }) => slots)), overlayControls(data, scaled)],
    // Excluded builds have a section of their own.
    series.notes.filter((note) => !series.excluded.length || !note.includes("are excluded")).map((note) => h("p.note", h("small", note))));
}

function holdButton(series, revision) {
  const onclick = () => {
    hold(series, series.placeOf(revision));
    document.querySelector(".chart").focus();
  };
  const text = short(revision);
  return series.placeOf(revision) === undefined ? h("span.id", text) : h("button.revision.id", { title: "Hold this point in the graph", onclick }, text);
}

function describe(change, series) {
  const heading = h("h3", size(change), ` ${kind(change)} at `, holdButton(series, change.revision), " ", state(change));
  const facts = `From ${number(change.before)} to ${withUnit(change.after, series)} · within ${range(change)}`;
  const builds = series.slots[series.placeOf(change.revision)]?.point?.builds.map((id) => [" · build ", buildLink(id)]);
  return h("article", { id: change.id }, h("div.heading", h("div", heading, h("small", facts, builds)), triage([change])), causes(change));
}

function excludedBuilds(series) {
  const [first, more] = some(series.excluded.toReversed(), shown, "excluded", redraw);
  const row = (build) => [buildLink(build.build), holdButton(series, build.revision), moment(build.time), withUnit(build.value, series), actions(include(build))];
  return section("excluded", "Excluded builds", null, table(["Build", "Revision", "Submitted", "Value>", "Action>"], first.map(row)), more);
}

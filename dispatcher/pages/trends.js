// A project's regressions, and a small graph of each of its metrics.

import { address, choose, get, redraw, remember, setting } from "./api.js";
import { causes, isOpen, range, size, standing, ticketOf } from "./changes.js";
import { badge, empty, h, link, search, section, select, some, table } from "./dom.js";
import { count, number, seriesPlace, short } from "./format.js";
import { sparkline } from "./sparkline.js";
import { triage } from "./triage.js";

const PAGE = 48;
const STANDINGS = [["", "All"], ["acknowledged", "Acknowledged"], ["dismissed", "Dismissed"], ["undone", "Undone"], ["improvement", "Improvements"]];
const shown = { open: 10, others: 5 };

export async function load() {
  const { projects } = await get(["trends"]);
  const project = setting("project") || projects[0];
  if (project === undefined) return { projects };
  // Another project may be the first one later.
  if (!setting("project")) remember({ project });
  const wanted = { project, search: setting("find"), skip: setting("skip"), limit: PAGE };
  const [list, { changes }] = await Promise.all([get(["trends", "series"], wanted), get(["trends", "changes"], { project })]);
  if (list.series.length || !wanted.skip) return { projects, project, changes, ...list };
  remember({ skip: null });
  return load();
}

export const title = ({ project }) => (project ? `Trends of ${project}` : "Trends");

export function view(data) {
  if (!data.project) {
    const hint = ["A test reports one by printing ", h("code", ">>> name : value threads"), "; ", h("code", "perflane trends import")];
    return [h("h1", "Trends"), empty("No mainline build has reported a metric yet. ", hint, " brings in older results.")];
  }
  const projects = data.projects.map((name) => [name, name]);
  const chooser = select("Project", projects, data.project, (project) => choose({ project, skip: null }));
  const none = empty("None. A regression shows here once three builds in a row agree on it.");
  const rest = data.changes.filter((change) => !isOpen(change));
  return [
    h("div.heading", h("h1", title(data)), projects.length > 1 && chooser),
    section("regressions", "Open regressions", rest.length > 0 && h("a", { href: "#others" }, count(rest.length, "other change")), groups(data.changes.filter(isOpen), "open") ?? none),
    metrics(data),
    others(rest),
  ];
}

function others(changes) {
  const wanted = setting("state") ?? "";
  const filter = select("State", STANDINGS, wanted, (state) => choose({ state }));
  const matching = changes.filter((change) => !wanted || standing(change) === wanted);
  return changes.length > 0 && section("others", "Other changes", filter, groups(matching, "others") ?? empty("No change is in that state."));
}

/** One commit often moves many metrics, and is triaged once. */
function groups(changes, name) {
  const all = [...Map.groupBy(changes, (change) => JSON.stringify([change.branch, change.revision, change.regression, standing(change)]))];
  const [first, more] = some(all, shown, name, redraw);
  return all.length ? [first.map(group), more] : null;
}

function group([key, changes]) {
  const [change] = changes;
  const heading = h("h3",
    h("span.id", change.skipped > 0 ? range(change) : short(change.revision)),
    ` made ${count(changes.length, "metric")} ${change.regression ? "worse" : "better"}`,
    change.branch ? [" on ", h("span.id", change.branch)] : " in builds without a branch",
    !["open", "improvement"].includes(standing(change)) && [" ", badge(standing(change))]);
  shown[key] ??= 5;
  const [first, more] = some(changes, shown, key, redraw);
  const row = (change) => [
    [link(address(["trends", change.series], { point: change.revision }), change.metric), h("small", seriesPlace(change))],
    size(change), number(change.before), number(change.after), [h("span.id", range(change)), causes(change)], ticketOf(change),
  ];
  const rows = table(["Metric", "Change>", "Before>", "After>", "Revisions", "Ticket"], first.map(row), first.map(({ id }) => id));
  return h("article", { "data-key": changes.map(({ id }) => id).sort()[0] }, h("div.heading", heading, triage(changes)), rows, more);
}

function metrics({ series, total }) {
  const skip = Number(setting("skip"));
  const card = (series) => {
    const latest = h("div.heading", h("strong", series.metric), h("span", number(series.recent.at(-1)), series.unit && ` ${series.unit}`));
    const content = [latest, h("small", seriesPlace(series)), sparkline(series.recent), series.changes.some(isOpen) && badge("regression")];
    return h("a.card", { "data-key": series.id, href: address(["trends", series.id]) }, content);
  };
  const turn = (text, to) => {
    const isUseless = to <= -PAGE || to >= total;
    return h("button", { "aria-disabled": String(isUseless), onclick: () => isUseless || choose({ skip: to > 0 ? to : null }) }, text);
  };
  const pages = h("p.pages", turn("Previous", skip - PAGE), `${skip + 1} to ${skip + series.length} of ${total}`, turn("Next", skip + PAGE));
  const finder = search("Find metrics", setting("find"), (find) => choose({ find, skip: null }));
  const cards = series.length ? h("div.cards", series.map(card)) : empty("No metric matches.");
  return section("metrics", "Metrics", finder, cards, total > PAGE && pages);
}

// A project's regressions, and a small graph of each of its metrics.

import { address, choose, get, redraw, setting } from "./api.js";
import { causes, isOpen, range, size, state, triage } from "./changes.js";
import { sparkline } from "./chart.js";
import { badge, empty, h, link, search, section, select, some, table } from "./dom.js";
import { count, number, seriesPlace, short } from "./format.js";

const PAGE = 48;
const shown = { open: 10, others: 10 };

export async function load() {
  const { projects } = await get(["trends"]);
  const project = setting("project") ?? projects[0];
  if (project === undefined) return { projects };
  const wanted = { project, search: setting("find"), skip: setting("skip"), limit: PAGE };
  const [list, { changes }] = await Promise.all([get(["trends", "series"], wanted), get(["trends", "changes"], { project })]);
  return { projects, project, changes, ...list };
}

export const title = ({ project }) => (project ? `Trends of ${project}` : "Trends");

export function view(data) {
  if (!data.project) {
    const hint = ["A test reports one by printing ", h("code", ">>> name : value threads"), "; ", h("code", "perflane trends import")];
    return [h("h1", "Trends"), empty("No mainline build has reported a metric yet. ", hint, " brings in older results.")];
  }
  const projects = data.projects.map((name) => [name, name]);
  const chooser = select("Project", projects, data.project, (project) => choose({ project, skip: null }));
  const others = data.changes.filter((change) => !isOpen(change));
  return [
    h("div.heading", h("h1", title(data)), projects.length > 1 && chooser),
    regressions(data.changes.filter(isOpen)),
    metrics(data),
    others.length > 0 && section("others", "Other changes", null, changeTable(others, "others")),
  ];
}

function changeTable(changes, name) {
  shown[name] ??= 5;
  const [first, more] = some(changes, shown, name, redraw);
  const row = (change) => [
    [link(address(["trends", change.series]), change.metric), h("small", seriesPlace(change))],
    size(change), number(change.before), number(change.after), [h("span.id", range(change)), causes(change)], !isOpen(change) && state(change),
  ];
  return [table(["Metric", "Change>", "Before>", "After>", "Revisions", "State"], first.map(row)), more];
}

/** One commit often moves many metrics, and is triaged once. */
function regressions(open) {
  const groups = [...Map.groupBy(open, (change) => JSON.stringify([change.branch, change.revision]))];
  const [first, more] = some(groups, shown, "open", redraw);
  const group = ([key, changes]) => {
    const [change] = changes;
    const heading = h("h3", h("span.id", change.skipped > 0 ? range(change) : short(change.revision)), ` made ${count(changes.length, "metric")} worse`);
    return h("article", { id: `group-${changes[0].id}` }, h("div.heading", heading, triage(changes)), changeTable(changes, key));
  };
  const none = empty("None. A regression shows here once three builds in a row agree on it.");
  return section("regressions", "Open regressions", null, groups.length ? first.map(group) : none, more);
}

function metrics({ series, total }) {
  const skip = Number(setting("skip"));
  const card = (series) => {
    const latest = h("div.heading", h("strong", series.metric), h("span", number(series.recent.at(-1)), series.unit && ` ${series.unit}`));
    const content = [latest, h("small", seriesPlace(series)), sparkline(series.recent), series.changes.some(isOpen) && badge("regression")];
    return h("a.card", { href: address(["trends", series.id]) }, content);
  };
  const turn = (text, to) => h("button", { disabled: to < 0 || to >= total, onclick: () => choose({ skip: to }) }, text);
  const pages = h("p.pages", turn("Previous", skip - PAGE), `${skip + 1} to ${skip + series.length} of ${total}`, turn("Next", skip + PAGE));
  const finder = search("Find metrics", setting("find"), (find) => choose({ find, skip: null }));
  const cards = series.length ? h("div.cards", series.map(card)) : empty("No metric matches.");
  return section("metrics", "Metrics", finder, cards, total > PAGE && pages);
}

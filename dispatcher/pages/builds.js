// Builds, newest first, and finding some of them.

import { address, choose, get, setting } from "./api.js";
import { firstBuild } from "./commands.js";
import { badge, bar, empty, h, link, search, section, select, table } from "./dom.js";
import { dotted, duration, moment, short } from "./format.js";
import { steering } from "./steering.js";

const STATUSES = ["queued", "running", "passed", "failed", "error", "cancelled"];
/** A test that was cancelled is not done. */
const DONE = ["passed", "failed", "error", "skipped"];
const LEAST_FAILURE = 0.03;
const FILTERS = ["find", "status", "lane", "kind", "project"];

const filters = () => Object.fromEntries(FILTERS.map((name) => [name, setting(name)]));
const isFiltered = () => FILTERS.some(setting);

export async function load(id, previous) {
  const { find, ...exact } = filters();
  const list = await get(["builds"], { ...exact, search: find, cursor: setting("cursor") });
  const isNew = !list.builds.length && !isFiltered() && !setting("cursor");
  const lanes = previous?.lanes ?? (await get(["lanes"])).lanes.map((lane) => lane.name);
  return { ...list, lanes, fleet: isNew && (await get(["fleet"])) };
}

export const title = () => "Builds";

export function view({ builds, next, lanes, fleet }) {
  const filterBy = (name) => (value) => choose({ [name]: value, cursor: null });
  const menu = (label, name, values) => {
    const known = [...new Set([...values, setting(name)].filter(Boolean))];
    return select(label, [["", `Any ${name}`], ...known.map((value) => [value, value])], setting(name) ?? "", filterBy(name));
  };
  const controls = h("div.controls",
    search("Find builds", setting("find"), filterBy("find")),
    menu("Status", "status", STATUSES), menu("Lane", "lane", lanes), menu("Kind", "kind", ["mainline", "patch"]),
    setting("project") && menu("Project", "project", []));
  const none = fleet ? firstBuild(fleet.workers.length > 0) : empty(next ? "None of these builds matches; older ones may." : "No build matches.");
  const turn = (text, cursor) => link(address(["builds"], { ...filters(), cursor }), text);
  const pages = (next || setting("cursor")) && h("p.pages", setting("cursor") && turn("Newest builds"), next && turn("Older builds", next));
  return [h("h1", "Builds"), section("builds", "Newest first", controls, builds.length ? buildTable(builds) : none, pages)];
}

export function tally({ counts, failed_checks }) {
  const words = { passed: "passed", failed: "failed", error: "in error", skipped: "skipped", cancelled: "cancelled" };
  const parts = Object.entries(words).map(([status, word]) => [counts[status], word]);
  parts.push([failed_checks, failed_checks === 1 ? "failed check" : "failed checks"]);
  return parts.filter(([n]) => n).map(([n, word]) => `${n.toLocaleString()} ${word}`).join(", ");
}

export const done = ({ counts }) => DONE.reduce((sum, status) => sum + counts[status], 0);

export function progress(build) {
  // One failure among thousands must still show.
  const least = (status) => (build.counts[status] && (status === "failed" || status === "error") ? LEAST_FAILURE : 0);
  const rest = 1 - least("failed") - least("error");
  const parts = DONE.map((status) => [status, least(status) + (rest * build.counts[status]) / (build.test_count || 1)]);
  return bar(tally(build) || "No results yet", parts);
}

export function whyItWaits({ waiting, status, position }) {
  const place = status === "queued" && position ? ` (place ${position} in its lane)` : "";
  return waiting && `Waiting: ${waiting}${place}`;
}

export function buildTable(builds) {
  const row = (build) => [
    h("a.id", { href: address(["builds", build.id]) }, build.id),
    [badge(build.status), h("small.why", build.fault ?? whyItWaits(build) ?? build.cancel_reason)],
    [build.project, h("small", dotted(build.branch, build.revision && short(build.revision), build.tag, build.author))],
    h("span.lane", build.lane),
    [progress(build), h("small", build.ended_at ? tally(build) : `${done(build).toLocaleString()} of ${build.test_count.toLocaleString()}`)],
    moment(build.accepted_at),
    [duration(build.duration_s), build.expected_in_s > 0 && h("small", `${duration(build.expected_in_s)} left`)],
    steering(build, { retries: false }),
  ];
  return table(["Build", "Status", "Project", "Lane", "Tests", "Submitted>", "Time>", "Actions>"], builds.map(row));
}

// Every build, newest first.

import { address, get, setting } from "./api.js";
import { badge, bar, empty, h, link, section, table } from "./dom.js";
import { dotted, duration, moment, short } from "./format.js";

export const load = () => get(["builds"], { cursor: setting("cursor") });
export const title = () => "Builds";

export function view({ builds, next }) {
  const older = next && link(address(["builds"], { cursor: next }), "Older builds");
  return [h("h1", "Builds"), section("builds", "Newest first", older, buildTable(builds))];
}

export function tally({ counts, failed_checks }) {
  const words = { passed: "passed", failed: "failed", error: "in error", skipped: "skipped", cancelled: "cancelled" };
  const parts = Object.entries(words).map(([status, word]) => [counts[status], word]);
  parts.push([failed_checks, "failed check(s)"]);
  return parts.filter(([n]) => n).map(([n, word]) => `${n.toLocaleString()} ${word}`).join(", ");
}

export const finished = (build) => Object.values(build.counts).reduce((a, b) => a + b);

export function progress(build) {
  const parts = Object.entries(build.counts).map(([status, n]) => [status, n / (build.test_count || 1)]);
  return bar(tally(build) || "No results yet", parts);
}

export function buildTable(builds) {
  if (!builds.length) {
    return empty("No builds yet. Send one with ", h("code", "perflane submit BUILD.yml"), ".");
  }
  const row = (build) => [
    h("a.id", { href: address(["builds", build.id]) }, build.id),
    badge(build.status),
    [build.project, h("small", dotted(build.branch, build.revision && short(build.revision), build.tag, build.author))],
    build.lane,
    [progress(build), h("small", `${finished(build).toLocaleString()} of ${build.test_count.toLocaleString()}`)],
    moment(build.accepted_at),
    duration(build.duration_s),
    build.expected_in_s > 0 && duration(build.expected_in_s),
  ];
  const headings = ["Build", "Status", "Project", "Lane", "Tests", "Submitted>", "Time>", "Left>"];
  return table(headings, builds.map(row));
}

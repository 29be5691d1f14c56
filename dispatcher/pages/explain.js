// What differs between a build and its baseline, and what its hosts did meanwhile.

import { address, choose, get, isLasting, redraw, setting } from "./api.js";
import { empty, h, link, section, select, some, table } from "./dom.js";
import { bytes, dotted, signed, taskName, testName } from "./format.js";
import { artifactAddress } from "./log.js";

const shown = { differences: 15, hosts: 10 };
const FILES = { "flame.svg": "flame graph", "profile.folded": "stacks", "telemetry.json": "over time, as JSON" };

/** Null if there is nothing to compare with. */
export async function load(id) {
  try {
    const explanation = await get(["builds", id, "explanation"], { baseline: setting("baseline") });
    return explanation.baseline ? explanation : null;
  } catch (error) {
    if (isLasting(error)) return { refusal: error.message };
    throw error;
  }
}

export function differences({ id, explanation }) {
  if (!explanation) return null;
  if (explanation.refusal) return section("explanation", "What differs", null, empty(explanation.refusal));
  const [differences, more] = some(explanation.differences, shown, "differences", redraw);
  const row = (one) => [
    one.kind, [one.name, h("small", dotted(one.task, one.test, one.place))],
    h("span.value", one.baseline ?? "(none)"), h("span.value", one.value ?? "(none)"), signed(one.percent),
  ];
  const rows = table(["Kind", "What", "Baseline", "This build", "Change>"], differences.map(row));
  const against = h("small", "against ", link(address(["builds", explanation.baseline]), explanation.against));
  const notes = explanation.notes.map((note) => h("p", h("small", note)));
  const found = differences.length ? rows : empty("Nothing that was recorded differs.");
  return section("explanation", "What differs", against, found, more, notes, flameGraph(id, explanation));
}

function flameGraph(id, { profiles }) {
  const name = ({ task, test }) => dotted(task, test);
  const chosen = profiles.find((one) => name(one) === setting("profile")) ?? profiles[0];
  if (!chosen) return null;
  const src = address(["api", "v1", "builds", id, "explanation", "flame.svg"], { ...chosen, baseline: setting("baseline") });
  const names = profiles.map((one) => [name(one), name(one)]);
  return h("figure",
    names.length > 1 && select("Test", names, name(chosen), (profile) => choose({ profile })),
    h("a", { href: src, target: "_blank" }, h("img", { src, alt: `Differential flame graph of ${chosen.test}` })),
    h("figcaption", h("small", "Red functions take a larger share than in the baseline, and blue ones a smaller. Open the graph to zoom.")));
}

export function telemetry(build) {
  const tells = (test) => test.metrics.length > 0 || test.files?.["flame.svg"];
  const ofTest = (test) => (test.telemetry ?? [{}]).map((host, place) => ({ test, host, isFirst: place === 0 }));
  const all = build.tests.filter((test) => tells(test) && (test.telemetry || test.files)).flatMap(ofTest);
  all.sort((a, b) => Boolean(b.host.disturbed) - Boolean(a.host.disturbed));
  const [hosts, more] = some(all, shown, "hosts", redraw);
  const percent = (figure) => `${Math.round(figure)}%`;
  const rates = (...figures) => `${figures.map(bytes).join(" / ")} a second`;
  const figures = (host) => [
    percent(host.cpu_user_percent), percent(host.cpu_system_percent), percent(host.cpu_steal_percent), bytes(host.memory_bytes),
    rates(host.disk_read_bytes_per_s, host.disk_write_bytes_per_s), rates(host.network_in_bytes_per_s, host.network_out_bytes_per_s),
    host.context_switches_per_s.toLocaleString(),
  ];
  const file = ([name, artifact]) =>
    h("div", h("a", { href: artifactAddress(build.id, artifact), target: "_blank" }, FILES[name] ?? name));
  const row = ({ test, host, isFirst }) => [
    [testName(test), h("small", taskName(test))],
    [host.host, host.disturbed && h("small.regression", `Disturbed: ${host.disturbed}`)],
    isFirst && !build.artifacts_expired && Object.entries(test.files ?? {}).map(file),
    ...(host.host ? figures(host) : []),
  ];
  const headings = ["Test", "Host", "Files", "User>", "System>", "Steal>", "Memory>", "Disk read / written>", "Network in / out>", "Switches a second>"];
  return hosts.length > 0 && section("telemetry", "Telemetry", null, table(headings, hosts.map(row)), more);
}

// The output of one test. If it has run more than once, `run` in the address names the run.

import { address, choose, get, setting } from "./api.js";
import { badge, empty, h, link, section, select } from "./dom.js";
import { bytes, count, dotted } from "./format.js";
import { PLAIN, styled, styledLines } from "./log-ansi.js";
import { LiveFile, MOST_BYTES, StoredFile } from "./log-fetch.js";
import { LogText } from "./log-text.js";
import { Viewer, viewerPlace } from "./log-viewer.js";

/** A worker holds back what follows this much output until the command ends. */
const HEAD_BYTES = 32 << 20;
let viewer;

/** A short excerpt in colour. `update` cannot copy its styles, so a changed text gets a new element. */
export function output(text) {
  const lines = styledLines(text, PLAIN).map((pieces, at) => [at > 0 && "\n", pieces.map(styled)]);
  return h("pre.log-text", { tabindex: 0, "data-foreign": true, "data-key": text }, lines);
}

export const artifactAddress = (build, artifact) => address(["api", "v1", "builds", build, "artifacts", artifact]);

export function download(build, artifact, text) {
  return h("a", { href: artifactAddress(build, artifact), download: true }, text);
}

/** Gives each log a `name` that it keeps when it ends, and a `label` for people. */
function named(logs) {
  const spoiled = new Map();
  const isRepeated = logs.some((log) => log.repetition > 1);
  const all = logs.map((log) => {
    const { unit, kind, retry, part } = log;
    const attempt = (spoiled.get(unit) ?? 0) + 1;
    if (kind === "spoiled") spoiled.set(unit, attempt);
    const name = [unit, attempt, ...(kind === "output" || kind === "spoiled" ? [retry, part] : [kind])].join("-");
    const run = { set_up: "set-up", report: "from its report" }[kind] ?? (retry ? `retry ${retry}` : "first run");
    const label = dotted(isRepeated && `#${log.repetition}`, (attempt > 1 || kind === "spoiled") && `attempt ${attempt}`, kind !== "spoiled" && run, part && `part ${part}`, log.status);
    return { ...log, name, label };
  });
  return all.sort((a, b) => a.unit - b.unit);
}

/** The run that the address names. Otherwise the latest run of the unit that was shown, or of one that matters most. */
function chosen(logs, before) {
  const latest = [...Map.groupBy(logs, (log) => log.unit).values()].map((runs) => runs.findLast((log) => log.kind !== "report"));
  return (
    logs.find((log) => log.name === setting("run")) ??
    latest.find((log) => log.unit === before?.unit) ??
    latest.find((log) => log.status !== "passed" && log.status !== "skipped") ??
    latest[0]
  );
}

/** Where the whole of `log` comes from, if its tail is not all of it. */
function fileOf(id, log, before, isExpired) {
  let file = null;
  if (log.artifact && !isExpired) {
    const path = artifactAddress(id, log.artifact);
    file = before?.path === path ? before : new StoredFile(path);
  } else if (log.live && !log.is_whole) {
    const parts = ["builds", id, "live-logs", log.live.claim, log.live.log];
    file = String(before?.parts) === String(parts) ? before : new LiveFile(parts);
  }
  file?.fetch(log.live?.bytes);
  return file;
}

export async function load(id, previous) {
  const [task, test] = [setting("task") ?? "", setting("test") ?? ""];
  const isFinal = previous?.news.build_has_ended && !previous.file?.failure;
  const news = isFinal ? { ...previous.news, ended: [] } : await get(["builds", id, "test-logs"], { task, test, after: previous?.news.after });
  const ended = [...(previous?.ended ?? []), ...news.ended];
  const logs = named([...ended, ...news.running]);
  const before = previous?.log;
  if (before?.name === setting("run") && !logs.some(({ name }) => name === before.name)) {
    // A run that is being retried is listed again only once the retry has ended.
    logs.unshift({ ...before, label: "an earlier run", status: null, message: null, live: null, tail: "", is_whole: true });
  }
  const log = chosen(logs, before);
  const file = log && fileOf(id, log, previous?.file, news.artifacts_expired);
  if (previous?.file !== file) previous?.file?.stop();
  // The samples of a paired test have one name, and a live log each.
  const isSame = log && log.name === before?.name && (!log.live || (log.live.claim === before.live?.claim && log.live.log === before.live.log));
  const tail = isSame && log.tail === before.tail ? previous.tail : LogText.of(log?.tail ?? "");
  // The text so far stays on show until its longer form is there, and if its worker is lost.
  const earlier = isSame ? wholeOf(previous) : null;
  return { id, task, test, news, ended, logs, log, file, tail, earlier };
}

/** The output from its first line on, if the page has that. */
function wholeOf({ log, file, tail, earlier }) {
  return file?.text ?? (log.is_whole && tail.bytes ? tail : earlier);
}

/** What is not shown, and why. */
function shortfall({ log, file, news, earlier }) {
  const shown = earlier ? "The end of the output may be missing" : "This is only the end of the output";
  if (log.artifact && news.artifacts_expired) return `${shown}: retention has removed the rest.`;
  if (file?.failure) return `${shown}: ${file.failure.message}.`;
  if (file?.isCut) return `This is the first ${bytes(MOST_BYTES)} of the output. The download has all of it.`;
  if (log.live?.bytes >= HEAD_BYTES) return `The output has passed ${bytes(HEAD_BYTES)}. Its last 4 MiB follow when the command ends, and what lies between is not kept.`;
  if (!file && !log.is_whole) {
    const rest = log.status === "running" ? "which sends the rest only when the test ends" : "which did not record where the rest is";
    return `${shown}: its worker runs an earlier release of perflane, ${rest}.`;
  }
  const isUnstored = earlier && !file && !log.tail && log.status !== "running";
  return isUnstored && `${shown}: this is what the page received while it ran.`;
}

/** What is under way. It goes below the log, which then stays in its place when this changes. */
function activity({ log, file, earlier }) {
  const progress = file?.received ? ` from the worker: ${bytes(file.received.bytes)} of ${bytes(log.live.bytes)}` : "";
  const isFetching = file && !file.text && !file.failure;
  return dotted(log.status === "running" && log.message, isFetching && `${earlier ? "Fetching" : "This is only the end. Fetching"} the whole output${progress}`);
}

function downloadOf(data) {
  const { id, log, news, test } = data;
  if (log.artifact && !news.artifacts_expired) return download(id, log.artifact, "Download");
  const text = wholeOf(data);
  const onclick = () => {
    const href = URL.createObjectURL(new Blob(text.chunks, { type: "text/plain" }));
    h("a", { href, download: `${test}.log` }).click();
    URL.revokeObjectURL(href);
  };
  return text && h("button", { onclick }, log.status === "running" ? "Download so far" : "Download");
}

export const title = ({ test }) => `Log of ${test}`;

function run(data) {
  const { log, logs, tail, file } = data;
  const shared = log.test_count > 1 ? `, with ${count(log.test_count - 1, "other test")}` : "";
  const pick = (name) => choose({ run: name, line: null, match: null });
  const runs = logs.length > 1 && select("Run", logs.map(({ name, label }) => [name, label]), log.name, pick);
  const [missing, doing, isRunning] = [shortfall(data), activity(data), log.status === "running"];
  return section(
    "log",
    [log.status ? badge(log.status) : "Ran", ` on ${log.worker}${shared}`],
    h("div.controls", runs, downloadOf(data)),
    !isRunning && log.message && h("p.notice", log.message),
    missing && h("p.notice", { id: "shortfall" }, missing),
    wholeOf(data) || tail.bytes || file ? viewerPlace() : empty(`It has printed nothing${isRunning ? " yet" : ""}.`),
    doing && h("p.activity", doing),
  );
}

export function view(data) {
  const isLost = data.log && setting("run") && setting("run") !== data.log.name;
  return [
    h("h1", title(data)),
    h("p.subtitle", `Task ${data.task} of build `, link(address(["builds", data.id]), data.id)),
    isLost && h("p.notice", `The output that this address names is not stored${data.log.status === "running" ? " so far" : ""}. This is that of the latest run.`),
    data.log ? run(data) : empty(data.news.build_has_ended ? "This build has no output of such a test." : "This test has no output yet."),
  ];
}

export function drawn(data) {
  if (!data.log) return;
  const [whole, { name, status, kind }] = [wholeOf(data), data.log];
  viewer ??= new Viewer("The log");
  // A set-up that succeeds is not stored, so the address must not stay on it.
  viewer.show(whole ?? data.tail, { name, pin: kind === "set_up" ? {} : { run: name }, isExcerpt: !whole, isGrowing: status === "running", startsAtEnd: true });
}

// One build.

import { address, get, getProgress, isLasting, narrow, redraw, setting } from "./api.js";
import { done, progress, tally, whyItWaits } from "./builds.js";
import { badge, empty, h, link, search, section, some, table, tiles } from "./dom.js";
import * as explain from "./explain.js";
import { count, dotted, duration, matcher, moment, short, taskName, testName } from "./format.js";
import * as log from "./log.js";
import { rerun } from "./rerun.js";
import { isBad, steering } from "./steering.js";
import { metrics, missing } from "./verdicts.js";

const ORDER = ["failed", "error", "running", "cancelled", "passed", "skipped", "pending"];
const LINES_QUOTED = 12;
const shown = { failures: 5, checks: 10, running: 10, warnings: 10, tests: 50, archives: 10, setbacks: 5 };

const first = (items, name) => some(items, shown, name, redraw);
const identity = (test) => JSON.stringify([taskName(test), testName(test)]);

export async function load(id, previous) {
  if (previous?.ended_at) return previous;
  const { build: summary, running } = await getProgress(id);
  const mark = JSON.stringify([summary.counts, summary.ended_at, running.map((unit) => [unit.worker, unit.test])]);
  const build = mark === previous?.mark ? { ...previous, ...summary } : await get(["builds", id]);
  const isMeasured = build.tests.some((test) => test.status === "passed" && test.metrics.length);
  const comparison = build.ended_at && isMeasured ? await compare(id, build) : null;
  const isProfiled = build.tests.some((test) => test.files?.["flame.svg"]);
  const explanation = build.ended_at && (isMeasured || isProfiled) ? await explain.load(id) : null;
  return { ...build, running: build.ended_at ? [] : running, mark, comparison, explanation };
}

/** A run that failed a check is not compared, so such a build may have nothing to compare. */
async function compare(id, build) {
  try {
    return await get(["builds", id, "comparison", ...(setting("baseline") ? [setting("baseline")] : [])]);
  } catch (error) {
    if (isLasting(error) && build.failed_checks > 0) return null;
    throw error;
  }
}

export const title = (data) => `${data.status} · ${data.id}`;

export function view(build) {
  const retried = build.retry_of && [" · retry of ", link(address(["builds", build.retry_of]), build.retry_of)];
  const origin = dotted(build.project, build.branch, build.revision && short(build.revision), build.tag, build.kind, build.author);
  const notice = build.fault ?? build.cancel_reason ?? whyItWaits(build);
  const [slower, unsure] = ["slower", "inconclusive"].map((verdict) => build.comparison?.metrics.filter((one) => one.verdict === verdict).length);
  // When a build ends in error, so do the tests that never ran.
  const neverRan = build.tests.filter((test) => test.status === "error" && !test.worker).length;
  return [
    h("div.heading.top", h("h1", "Build ", h("span.id", build.id), " ", badge(build.status)), steering(build, { retries: true })),
    h("p.subtitle", origin, ` · lane ${build.lane} · submitted ${moment(build.accepted_at)}`, retried),
    notice && h("p.notice", { id: "notice" }, notice),
    tiles([
      ["Tests done", `${(done(build) - neverRan).toLocaleString()} of ${build.test_count.toLocaleString()}`],
      ["Failures", build.counts.failed + build.counts.error + build.failed_checks],
      ["Slower metrics", build.comparison && [h(slower ? "span.regression" : "span", slower), unsure > 0 && h("small", `${unsure.toLocaleString()} inconclusive`)]],
      ["Time", duration(build.duration_s)],
      ["Left", build.expected_in_s > 0 && duration(build.expected_in_s)],
    ]),
    h("div.progress", progress(build), h("small", tally(build))),
    [failures, checks, warnings, running, metrics, missing, explain.differences, explain.telemetry, setbacks, artifacts, rerun, tests].map((part) => part(build)),
  ];
}

function logLink(build, of, test, text) {
  return link(address(["builds", build.id], { task: taskName(of), test }), text);
}

function failures(build) {
  const all = build.tests.filter(isBad);
  const [tests, more] = first(all, "failures");
  const quote = (test) => {
    const end = test.output?.trimEnd().split("\n").slice(-LINES_QUOTED).join("\n");
    const heading = h("h3", badge(test.status), " ", logLink(build, test, test.name, testName(test)));
    return h("article", { "data-key": identity(test) }, heading, h("small", dotted(taskName(test), test.worker, test.message)), end && log.output(end));
  };
  return all.length > 0 && section("failures", count(all.length, "failure"), null, tests.map(quote), more);
}

function checks(build) {
  const [checks, more] = first(build.checks, "checks");
  const quote = (check) => h("article", h("h3", badge("failed"), " ", check.name), h("small", taskName(check)), log.output(check.evidence));
  return checks.length > 0 && section("checks", "Failed checks", null, checks.map(quote), more);
}

function warnings(build) {
  const all = build.tests.flatMap((test) => (test.warnings ?? []).map((text) => [testName(test), taskName(test), text]));
  const [rows, more] = first(all, "warnings");
  return rows.length > 0 && section("warnings", "Warnings", null, table(["Test", "Task", "Warning"], rows), more);
}

function running(build) {
  const [units, more] = first(build.running, "running");
  const row = (unit) => [
    unit.test === null ? count(unit.test_count, "test") : logLink(build, unit, unit.test, unit.test),
    taskName(unit), unit.stage, unit.worker, duration(unit.running_s),
  ];
  const headings = ["Test", "Task", "Stage", "Worker", "For>"];
  return units.length > 0 && section("running", "Running now", null, table(headings, units.map(row)), more);
}

function tests(build) {
  const hasWords = matcher(setting("find"));
  const fits = (test) => hasWords(testName(test), taskName(test), test.status, test.flaky && "flaky", test.quarantined && "in quarantine", test.worker);
  const order = (a, b) => ORDER.indexOf(a.status) - ORDER.indexOf(b.status) || b.duration_s - a.duration_s;
  const [tests, more] = first(build.tests.filter(fits).sort(order), "tests");
  const row = (test) => [
    test.worker ? logLink(build, test, test.name, testName(test)) : testName(test),
    [badge(test.status), test.flaky && " flaky", test.quarantined && " in quarantine"],
    taskName(test), test.worker, test.attempts > 1 && test.attempts, duration(test.duration_s),
  ];
  const rows = table(["Test", "Status", "Task", "Worker", "Tries>", "Time>"], tests.map(row), tests.map(identity));
  const finder = search("Find tests", setting("find"), narrow("find"));
  return section("tests", "Tests", finder, tests.length ? rows : empty("No test matches."), more);
}

function setbacks(build) {
  const [setbacks, more] = first(build.setbacks, "setbacks");
  const rows = setbacks.map((setback) => [moment(setback.at), taskName(setback), setback.worker, setback.message]);
  return rows.length > 0 && section("setbacks", "Attempts that were made again", null, table(["When", "Task", "Worker", "Cause"], rows), more);
}

function artifacts(build) {
  if (build.artifacts_expired) return section("artifacts", "Artifacts", null, h("p", "Retention has removed them."));
  const [archives, more] = first(build.archives, "archives");
  const row = (archive) => [
    link(address(["builds", build.id, "archives", archive.artifact]), archive.artifact),
    taskName(archive), archive.test, archive.spoiled && "an attempt that was made again",
    log.download(build.id, archive.artifact, "Download"),
  ];
  const rows = table(["Work directory", "Task", "Test", "From", "Whole archive>"], archives.map(row));
  return archives.length > 0 && section("artifacts", "Artifacts", null, rows, more);
}

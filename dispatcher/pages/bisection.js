// The progress and the verdict of one bisection.

import { action, actions } from "./actions.js";
import { address, get, getProgress, isLasting, post, redraw } from "./api.js";
import { drawProgress } from "./bisection-chart.js";
import { outcome } from "./bisections.js";
import { badge, bar, empty, h, link, section, some, table, tiles } from "./dom.js";
import { count, dotted, moment, number, short, signed } from "./format.js";
import { canvas } from "./plot.js";
import { may } from "./rights.js";

const LARGEST_BUDGET = 1000;
const LEAST_CHANCE = 0.005;
const shown = { candidates: 8, revisions: 40 };

/** Weighing the candidates is slow, and gives the same until another step ends. */
export async function load(id, previous) {
  const bisection = await get(["bisections", id]);
  bisection.waiting = await whyItWaits(bisection);
  const progress = `${bisection.revisions} ${bisection.steps.filter(({ ended }) => ended).length} ${bisection.status}`;
  if (previous?.progress === progress) return { ...previous, ...bisection };
  const { candidates } = await get(["bisections", id, "candidates"]);
  // The page gives one figure for a culprit, which is that of the verdict.
  const certain = new Map(bisection.culprits.map(({ revision, probability }) => [revision, probability]));
  const weighed = candidates.map((one) => ({ ...one, probability: certain.get(one.revision) ?? one.probability }));
  return { ...bisection, progress, candidates: weighed };
}

async function whyItWaits({ status, steps }) {
  const step = status === "running" && steps.findLast(({ ended }) => !ended);
  if (!step) return null;
  try {
    return (await getProgress(step.build)).build.waiting;
  } catch (error) {
    // A step is recorded before its build is.
    if (isLasting(error)) return null;
    throw error;
  }
}

export const title = ({ metric }) => `Bisection of ${metric}`;
export const drawn = (bisection) => hasValues(bisection) && drawProgress(bisection);

const hasValues = ({ steps }) => steps.some(({ value }) => value !== null);
const chance = (probability) => (probability > 0.999 ? "over 99.9%" : `${(100 * probability).toFixed(1)}%`);

export function view(bisection) {
  const { id, project, change, runs, budget, revisions } = bisection;
  const shared = bisection.steps.filter(({ ended }) => ended).length - runs;
  const series = change && [" · ", link(address(["trends", change.split("-")[0]]), "its graph")];
  const origin = dotted(bisection.task, bisection.test, `lane ${bisection.lane}`, bisection.automatic ? "automatic" : bisection.submitter, moment(bisection.created_at), id);
  return [
    h("div.heading.title", h("h1", title(bisection), " ", outcome(bisection)), steering(bisection)),
    h("p.subtitle", project, series, ` · ${origin}`),
    tiles([
      ["Range", h("span.id.ends", `${short(bisection.good)}..`, h("wbr"), short(bisection.bad))],
      ["Revisions after the good end", revisions ? number(revisions - 1) : "not listed yet"],
      ["Runs spent", h("div.spent", `${runs} of ${budget}`, bar(`${runs} of ${budget} runs`, [["tests", Math.min(1, runs / budget)]]), shared > 0 && h("small", `and ${count(shared, "run")} of another bisection`))],
      ["Change from end to end", signed(bisection.percent)],
    ]),
    verdict(bisection),
    hasValues(bisection) && section("progress", `Each run${bisection.unit ? ` in ${bisection.unit}` : ""}, and below it each revision's chance of being a culprit`, null, canvas("steps-plot")),
    likeliest(bisection),
    measured(bisection),
  ];
}

function steering(bisection) {
  const { id, status, budget, runs, verdict } = bisection;
  if (!may.steer(bisection)) return null;
  const cancel = async () => {
    const after = await post(["bisections", id, "cancel"]);
    return after.status === "cancelled" ? "Cancelled the bisection. Its finished runs are kept." : "The bisection had already ended.";
  };
  const resume = (budget) => async () => {
    const after = await post(["bisections", id, "resume"], undefined, { budget });
    return after.status === "running" ? `Resumed the bisection, with ${after.runs} of ${after.budget} runs spent.` : "The bisection already has its verdict.";
  };
  const larger = Math.min(LARGEST_BUDGET, 2 * budget);
  const isOutOfRuns = status === "done" && verdict !== "found" && runs >= budget && larger > budget;
  return actions(
    status === "running" && action("Cancel", { about: id, yes: "Cancel the bisection", question: `Cancel the bisection of ${bisection.metric}? Its running steps are stopped. It can be resumed.`, run: cancel }),
    ["cancelled", "error"].includes(status) && action("Resume", { about: id, run: resume() }),
    isOutOfRuns && action("Resume with more runs", { about: id, question: `Raise the budget from ${budget} to ${larger} runs, and go on?`, run: resume(larger) }));
}

/** The page of a step's build, compared with a build of the nearest revision before it that was measured. */
function stepAddress({ build, position }, steps) {
  const earlier = steps.filter((step) => step.value !== null && step.position < position);
  return address(["builds", build], { baseline: earlier.sort((a, b) => a.position - b.position).at(-1)?.build });
}

function verdict({ status, text, culprits, ranges, notes, steps, waiting }) {
  const why = (revision) => {
    const own = steps.findLast((step) => step.value !== null && step.revision === revision);
    return own && link(stepAddress(own, steps), "What differs");
  };
  const culprit = (one) => [h("span.id", one.revision), one.subject, one.author, h("strong.regression", signed(one.percent) ?? "from zero"), chance(one.probability), why(one.revision)];
  const suspects = (one) => [h("span.id", `${short(one.first)} to ${short(one.last)}`), number(one.count), signed(one.percent)];
  return section("verdict", { running: "So far", done: "Verdict" }[status] ?? "Why it stopped", null,
    h("p.sentence", { "aria-live": "polite" }, text),
    waiting && h("p.notice", `Its step is waiting: ${waiting}.`),
    culprits.length > 0 && table(["Culprit", "Subject", "Author", "Change>", "Chance>", "Why"], culprits.map(culprit)),
    ranges.length > 0 && table(["Suspects", "Revisions>", "Change>"], ranges.map(suspects)),
    notes.map((note) => h("p.notice", note)));
}

function likeliest({ candidates, status, verdict }) {
  if (verdict === "found" || verdict === "not_reproduced") return null;
  const likely = candidates.filter(({ probability }) => probability >= LEAST_CHANCE).sort((a, b) => b.probability - a.probability);
  const [first, more] = some(likely, shown, "candidates", redraw);
  const row = (one) => [h("span.id", short(one.revision)), [chance(one.probability), bar(chance(one.probability), [["regression", one.probability]])], one.subject, one.author];
  const none = candidates[0]?.probability === null || !candidates.length ? "Revisions are weighed once the runs show that the ends differ." : "No single revision stands out yet.";
  const content = likely.length ? [table(["Revision", "Chance", "Subject", "Author"], first.map(row)), more] : status === "running" && empty(none);
  return content && section("candidates", "Likeliest culprits", null, content);
}

function measured({ steps, revisions, candidates, unit }) {
  const byRevision = [...Map.groupBy(steps, ({ position }) => position)].sort(([a], [b]) => a - b);
  const [first, more] = some(byRevision, shown, "revisions", redraw);
  const run = (step) => {
    const { build, ended, value } = step;
    return h("a", { href: stepAddress(step, steps), "data-key": build, title: `Build ${build}` }, ended ? (number(value) ?? badge("failed")) : badge("running"));
  };
  const row = ([position, runs]) => [
    [h("span.id", short(runs[0].revision)), position === 0 ? " good end" : position === revisions - 1 && " bad end", h("small", candidates[position]?.subject)],
    [h("div.runs", runs.map(run)), [...new Set(runs.map(({ failure }) => failure))].map((failure) => failure && h("small", failure))],
  ];
  const heading = `Runs${unit ? ` in ${unit}` : ""}`;
  const content = steps.length ? table(["Revision", heading], first.map(row), first.map(([position]) => position)) : empty("No step has started.");
  return section("steps", `Measured at ${count(byRevision.length, "revision")}`, steps.length > 0 && h("small", "Each run links to its build."), content, more);
}

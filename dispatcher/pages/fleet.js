// The fleet: its lanes, its workers and the builds that they work on.

import { action, actions } from "./actions.js";
import { address, choose, get, post, redraw, setting } from "./api.js";
import { buildTable } from "./builds.js";
import { firstBuild } from "./commands.js";
import { badge, bar, h, link, section, select, some, table, tiles } from "./dom.js";
import { count, duration, share } from "./format.js";
import { may } from "./rights.js";
import { timeline } from "./timeline.js";
import { untilShown, workerList } from "./workers.js";

const PERIODS = [["300", "5 minutes"], ["3600", "1 hour"], ["21600", "6 hours"], ["86400", "24 hours"]];
const shown = { builds: 15 };

const period = () => setting("period") ?? "3600";

export async function load() {
  const [fleet, activity] = await Promise.all([get(["fleet"]), get(["timeline"], { since_s: period() })]);
  return { ...fleet, activity };
}

export const title = () => "Fleet";

export function view(fleet) {
  const total = (field) => fleet.lanes.reduce((sum, lane) => sum + lane[field], 0);
  const workersThatAre = (state) => fleet.workers.filter((worker) => worker.state === state).length;
  const rank = (build) => (build.ended_at ? 2 : build.status === "queued" ? 1 : 0);
  const [builds, more] = some(fleet.builds.toSorted((a, b) => rank(a) - rank(b)), shown, "builds", redraw);
  const periods = select("Period", PERIODS, period(), (period) => choose({ period }));
  return [
    h("h1", "Fleet"),
    !fleet.scheduling && h("p.notice", "No dispatcher is scheduling. Builds are accepted, and wait."),
    fleet.taken_out.map(({ id, host, cause }) => h("p.notice", `Worker ${id} on ${host} was taken out. It alone failed ${cause}`)),
    tiles([
      ["Workers busy", `${workersThatAre("busy")} of ${fleet.workers.length}`],
      ["Workers draining", workersThatAre("draining") || null],
      ["Recent use", share(fleet.pool.utilisation)],
      ["Builds running", total("running_builds")],
      ["Builds queued", total("queued_builds")],
    ]),
    !builds.length && section("builds", "Builds", null, firstBuild(fleet.workers.length > 0)),
    fleet.scheduling && section("lanes", "Lanes", null, lanes(fleet)),
    section("activity", "What the workers did", periods, timeline(fleet.activity, fleet.workers)),
    builds.length > 0 && section("builds", "Builds", link("/builds", "All builds"), buildTable(builds), more),
    workerList(fleet.workers),
  ];
}

function lanes({ lanes, builds }) {
  const row = (lane) => {
    const waiting = builds.filter((build) => build.lane === lane.name && build.waiting);
    const first = waiting.toSorted((a, b) => a.position - b.position)[0];
    const shares = `${share(lane.recent_share)} used, ${share(lane.entitled_share)} due`;
    const load = (builds, jobs) => (builds || jobs ? [count(builds, "build"), h("small", count(jobs, "job"))] : "–");
    return [
      [
        link(address(["builds"], { lane: lane.name }), h("strong", lane.name)), " ", lane.paused && badge("paused"), lane.draining && badge("draining"),
        h("small", `weight ${lane.weight}`),
      ],
      load(lane.running_builds, lane.running_jobs),
      load(lane.queued_builds, lane.waiting_jobs),
      [bar(shares, [["tests", lane.recent_share]], lane.entitled_share), h("small", shares)],
      duration(lane.wait_median_s) ?? "–",
      duration(lane.oldest_wait_s),
      first?.waiting,
      actions(may.manage(lane.name) && !lane.draining && pausing(lane)),
    ];
  };
  const headings = ["Lane", "Running", "Queued", "Share of the pool", "Median wait>", "Oldest wait>", "Waiting because", "Actions>"];
  return table(headings, lanes.map(row), lanes.map((lane) => lane.name));
}

function pausing({ name, paused }) {
  const about = `lane ${name}`;
  const tell = (verb, words) => async () => {
    await post(["lanes", name, verb]);
    await untilShown((fleet) => fleet.lanes.find((lane) => lane.name === name)?.paused !== paused);
    return words;
  };
  if (paused) return action("Resume", { about, run: tell("resume", `Lane ${name} starts jobs again.`) });
  const question = `Pause lane ${name}? Its running jobs go on and it still accepts builds, but it starts no job until someone resumes it.`;
  return action("Pause", { about, question, run: tell("pause", `Lane ${name} is paused.`) });
}

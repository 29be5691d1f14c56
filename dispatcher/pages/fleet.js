// The fleet: its lanes, its workers and the builds that they work on.

import { choose, get, redraw, setting } from "./api.js";
import { buildTable } from "./builds.js";
import { badge, bar, h, link, section, select, some, table, tiles } from "./dom.js";
import { count, duration, share } from "./format.js";
import { timeline } from "./timeline.js";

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
  const isBusy = (worker) => worker.state === "busy";
  const rank = (build) => (build.ended_at ? 2 : build.status === "queued" ? 1 : 0);
  const [builds, more] = some(fleet.builds.toSorted((a, b) => rank(a) - rank(b)), shown, "builds", redraw);
  const periods = select("Period", PERIODS, period(), (period) => choose({ period }));
  return [
    h("h1", "Fleet"),
    !fleet.scheduling && h("p.notice", "No dispatcher is scheduling. Builds are accepted, and wait."),
    fleet.taken_out.map(({ id, host, cause }) => h("p.notice", `Worker ${id} on ${host} was taken out. It alone failed ${cause}`)),
    tiles([
      ["Workers busy", `${fleet.workers.filter(isBusy).length} of ${fleet.workers.length}`],
      ["Recent use", share(fleet.pool.utilisation)],
      ["Builds running", total("running_builds")],
      ["Builds queued", total("queued_builds")],
    ]),
    fleet.scheduling && section("lanes", "Lanes", null, lanes(fleet)),
    section("workers", "Workers", periods, timeline(fleet.activity, fleet.workers)),
    section("builds", "Builds", link("/builds", "All builds"), buildTable(builds), more),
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
        h("strong", lane.name), " ", lane.paused && badge("paused"), lane.draining && badge("draining"),
        h("small", `weight ${lane.weight}`),
      ],
      load(lane.running_builds, lane.running_jobs),
      load(lane.queued_builds, lane.waiting_jobs),
      [bar(shares, [["tests", lane.recent_share]], lane.entitled_share), h("small", shares)],
      duration(lane.wait_median_s) ?? "–",
      duration(lane.oldest_wait_s),
      first?.waiting,
    ];
  };
  const headings = ["Lane", "Running", "Queued", "Share of the pool", "Median wait>", "Oldest wait>", "Waiting because"];
  return table(headings, lanes.map(row));
}

// The workers that are in the fleet now, and draining one.

import { action, actions } from "./actions.js";
import { address, get, narrow, post, redraw, setting, sleep } from "./api.js";
import { badge, empty, h, link, search, section, some, table } from "./dom.js";
import { count, dotted, matcher, moment } from "./format.js";
import { may } from "./rights.js";

const MOST_LOOKS = 10;
const LOOK_EVERY_MS = 200;
const shown = { workers: 10 };

const labels = (worker) => Object.entries(worker.labels).map(([key, value]) => `${key}=${value}`).join(" ");

/** The leader and the workers learn of a change a moment after it is stored. This waits a little for that. */
export async function untilShown(isShown) {
  for (let looks = 0; looks < MOST_LOOKS && !(await get(["fleet"]).then(isShown, () => true)); looks++) {
    await sleep(LOOK_EVERY_MS);
  }
}

function drain({ id, host }) {
  const run = async () => {
    await post(["workers", id, "drain"]);
    await untilShown((fleet) => !fleet.workers.some((worker) => worker.id === id && worker.state !== "draining"));
    return `Worker ${id} will leave once its current test has ended.`;
  };
  const question = `Drain worker ${id} on ${host}? It finishes its current test, hands the rest back and exits. It cannot be called back.`;
  return action("Drain", { about: `worker ${id}`, question, run });
}

export function workerList(all) {
  const fits = matcher(setting("worker"));
  const found = all.filter((worker) => fits(worker.id, worker.state, worker.host, worker.build, labels(worker), ...(worker.only ?? [])));
  const isDraining = (worker) => worker.state === "draining";
  const [workers, more] = some(found.toSorted((a, b) => isDraining(b) - isDraining(a) || a.id.localeCompare(b.id)), shown, "workers", redraw);
  const row = (worker) => [
    h("span.id", worker.id),
    [badge(worker.state), isDraining(worker) && h("small", "leaves after its current test")],
    worker.build && link(address(["builds", worker.build]), h("span.id", worker.build)),
    [worker.host, h("small", dotted(labels(worker), worker.only && `only ${worker.only.join(", ")}`))],
    moment(worker.started_at),
    actions(may.administer() && !isDraining(worker) && drain(worker)),
  ];
  const rows = table(["Worker", "State", "Build", "Host", "Joined>", "Actions>"], workers.map(row));
  const finder = search("Find workers", setting("worker"), narrow("worker"));
  return all.length > 0 && section("workers", count(all.length, "worker"), finder, found.length ? rows : empty("No worker matches."), more);
}

// The output of one test.

import { address, get, setting } from "./api.js";
import { badge, empty, h, link, section } from "./dom.js";
import { count, taskName } from "./format.js";

const COLOURS = /\x1b\[[0-9;]*[A-Za-z]/g;

export const output = (text) => h("pre", { tabindex: 0 }, text.replace(COLOURS, ""));

export function download(build, artifact, text) {
  return h("a", { href: address(["api", "v1", "builds", build, "artifacts", artifact]), download: true }, text);
}

/** Pages that are full never change, so only the last is read again. */
export async function load(id, previous) {
  if (previous?.isFinal) return previous;
  const [task, test] = [setting("task"), setting("test")];
  const isWanted = (log) => taskName(log) === task && log.tests.includes(test);
  const { build } = await get(["builds", id, "progress"], { after: Number.MAX_SAFE_INTEGER });
  let { after, settled } = previous ?? { after: 0, settled: [] };
  for (;;) {
    const page = await get(["builds", id, "logs"], { after });
    const logs = [...settled, ...page.logs.filter(isWanted)];
    if (page.next === null) return { id, task, test, logs, after, settled, isFinal: Boolean(build.ended_at) };
    [after, settled] = [page.next, logs];
  }
}

export const title = ({ test }) => `Log of ${test}`;

export function view(data) {
  const part = (log, index) => {
    const shared = log.tests.length > 1 ? `, with ${count(log.tests.length - 1, "other test")}` : "";
    const whole = log.artifact && download(data.id, log.artifact, "This is its end; download all of it");
    const text = log.tail ? output(log.tail) : empty("It has printed nothing.");
    const heading = [badge(log.status), ` on ${log.worker}${shared}`];
    return section(`log-${index}`, heading, whole, log.message && h("p.notice", log.message), text);
  };
  return [
    h("h1", title(data)),
    h("p.subtitle", `Task ${data.task} of build `, link(address(["builds", data.id]), data.id)),
    data.logs.length ? data.logs.map(part) : empty("This test has no output yet."),
  ];
}

// The commands that run a build again, on the fleet and on one's own machine.

import { narrow, setting } from "./api.js";
import { commands, quoted, remoteCommands, tokenHint } from "./commands.js";
import { h, section, select } from "./dom.js";
import { short, taskName } from "./format.js";
import { hasFailures, isBad } from "./steering.js";

const only = (task) => `--task=${quoted(task.replace(/[*?[\]{}\\]/g, "\\$&"))}`;

export function rerun(build) {
  return section("reproduce", "Run it again", null,
    tokenHint(build.submitter ? `that of ${build.submitter} or an admin's; --inputs takes the roles read and submit` : "an admin's"),
    h("h3", "On the fleet"), onFleet(build), locally(build));
}

function onFleet(build) {
  if (!build.ended_at) return [h("p", "It can be retried once it has ended. This waits for that:"), remoteCommands(`perflane status ${build.id} --wait`)];
  const retry = remoteCommands(`perflane retry ${build.id}${hasFailures(build) ? " --failed" : ""} --wait`);
  return [build.artifacts_expired && h("p", "Retention has removed its artifacts. If it was sent with files, it must be submitted again."), retry];
}

function locally(build) {
  const tasks = [...new Set([...build.tests.filter(isBad), ...build.checks, ...build.tests].map(taskName))];
  if (!tasks.length) return null;
  const task = tasks.includes(setting("again")) ? setting("again") : tasks[0];
  const chooser = tasks.length > 1 && select("Task to run", tasks.toSorted().map((name) => [name, name]), task, narrow("again"));
  return [h("div.controls", h("h3", "On your own machine"), chooser), ofTask(build, task)];
}

function ofTask(build, task) {
  const has = (list) => list?.some((one) => taskName(one) === task && !one.spoiled);
  const dir = `${build.id}-${task.replace(/\W+/g, "-").slice(0, 40)}`;
  if (has(build.plain_tasks) && !has(build.plain_tasks_with_hosts) && !build.artifacts_expired) {
    const binary = build.has_binary ? ` --binary ${dir}/perflane-binary` : "";
    return remoteCommands(`perflane fetch ${build.id} ${dir} --inputs ${only(task)} &&`, `perflane run ${dir}/perflane-task.yml${binary}`);
  }
  if (!has(build.plain_tasks) && has(build.archives)) {
    // Each of several work directories gets a folder.
    const isAlone = build.archives.filter((one) => taskName(one) === task && !one.spoiled).length === 1;
    const run = isAlone ? `(cd ${dir} && perflane dsi all)` : `for file in ${dir}/*/bootstrap.yml; do (cd "\${file%/*}" && perflane dsi all); done`;
    return remoteCommands(`perflane fetch ${build.id} ${dir} --local ${only(task)} &&`, run);
  }
  const where = `Where it was submitted from${build.revision ? `, at revision ${short(build.revision)}` : ""}${build.has_binary ? ", adding your --binary" : ""}:`;
  const settings = Object.entries(build.set ?? {}).map(([key, value]) => ` --set=${quoted(`${key}=${value}`)}`).join("");
  const run = build.file && commands(`perflane run ${quoted(build.file.replace(/^-/, "./-"))} ${only(task)}${settings}`);
  return run ? [h("p", where), run] : h("p", "This takes the task's build file, or its work directory once that is stored.");
}

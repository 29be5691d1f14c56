// Commands for people to paste into a shell. They hold no comments, which zsh would run.

import { h } from "./dom.js";
import { needsToken, ownLanes } from "./rights.js";

export const quoted = (word) => (/^[\w.:/-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

export const commands = (...lines) => h("pre.commands", lines.filter(Boolean).join("\n"));

/** Commands that talk to this dispatcher. */
export const remoteCommands = (...lines) => commands(`export PERFLANE_URL=${quoted(location.origin)}`, ...lines);

export function tokenHint(which) {
  return needsToken() && h("p", `This dispatcher wants a token: first set `, h("code", "PERFLANE_TOKEN"), ` to ${which}.`);
}

export const noWorkers = () => [
  "Start the dispatcher with ", h("code", "--workers 2"), ", run ", h("code", "perflane worker"), " with its Redis and RabbitMQ, or set ",
  h("code", "scaling"), " in lanes.yml.",
];

export function firstBuild(hasWorkers) {
  const lane = ownLanes()?.[0];
  return h("div.start",
    h("p", h("strong", "No builds yet."), " This sends a first one, which is built in and takes a few seconds:"),
    remoteCommands(`perflane submit quickstart${lane ? ` --lane=${quoted(lane)}` : ""} --wait`),
    tokenHint("one with the role submit"),
    !hasWorkers && h("p", "It will wait for a worker. ", noWorkers()),
    h("p", "For a benchmark of your own, ", h("code", "perflane example > build.yml"), " writes a file to start from."));
}

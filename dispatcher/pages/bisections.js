// The list of bisections.

import { address, choose, get, setting } from "./api.js";
import { remoteCommands, tokenHint } from "./commands.js";
import { badge, empty, h, link, section, table } from "./dom.js";
import { dotted, moment, short } from "./format.js";

export const load = () => get(["bisections"], { cursor: setting("cursor"), limit: 50 });
export const title = () => "Bisections";

/** Its verdict, or else its status. */
export function outcome({ status, verdict }) {
  const [tone, word] = { found: ["passed", "found"], range: ["inconclusive", "narrowed"], not_reproduced: ["unchanged", "not reproduced"] }[verdict] ?? [];
  return tone ? h(`span.badge.${tone}`, word) : badge(status);
}

const ends = ({ good, bad }) => `${short(good)}..${short(bad)}`;

export function view({ bisections, next }) {
  const row = (one) => [
    [link(address(["bisections", one.id]), one.metric), h("small", dotted(one.project, one.task, one.test))],
    outcome(one), h("span.id", ends(one)), `${one.runs} of ${one.budget}`, one.text,
    [moment(one.created_at), h("small", one.automatic ? "automatic" : one.submitter)],
  ];
  const isFirst = !setting("cursor");
  const turn = (text, cursor) => h("button", { "data-key": text, onclick: () => choose({ cursor }) }, text);
  const pages = (next || !isFirst) && h("p.pages", !isFirst && turn("Newest", null), next && turn("Older", next));
  const list = bisections.length
    ? table(["Metric", "State", "Range", "Runs>", "Result", "Started"], bisections.map(row), bisections.map(({ id }) => id))
    : isFirst ? howToStart() : empty("There are no older ones.");
  return [h("h1", "Bisections"), section("bisections", bisections.length || !isFirst ? "Newest first" : "Starting one", null, list, pages)];
}

function howToStart() {
  return [
    h("p", "None yet. A bisection names the commit that made a metric worse. Press Bisect beside a regression in ", link("/trends", "Trends"), ", or start one in a checkout, with your own build file, ends and metric:"),
    tokenHint("one that may submit"),
    remoteCommands("perflane bisect BUILD_FILE --good OLD --bad NEW --metric NAME"),
  ];
}

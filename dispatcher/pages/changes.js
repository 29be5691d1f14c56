// Showing a change.

import { address } from "./api.js";
import { badge, h, link } from "./dom.js";
import { dotted, machines, short, signed } from "./format.js";

export const isOpen = (change) => change.regression && !change.undone && change.state === "open";
export const kind = (change) => (change.regression ? "regression" : "improvement");
export const size = (change) => h(`strong.${kind(change)}`, signed(change.percent) ?? "from zero");
export const range = (change) => `${short(change.last_before)}..${short(change.first_after)}`;
/** One word for where a change stands. */
export const standing = (change) => (change.state !== "open" ? change.state : change.undone ? "undone" : change.regression ? "open" : "improvement");

/** What a bisection says of a change, and what else than its likeliest revision may have caused it. */
export function causes({ bisection, skipped, machine_change: moved }) {
  const machine = moved && `The machine changed too, from ${machines(moved.before)} to ${machines(moved.after)}`;
  const isFound = bisection?.verdict === "found";
  const text = dotted(skipped > 0 && !isFound && "Revisions in the range have not run", machine);
  const lead = bisection && link(address(["bisections", bisection.id]), isFound ? h("strong", "Culprit") : `Bisection (${bisection.status})`);
  return [bisection && h("small.bisected", lead, ": ", bisection.text), text !== "" && h("small", text)];
}

export function ticketOf({ ticket }) {
  return /^https?:\/\//i.test(ticket ?? "") ? h("a", { href: ticket, rel: "noreferrer" }, ticket) : ticket;
}

export const state = (change) => [standing(change) !== "improvement" && badge(standing(change)), " ", ticketOf(change)];

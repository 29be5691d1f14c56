// Showing a change, and what people can say of it.

import { Refusal, post, redraw, refresh } from "./api.js";
import { badge, h } from "./dom.js";
import { dotted, machines, short, signed } from "./format.js";

/** Why the last attempt on a change failed, by the change's id. */
const refusals = new Map();

export const isOpen = (change) => change.regression && !change.undone && change.state === "open";
export const kind = (change) => (change.regression ? "regression" : "improvement");
export const size = (change) => h(`strong.${kind(change)}`, signed(change.percent) ?? "from zero");
export const range = (change) => `${short(change.last_before)}..${short(change.first_after)}`;

/** What a bisection says of a change, and what else than its likeliest revision may have caused it. */
export function causes({ bisection, skipped, machine_change: moved }) {
  const machine = moved && `The machine changed too, from ${machines(moved.before)} to ${machines(moved.after)}`;
  const isFound = bisection?.verdict === "found";
  const text = dotted(skipped > 0 && !isFound && "Revisions in the range have not run", machine);
  const bisected = bisection && h("small", { title: bisection.id }, isFound ? h("strong", "Culprit: ") : `Bisection (${bisection.status}): `, bisection.text);
  return [bisected, text !== "" && h("small", text)];
}

export function state(change) {
  const word = change.state !== "open" ? change.state : change.undone ? "undone" : change.regression && "open";
  const isLink = /^https?:\/\//i.test(change.ticket ?? "");
  return [word && badge(word), " ", isLink ? h("a", { href: change.ticket, rel: "noreferrer" }, change.ticket) : change.ticket];
}

/** A form that acts on all of `changes`. */
export function triage(changes) {
  const [first] = changes;
  const say = async (said) => {
    refusals.delete(first.id);
    try {
      for (const change of changes) await post(["trends", "changes", change.id], said);
    } catch (error) {
      refusals.set(first.id, error instanceof Refusal ? error.message : "the dispatcher does not answer");
      redraw();
    }
    refresh();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    say({ ticket: event.target.elements.ticket.value });
  };
  const button = (state, text) => first.state !== state && h("button", { type: "button", onclick: () => say({ state }) }, text);
  const ticket = h("input", { name: "ticket", "aria-label": "Ticket", placeholder: "Ticket or URL", value: first.ticket });
  return h("form.triage", { id: `triage-${first.id}`, onsubmit },
    ticket, h("button", "Link"),
    button("acknowledged", "Acknowledge"), button("dismissed", "Dismiss"), button("open", "Reopen"),
    refusals.has(first.id) && h("span.regression", { role: "alert" }, `Not saved: ${refusals.get(first.id)}.`));
}

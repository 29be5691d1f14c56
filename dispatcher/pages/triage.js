// What people can do about a change, or about all changes of one revision at once.

import { action, perform } from "./actions.js";
import { Refusal, address, post } from "./api.js";
import { range } from "./changes.js";
import { h, link } from "./dom.js";
import { forEach } from "./each.js";
import { capital, count, short } from "./format.js";
import { may, ownLanes } from "./rights.js";

const MARKS = [["acknowledged", "Acknowledge", "acknowledged"], ["dismissed", "Dismiss", "dismissed"], ["open", "Reopen", "reopened"]];

/** What was typed and not yet saved, by change. A refresh may put a change into another group. */
const drafts = new Map();

const say = (changes, done, said) => forEach(changes, { things: "changes", done }, (change) => post(["trends", "changes", change.id], said(change)));

/** All of `changes` have one revision and one state, and the largest is first. */
export function triage(changes) {
  const [first] = changes;
  const about = `${changes.length > 1 ? count(changes.length, "change") : `the change of ${first.metric}`} at ${short(first.revision)}`;
  const controls = [may.administer() && marks(changes, about), may.submit() && bisect(changes)].flat().filter(Boolean);
  const onsubmit = (event) => {
    event.preventDefault();
    perform("Link", { run: () => linkTicket(event.target, changes, about) });
  };
  const oninput = ({ target }) => changes.forEach(({ id }) => drafts.set(id, target.value));
  return controls.length > 0 && h("form.triage", { onsubmit, oninput }, controls);
}

/** Undefined unless it was edited, so that each change keeps the ticket that it has. */
function typedTicket({ elements: { ticket } }) {
  return ticket.value === ticket.defaultValue ? undefined : ticket.value.trim();
}

function forgetDraft(form, changes) {
  changes.forEach(({ id }) => drafts.delete(id));
  form.reset();
}

function marks(changes, about) {
  const [first] = changes;
  const mark = ([state, label, done]) => {
    const run = async ({ target: { form } }) => {
      const ticket = typedTicket(form);
      await say(changes, done, () => ({ state, ticket }));
      forgetDraft(form, changes);
      return [`${capital(done)} ${about}${ticket ? `, with the ticket ${ticket}` : ""}. `, undo(changes, about)];
    };
    return first.state !== state && action(label, { about, run });
  };
  const shared = changes.every(({ ticket }) => ticket === first.ticket) ? first.ticket : null;
  const input = h("input", { name: "ticket", "aria-label": `Ticket of ${about}`, placeholder: "Ticket or URL", autocomplete: "off", value: shared });
  if (drafts.has(first.id)) input.value = drafts.get(first.id);
  return [
    input,
    action("Link", { about: `a ticket to ${about}`, run: ({ target: { form } }) => linkTicket(form, changes, about) }),
    ...MARKS.map(mark),
  ];
}

async function linkTicket(form, changes, about) {
  const ticket = typedTicket(form) ?? (form.elements.ticket.value || undefined);
  if (ticket === undefined) throw new Refusal("type a ticket first");
  await say(changes, ticket ? "linked" : "unlinked", () => ({ ticket }));
  forgetDraft(form, changes);
  return [ticket ? `Linked ${ticket} to ${about}${changes[0].state === "open" ? ", and so acknowledged it" : ""}. ` : `Removed the ticket of ${about}. `, undo(changes, about)];
}

/** `changes` are as they were before. */
function undo(changes, about) {
  const run = async () => {
    await say(changes, "restored", ({ state, ticket }) => ({ state, ticket: ticket ?? "" }));
    return `Restored ${about}.`;
  };
  return action("Undo", { about: `what was said of ${about}`, run });
}

/** The largest change takes the fewest runs to find. */
function bisect(changes) {
  const [change] = changes;
  if (!change.regression || changes.some(({ bisection }) => bisection?.status === "running")) return null;
  const about = `${change.metric} within ${range(change)}`;
  const question = `Bisect ${about}? Workers will build and run revisions in that range until the culprit is found or the budget of runs is spent.`;
  const run = async () => {
    const { id, budget, lane } = await post(["trends", "changes", change.id, "bisection"], { lane: ownLanes()?.[0] });
    return [`Started a bisection in lane ${lane}, of at most ${count(budget, "run")}. `, link(address(["bisections", id]), "Follow it")];
  };
  return action(changes.some(({ bisection }) => bisection) ? "Bisect again" : "Bisect", { about, question, run });
}

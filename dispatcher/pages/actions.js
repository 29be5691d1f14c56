// Buttons that change something. Each acts once, says what happened, and may ask first.

import { Silence, isExpected, refresh, sleep } from "./api.js";
import { h } from "./dom.js";

/** How long an outcome waits for the page to show it too. */
const REFRESH_PATIENCE_MS = 10_000;

let isBusy = false;

/** The later clicks of a double click may land on a button that has only just appeared. */
export const once = (react) => (event) => event.detail <= 1 && react(event);

function ask(question, yes) {
  return new Promise((resolve) => {
    const answer = (word) => once(() => dialog.close(word));
    const dialog = h("dialog", { "aria-labelledby": "question" },
      h("p", { id: "question" }, question),
      h("div.actions",
        h("button", { autofocus: true, onclick: answer("no") }, "Go back"),
        h("button.dangerous", { onclick: answer("yes") }, yes)));
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
    document.body.append(dialog);
    dialog.showModal();
  });
}

function show(...message) {
  const outcome = document.getElementById("outcome");
  if (outcome.contains(document.activeElement)) document.getElementById("main").focus({ preventScroll: true });
  outcome.replaceChildren(...message);
}

function say(kind, ...content) {
  const close = h("button", { "aria-label": "Close this message", onclick: () => show() }, "×");
  show(h(`div.${kind}`, h("p", content), kind !== "pending" && close));
}

/**
 * `run` sends the change and returns the words for what happened. With `question`, it runs only if
 * the button `yes` is pressed in a dialog. Nothing else acts until the page shows the result.
 */
export async function perform(label, { question, yes = label, run }) {
  if (isBusy) return;
  isBusy = true;
  try {
    if (question && !(await ask(question, yes))) return;
    document.body.classList.add("busy");
    say("pending", `${label}…`);
    try {
      const words = await run();
      await Promise.race([refresh(), sleep(REFRESH_PATIENCE_MS)]);
      say("passed", words);
    } catch (error) {
      if (!isExpected(error)) reportError(error);
      say("failed", error instanceof Silence ? `${label}: ${error.message}, so this may or may not have been done.` : `${label} failed: ${error.message}.`);
      refresh();
    }
  } finally {
    document.body.classList.remove("busy");
    isBusy = false;
  }
}

/** `about` names what it acts on, for screen readers and so that a refresh cannot swap two buttons. */
export function action(label, { about, question, yes, run }) {
  const name = `${label} ${about}`;
  const onclick = once((event) => perform(label, { question, yes, run: () => run(event) }));
  // A key that is held down would press whichever button has the focus next.
  const onkeydown = (event) => !(event.repeat && event.key === "Enter");
  return h("button.action", { type: "button", "data-key": name, "aria-label": name, onclick, onkeydown }, label);
}

/** A row of buttons, or nothing if the token allows none. */
export function actions(...buttons) {
  const allowed = buttons.flat().filter(Boolean);
  return allowed.length > 0 && h("div.actions", allowed);
}

// Picks the page that the address names, and keeps it up to date.
//
// A page has `load(id, previous, rest)`, which fetches its data, `title(data)` and `view(data)`.
// It may have `drawn(data)`, which runs once its elements are in the document.

import { Silence, abandonRequests, get, isExpected, sleep } from "./api.js";
import { h, link, update } from "./dom.js";
import { watchDispatcher } from "./heartbeat.js";
import { describeHolder, loadRights } from "./rights.js";

const PAUSE_MS = 2000;
/** By the first part of the path: the module for the list, for one item, and for a part of one. */
const MODULES = {
  "": ["fleet"],
  builds: ["builds", "build", "archive"],
  trends: ["trends", "series"],
  bisections: ["bisections", "bisection"],
  flaky: ["flaky"],
  usage: ["usage"],
};

const [area, id, ...rest] = location.pathname.split("/").slice(1).map(decodeURIComponent);
const isLog = area === "builds" && id && new URLSearchParams(location.search).has("test");
const page = await import(`./${isLog ? "log" : MODULES[area][rest.length ? 2 : id ? 1 : 0]}.js`).catch(standIn);
const main = document.getElementById("main");
let data;
/** Why the dispatcher is not well, and why the last load failed. */
let outage, failure;
let isStale = false;
let wake = () => {};
/** Those who wait for a load that has not begun yet. */
const waiting = [];

/** A browser never asks again for a module that it could not fetch, so the whole page is reloaded. */
function standIn(error) {
  if (!(error instanceof TypeError)) throw error;
  const load = async () => {
    await get(["rights"]);
    await sleep(PAUSE_MS);
    location.reload();
    throw new Silence();
  };
  return { load };
}

function draw() {
  if (!data) return;
  const focused = [];
  for (let element = document.activeElement; main.contains(element); element = element.parentElement) focused.push(element);
  document.title = `${page.title(data)} · perflane`;
  update(main, page.view(data));
  if (focused.length && !focused[0].isConnected) {
    // The keyboard carries on from the nearest part of the page that is still there.
    const heir = focused.find((element) => element.isConnected);
    if (!heir.hasAttribute("tabindex")) heir.tabIndex = -1;
    heir.focus({ preventScroll: true });
  }
  page.drawn?.(data);
}

function showTrouble() {
  const banner = document.getElementById("trouble");
  const cause = outage ?? (data && failure);
  const text = cause ? `${data ? "This page is out of date" : "Nothing to show"}: ${cause}.` : "";
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !cause;
  if (data || !failure || outage) return;
  document.title = "Nothing to show · perflane";
  const back = id ? link(`/${area}`, `Go to the ${area}`) : link(location.pathname, "Start this page afresh");
  update(main, h("h1", "Nothing to show"), h("p.notice", { role: "alert" }, `${failure}.`), h("p", back));
}

function refresh(event) {
  isStale = true;
  if (event?.detail?.loaded) waiting.push(event.detail.loaded);
  wake();
}

async function load() {
  try {
    [data] = await Promise.all([page.load(id, data, rest), loadRights()]);
    failure = null;
    update(document.getElementById("holder"), describeHolder());
    draw();
  } catch (error) {
    if (error.name === "AbortError") return;
    failure = isExpected(error) ? error.message : `this page has a fault (${error.message})`;
    if (!isExpected(error)) reportError(error);
  }
  showTrouble();
}

addEventListener("perflane:refresh", refresh);
addEventListener("visibilitychange", refresh);
addEventListener("perflane:redraw", draw);
addEventListener("resize", draw);
document.querySelector(`nav a[href="/${area}"]`).setAttribute("aria-current", "page");

watchDispatcher((cause) => {
  // The banner stays until the page has fresh data.
  [outage, failure] = [cause, cause ?? outage];
  if (cause) return showTrouble();
  // A request from before the outage may never be answered.
  abandonRequests();
  refresh();
});

for (let lastTook = 0; ; ) {
  const [started, served] = [performance.now(), waiting.splice(0)];
  isStale = false;
  if (!data || !document.hidden) await load();
  served.forEach((loaded) => loaded());
  // A page that is slow to load twice in a row asks less often.
  const took = performance.now() - started;
  const pause = failure ? PAUSE_MS : Math.max(PAUSE_MS, 3 * Math.min(took, lastTook));
  lastTook = outage ? 0 : took;
  if (!isStale) await new Promise((resolve) => setTimeout((wake = resolve), pause));
}

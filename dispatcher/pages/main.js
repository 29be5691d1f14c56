// Picks the page that the address names, and keeps it up to date.
//
// A page has `load(id, previous)`, which fetches its data, `title(data)` and `view(data)`.

import { Refusal } from "./api.js";
import * as build from "./build.js";
import * as builds from "./builds.js";
import { update } from "./dom.js";
import * as fleet from "./fleet.js";
import * as series from "./series.js";
import * as trends from "./trends.js";

const PAUSE_MS = 2000;
const PAGES = { "": [fleet], builds: [builds, build], trends: [trends, series] };

const [area, id] = location.pathname.split("/").slice(1);
const page = PAGES[area][id ? 1 : 0];
const trouble = document.getElementById("trouble");
let data;
let isStale = false;
let wake = () => {};

function draw() {
  if (!data) return;
  document.title = `${page.title(data)} · perflane`;
  update(document.getElementById("main"), page.view(data));
}

function refresh() {
  isStale = true;
  wake();
}

async function load() {
  try {
    data = await page.load(id && decodeURIComponent(id), data);
  } catch (error) {
    const cause = error instanceof Refusal ? error.message : "the dispatcher does not answer";
    trouble.textContent = `${data ? "This page is out of date" : "Nothing to show"}: ${cause}.`;
    trouble.hidden = false;
    document.getElementById("loading")?.remove();
    return;
  }
  trouble.hidden = true;
  draw();
}

addEventListener("perflane:refresh", refresh);
addEventListener("visibilitychange", refresh);
addEventListener("perflane:redraw", draw);
addEventListener("resize", draw);
document.querySelector(`nav a[href="/${area}"]`).setAttribute("aria-current", "page");

for (;;) {
  const started = performance.now();
  isStale = false;
  if (!data || !document.hidden) await load();
  // A page that is slow to load asks less often.
  const pause = Math.max(PAUSE_MS, 3 * (performance.now() - started));
  if (!isStale) await new Promise((resolve) => setTimeout((wake = resolve), pause));
}

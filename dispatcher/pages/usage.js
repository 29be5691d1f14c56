// Worker-hours and their cost.

import { choose, get, redraw, setting } from "./api.js";
import { dayChooser, days, describeDays } from "./days.js";
import { bar, empty, h, section, select, some, table, tiles } from "./dom.js";
import { capital, number, share } from "./format.js";

const DIVISIONS = ["project", "lane", "author", "project,task", "project,lane,author,task"];
const shown = { rows: 50 };

const division = () => setting("by") ?? DIVISIONS[0];
const price = (cost) => cost?.toLocaleString(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 2 });

export const load = () => get(["usage"], { ...days(), by: division() });
export const title = () => "Usage";

export function view(report) {
  const { by, total } = report;
  const [rows, more] = some(report.rows, shown, "rows", redraw);
  const row = (one) => {
    const part = total.worker_hours && one.worker_hours / total.worker_hours;
    return [
      ...by.map((key) => one[key] ?? "(none)"),
      [bar(share(part), [["tests", part]]), h("small", share(part))],
      one.tests.toLocaleString(), number(one.worker_hours), total.host_hours > 0 && number(one.host_hours), price(one.cost),
    ];
  };
  const headings = [...by.map(capital), "Share of worker time", "Tests>", "Worker-hours>", "Host-hours>", "Cost>"];
  const divisions = [...new Set([...DIVISIONS, division()])].map((keys) => [keys, `By ${keys.replaceAll(",", ", ")}`]);
  const controls = h("div.controls", select("Division", divisions, division(), (by) => choose({ by })), dayChooser());
  return [
    h("h1", title()),
    h("p.subtitle", describeDays(report)),
    tiles([["Tests", total.tests.toLocaleString()], ["Worker-hours", number(total.worker_hours)], ["Host-hours", number(total.host_hours)], ["Cost", price(total.cost)]]),
    section("usage", "The most worker-hours first", controls,
      rows.length ? table(headings, rows.map(row)) : empty("No build has ended in these days."), more,
      total.cost === null && rows.length > 0 && h("p", h("small", "Set ", h("code", "prices"), " in lanes.yml to see costs."))),
  ];
}

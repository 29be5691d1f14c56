// The tests that pass only on a retry, or fail in quarantine.

import { address, get, narrow, redraw, setting } from "./api.js";
import { dayChooser, days, describeDays } from "./days.js";
import { empty, h, link, search, section, some, table } from "./dom.js";
import { count, dotted, matcher } from "./format.js";

const shown = { tests: 50 };

export const load = () => get(["flaky"], days());
export const title = () => "Flaky tests";

export function view(report) {
  const fits = matcher(setting("find"));
  const found = report.tests.filter((one) => fits(one.test, one.project, one.task));
  const [tests, more] = some(found, shown, "tests", redraw);
  const row = (one) => [
    [one.test, h("small", dotted(one.project, one.task))],
    one.flaky.toLocaleString(), one.failed_in_quarantine.toLocaleString(), one.builds.toLocaleString(),
    one.last_build && link(address(["builds", one.last_build], { find: one.test }), h("span.id", one.last_build)),
  ];
  const none = report.tests.length
    ? empty("No test matches.")
    : empty("No test was flaky in these days. One shows here when it fails and then passes, in a task with ", h("code", "retries"), ", or fails in ", h("code", "quarantine"), ".");
  const rows = table(["Test", "Passed on a retry>", "Failed in quarantine>", "Builds>", "Last seen in>"], tests.map(row));
  const controls = h("div.controls", search("Find tests", setting("find"), narrow("find")), dayChooser());
  return [
    h("h1", title()),
    h("p.subtitle", describeDays(report)),
    section("tests", count(found.length, "test"), controls, found.length ? rows : none, more),
  ];
}

// Choosing the days that a report covers.

import { choose, setting } from "./api.js";
import { select } from "./dom.js";

const PERIODS = [["1d", "Since yesterday"], ["7d", "7 days"], ["30d", "30 days"], ["90d", "90 days"], ["365d", "A year"]];

export const days = () => ({ since: setting("since") ?? "30d", until: setting("until"), project: setting("project") });

export function dayChooser() {
  const { since } = days();
  const known = PERIODS.some(([value]) => value === since) ? PERIODS : [[since, `Since ${since}`], ...PERIODS];
  return select("Period", known, since, (since) => choose({ since }));
}

export function describeDays({ since, until }) {
  return `${setting("project") ? `${setting("project")} · ` : ""}builds accepted from ${since} to ${until}, in UTC`;
}

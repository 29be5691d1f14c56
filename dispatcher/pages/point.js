// What is known of one point of a graph, and taking its builds out of the history or back in.

import { action, actions } from "./actions.js";
import { address, send } from "./api.js";
import { badge, h, link } from "./dom.js";
import { forEach } from "./each.js";
import { count, dotted, machines, moment, number, short } from "./format.js";
import { withUnit } from "./overlays.js";
import { may } from "./rights.js";
import { held, heldRevision, hold, inView, release } from "./zoom.js";

export const buildLink = (id) => link(address(["builds", id]), id);

function exclude(label, about, builds, series) {
  const names = builds.length > 1 ? `the ${builds.length} builds of ${about}` : `build ${builds[0]}`;
  const question = `Exclude ${names}? That takes all its metrics out of their graphs, changes and comparisons, until it is included again.`;
  // The point is held first, so that it can be included again from the same place.
  const run = async () => {
    hold(series, held(series) ?? inView(series)[1]);
    await forEach(builds, { things: "builds", done: "excluded" }, (id) => send("PUT", ["trends", "exclusions", id]));
    return `Excluded ${names}.`;
  };
  return may.administer() && action(label, { about, question, run });
}

export function include({ build }) {
  const run = async () => {
    const { series } = await send("DELETE", ["trends", "exclusions", build]);
    return `Build ${build} counts again, in ${series.toLocaleString()} series.`;
  };
  return may.administer() && action("Include", { about: `build ${build}`, run });
}

function counted({ point, oldMachines }, series) {
  const { values, builds } = point;
  const sorted = values.toSorted((a, b) => a - b);
  const runs = values.length > 1 && `median of ${count(values.length, "run")} from ${number(sorted[0])} to ${number(sorted.at(-1))}`;
  const build = (id) => h("li", { "data-key": id }, h("span", "Build ", buildLink(id)), builds.length > 1 && exclude("Exclude", `build ${id}`, [id], series));
  return [
    h("small", dotted(...point.tags, moment(point.time), runs, !oldMachines && machines(point.machines), !builds.length && "imported, so it has no build to open or exclude")),
    oldMachines && h("small", `The machine changed here, from ${oldMachines} to ${machines(point.machines)}`),
    builds.length > 0 && h("ul", builds.map(build)),
  ];
}

/** Of the held point, or else of the last one in view. Pointing at the graph never changes it. */
export function readout(series, others) {
  const place = held(series) ?? inView(series)[1];
  const slot = series.slots[place];
  const { point, revision, excluded } = slot;
  const isHeld = held(series) !== undefined;
  const other = (overlay) => {
    const there = overlay.slots[overlay.placeOf(revision)]?.point;
    return h("small", `${overlay.metric} (${dotted(overlay.test, count(overlay.threads, "thread"))}): ${there ? withUnit(there.value, overlay) : "no point here"}`);
  };
  const left = (build) =>
    h("li", { "data-key": build.build }, h("span", badge("excluded"), " Build ", buildLink(build.build), build.value !== null && ` measured ${withUnit(build.value, series)}`), include(build));
  const letGo = () => {
    release(series);
    document.querySelector(".chart").focus({ preventScroll: true });
  };
  return h("div.readout", { id: "readout" },
    h("div", { "aria-live": "polite" },
      heldRevision() && !isHeld && h("p.notice", `This series has no point at ${heldRevision()}.`),
      h("div", isHeld && [badge("held"), " "], point ? h("strong", withUnit(point.value, series)) : "No build counts", " at ", h("span.id", short(revision))),
      point && counted(slot, series),
      excluded.length > 0 && h("ul.left-out", excluded.map(left)),
      others.map(other)),
    actions(
      point?.builds.length > 0 && exclude("Exclude point", short(revision), point.builds, series),
      isHeld && h("button", { "data-key": "release", onclick: letGo }, "Let go")));
}

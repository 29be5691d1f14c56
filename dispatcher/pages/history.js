// Fetches a series, and lays its revisions out from left to right.

import { get } from "./api.js";
import { machines } from "./format.js";

/** A release on another branch moves a baseline, and the summary does not show that. */
const LONGEST_REUSE_MS = 60_000;

/** Gives `previous` itself while the series is unchanged, so that nothing is fetched or drawn again. */
export async function loadSeries(id, previous) {
  const summary = JSON.stringify(await get(["trends", "series", id], { points: false }));
  if (previous?.summary === summary && Date.now() - previous.fetched < LONGEST_REUSE_MS) return previous;
  const series = { points: [], baselines: [], excluded: [], notes: [], ...(await get(["trends", "series", id])) };
  const slots = slotsOf(series);
  return { ...series, slots, placeOf: finder(slots), summary, fetched: Date.now() };
}

/**
 * One slot for each revision. It has a `point` unless all its builds are `excluded`, and `oldMachines`
 * if the last point that names its machines ran on others.
 */
function slotsOf({ points, excluded }) {
  const byPosition = Map.groupBy(excluded, (build) => build.position);
  let known;
  return [...points, null].flatMap((point, position) => {
    const builds = Map.groupBy(byPosition.get(position) ?? [], (build) => build.revision);
    const own = builds.get(point?.revision) ?? [];
    builds.delete(point?.revision);
    const gaps = [...builds].map(([revision, excluded]) => ({ revision, excluded }));
    if (!point) return gaps;
    const ranOn = machines(point.machines);
    const oldMachines = ranOn && ranOn !== known ? known : undefined;
    known = ranOn || known;
    return [...gaps, { revision: point.revision, point, excluded: own, oldMachines }];
  });
}

/** Finds the place of a revision, also from a shorter or longer form of its hash. */
function finder(slots) {
  const exact = new Map(slots.map((slot, place) => [slot.revision, place]));
  const isHash = (text) => /^[0-9a-f]{7,}$/i.test(text) && (text.length >= 40 || /\D/.test(text));
  const byStart = Map.groupBy(exact.keys(), (revision) => revision.slice(0, 7).toLowerCase());
  const isSame = (one, other) => {
    const [shorter, longer] = one.length < other.length ? [one, other] : [other, one];
    return isHash(longer) && longer.toLowerCase().startsWith(shorter.toLowerCase());
  };
  const alike = (revision) => byStart.get(revision.slice(0, 7).toLowerCase())?.find((known) => isSame(known, revision));
  return (revision) => (revision ? (exact.get(revision) ?? exact.get(alike(revision))) : undefined);
}

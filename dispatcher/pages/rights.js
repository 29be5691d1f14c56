// What the token may do. The dispatcher decides; this only keeps useless buttons off the page.

import { get } from "./api.js";

let rights;

export async function loadRights() {
  rights ??= await get(["rights"]);
}

const mayUse = (lane) => rights.lanes?.includes(lane) ?? true;

export const may = {
  /** Drain workers, triage changes and exclude points. */
  administer: () => rights.admin && !rights.lanes,
  submit: () => rights.submit,
  /** Pause a lane, or promote its builds. */
  manage: (lane) => rights.admin && mayUse(lane),
  /** Cancel, retry or resume a build or a bisection. */
  steer: ({ lane, submitter }) => mayUse(lane) && (rights.admin || (rights.submit && submitter === rights.name)),
};

/** Null if the token may use every lane. */
export const ownLanes = () => rights.lanes;

/** Whether commands need a token too. */
export const needsToken = () => rights.needs_token;

export function describeHolder() {
  if (!rights.name) return null;
  const role = rights.admin ? "admin" : rights.submit ? "may read and submit" : "may only read";
  return `${rights.name} · ${role}${rights.lanes ? ` in ${rights.lanes.join(", ")}` : ""}`;
}

// Notices when the dispatcher stops answering, however long a page's own requests may take.

import { sleep } from "./api.js";

const PAUSE_MS = 2000;
const PAUSE_IN_OUTAGE_MS = 500;
const PATIENCE_MS = 4000;

/** Null if the dispatcher is well. */
async function probe() {
  try {
    const response = await fetch(`${location.origin}/healthz`, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? null : (await response.json()).error;
  } catch {
    return "the dispatcher does not answer";
  }
}

/** Calls `changed` with the cause of an outage, and with null at its end. */
export async function watchDispatcher(changed) {
  for (let last = null; ; ) {
    await sleep(last ? PAUSE_IN_OUTAGE_MS : PAUSE_MS);
    if (document.hidden) continue;
    const cause = await probe();
    if (cause !== last) changed(cause);
    last = cause;
  }
}

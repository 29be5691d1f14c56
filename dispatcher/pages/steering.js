// Cancelling, retrying and promoting a build.

import { action, actions } from "./actions.js";
import { address, post } from "./api.js";
import { link } from "./dom.js";
import { count, dotted } from "./format.js";
import { may } from "./rights.js";

export const isBad = (test) => test.status === "failed" || test.status === "error";
export const hasFailures = ({ counts, failed_checks }) => counts.failed + counts.error + failed_checks > 0;

/** In a list, only open builds have buttons. */
export function steering(build, { retries }) {
  const about = `build ${build.id}`;
  const tell = (verb, query) => post(["builds", build.id, verb], undefined, query);
  const cancel = async () => {
    const { status } = await tell("cancel");
    return status === "cancelled" ? `Build ${build.id} is cancelled.` : `Build ${build.id} had already ended: ${status}.`;
  };
  const promote = async () => `Build ${build.id} is now first in lane ${(await tell("promote")).lane}.`;
  const retry = (query) => async () => {
    const { id, test_count } = await tell("retry", query);
    return ["Build ", link(address(["builds", id]), id), ` runs ${count(test_count, "test")} again.`];
  };
  const isOpen = !build.ended_at && build.status !== "cancelled";
  const mayRetry = retries && build.ended_at && may.steer(build);
  const question = `Cancel build ${build.id} (${dotted(build.project, build.branch, build.author)})? Its running tests are stopped, and it cannot be resumed.`;
  return actions(
    isOpen && (build.position ?? Infinity) > 1 && may.manage(build.lane) && action("Promote", { about, run: promote }),
    isOpen && may.steer(build) && action("Cancel", { about, question, yes: "Cancel the build", run: cancel }),
    mayRetry && hasFailures(build) && action("Retry failed", { about: `tests of ${about}`, run: retry({ failed: true }) }),
    mayRetry && action("Retry", { about, run: retry() }));
}

// An action on several things, of which some may fail.

import { Refusal, Silence, isExpected } from "./api.js";

/** Stops at the first failure, and then says how far it came. `done` is a word such as "dismissed". */
export async function forEach(items, { things, done }, act) {
  for (const [finished, item] of items.entries()) {
    try {
      await act(item);
    } catch (error) {
      if (finished === 0 || !isExpected(error)) throw error;
      const rest = error instanceof Silence ? "The next may or may not be, and any others are not" : "The rest are not";
      throw new Refusal(`${error.message}. ${finished} of ${items.length} ${things} ${finished === 1 ? "was" : "were"} ${done}. ${rest}`);
    }
  }
}

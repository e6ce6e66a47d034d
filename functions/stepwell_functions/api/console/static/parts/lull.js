// The pause between two polls for decisions. It lasts while the user is away,
// so that the database can pause.

import { news } from "../core/http.js";
import { isAttended } from "../core/presence.js";

const EVERY_MS = 4000;

/** Resolves after the pause, or earlier if this tab changes a decision or `signal` aborts. */
export function lull(signal) {
  return new Promise((resolve) => {
    const timer = setInterval(() => isAttended() && end(), EVERY_MS);
    function end() {
      clearInterval(timer);
      news.removeEventListener("decisions", end);
      signal.removeEventListener("abort", end);
      resolve();
    }
    news.addEventListener("decisions", end);
    signal.addEventListener("abort", end);
    if (signal.aborted) end();
  });
}

// Polls while work is under way. It waits while the user is away, so that the database can pause.

import { isAbort, mayPass, pause } from "../core/api.js";
import { attended } from "../core/presence.js";
import { toast } from "../core/ui.js";

const FIRST_MS = 400;
const LONGEST_MS = 3000;

/**
 * Returns a function that starts polling, unless it has started. `ask` returns whether to continue.
 */
export function poller(ask, signal) {
  let asking = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (asking) return;
    asking = true;
    try {
      for (let ms = FIRST_MS; wanted; ms = Math.min(1.5 * ms, LONGEST_MS)) {
        await pause(ms, signal);
        await attended(signal);
        wanted = false;
        if (await ask().catch(ifPassing)) wanted = true;
      }
    } catch (error) {
      if (!isAbort(error)) toast(error);
    } finally {
      asking = false;
    }
  };
}

function ifPassing(error) {
  if (mayPass(error)) return true;
  throw error;
}

// A select for how long something lasts before it expires.

import { plural } from "../core/format.js";
import { select } from "../core/ui.js";

const DAYS = [1, 7, 30, 90, 365];

/** The select's name is `days`. Any options that are passed in come first. */
export function expirySelect(...first) {
  const spans = DAYS.map((days) => [days, `In ${plural(days, "day")}`]);
  return select([...first, ["", "Never"], ...spans], { name: "days" });
}

export function expiryIn(days) {
  return days ? new Date(Date.now() + days * 86_400_000).toISOString() : null;
}

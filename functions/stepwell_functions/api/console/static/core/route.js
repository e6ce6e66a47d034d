// Client-side routes. The URL's fragment holds a page's name, its arguments and a query.

import { searchOf } from "./http.js";

/** href("runs", id, {tab: "steps"}) is "#/runs/ID?tab=steps". The query is optional. */
export function href(...parts) {
  const query = typeof parts.at(-1) === "object" ? parts.pop() : null;
  return `#/${parts.map(encodeURIComponent).join("/")}${searchOf(query)}`;
}

/** Opens a page, or draws it again if it is the one that is open. */
export function go(...parts) {
  const before = location.href;
  location.hash = href(...parts);
  if (location.href === before) dispatchEvent(new HashChangeEvent("hashchange"));
}

/**
 * Updates the address without redrawing the page, so that a reload or a link restores its state.
 */
export function remember(...parts) {
  history.replaceState(null, "", href(...parts));
}

export function here() {
  const [, route, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const [name = "", ...args] = route.split("/").filter(Boolean).map(decoded);
  return { name, args, query: Object.fromEntries(new URLSearchParams(search)) };
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // The address was typed by hand, and has a bare %.
  }
}

// Placeholders for content that is loading, is empty, or failed to load.

import { api } from "./api.js";
import { button } from "./controls.js";
import { fill, h } from "./dom.js";
import { isAbort } from "./http.js";
import { icon } from "./icons.js";
import { me } from "./session.js";

export function spinner() {
  return h("div.loading", { role: "status", "aria-label": "Loading" }, h("span.spinner"));
}

/**
 * An empty state. `hint` says how to add content. Further arguments, such as a button, go below.
 */
export function empty(title, hint, ...more) {
  return h("div.empty", h("h2", title), hint && h("p.muted", hint), more);
}

export function failed(error, retry) {
  const title = { 403: "You don't have access to this", 404: "Not found" }[error.status];
  return h(
    "div.empty.failed",
    { role: "alert" },
    icon("alert"),
    h("h2", title ?? "This didn't load"),
    h("p.muted", error.message),
    error.status === 403 && h("p.muted", `Your role is ${me().role}.`),
    retry && !title && button("Retry", retry, { icon: "retry" }),
  );
}

/**
 * Shows a spinner, then the result of `draw`. `.reload()` keeps the old content
 * until the new is ready.
 */
export function load(draw) {
  const node = h("div.stack", spinner());
  let latest = 0;
  node.reload = async () => {
    const turn = ++latest;
    const content = await drawn(draw, node.reload);
    if (turn === latest) keepingFocus(node, () => fill(node, content));
  };
  queueMicrotask(node.reload); // The load is deferred so that `draw` can refer to the node.
  return node;
}

/**
 * One of the API's lists, with "Show more". `draw(items)` gets all the items so far. `query` may be
 * a function, which `.reload()` asks again. Options: {query, signal, empty: a node or a function}.
 */
export function paged(path, draw, { query, signal, empty: none = empty("Nothing here yet") } = {}) {
  return load(async () => {
    const filters = valueOf(query);
    const next = (cursor) => api.get(path, { ...filters, cursor }, { signal });
    const first = await next();
    return first.items.length || first.next ? growing(first, next, draw) : valueOf(none);
  });
}

function keepingFocus(node, redraw) {
  const focused = node.querySelector("a:focus")?.href;
  redraw();
  if (focused) [...node.querySelectorAll("a")].find((it) => it.href === focused)?.focus();
}

function growing({ items, next: cursor }, next, draw) {
  const list = h("div.stack", draw(items));
  const more = button("Show more", async () => {
    const page = await next(cursor);
    [items, cursor] = [[...items, ...page.items], page.next];
    fill(list, draw(items));
    if (!cursor) more.parentNode.remove();
  });
  return [list, cursor && h("div.row.center", more)];
}

function valueOf(given) {
  return typeof given === "function" ? given() : given;
}

async function drawn(draw, retry) {
  try {
    return await draw();
  } catch (error) {
    if (isAbort(error)) return spinner();
    if (error.name !== "ApiError") console.error(error);
    return failed(error, retry);
  }
}

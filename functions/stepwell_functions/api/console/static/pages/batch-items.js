// A batch's items, each with its result or the reason why it failed.

import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { asText, usd } from "../core/format.js";
import { href } from "../core/route.js";
import { badge, button, code, dialog, empty, notice, paged } from "../core/ui.js";
import { select, table } from "../core/ui.js";
import { RunFiles } from "../parts/files.js";
import { filters } from "../parts/filters.js";

const STATUSES = [["", "All items"], "pending", "running", "succeeded", "failed"];
const COLUMNS = [
  { label: "Item", cell: nameOf },
  { label: "Status", cell: (item) => badge(item.status) },
  { label: "Result", cell: result },
  { label: "Cost", class: "number", cell: (item) => usd(item.usd) },
  { label: "", class: "actions", cell: details },
];

/** Gives {node, filter(), refresh(batch)}. */
export function itemList(id, query, signal) {
  const status = select(STATUSES, { name: "status", "aria-label": "Items" });
  const form = filters(["batches", id], query, () => list.reload(), status);
  let pages = 0;
  const draw = (items) => (pages++, table(COLUMNS, items, { label: "Items" }));
  const asked = () => ((pages = 0), form.values());
  const none = () => empty(`No ${status.value} items`);
  const list = paged(path`batches/${id}/items`, draw, { query: asked, signal, empty: none });
  // Until the batch ends, the list is not reloaded while the user has paged or has focus in it.
  const isInUse = () => pages > 1 || list.contains(document.activeElement);
  const refresh = (batch) => (batch.finished_at || !isInUse()) && list.reload();
  return { node: h("div.stack", form, list), filter: form.values, refresh };
}

const start = (text, size) => (text.length > size ? `${text.slice(0, size)}…` : text);

// An unnamed item has a generated name (batch id and number), so its input is shown instead.
function nameOf({ n, name, input }) {
  if (name && !/^bat_\w+\.\d+$/.test(name)) return name;
  return [h("span.muted", `${n}. `), input != null && start(asText(input), 60)];
}

function result({ error, output }) {
  if (error) return h("span.prewrap", start(error.message, 300));
  return output != null && h("span.muted.prewrap", start(asText(output), 140));
}

function details(item) {
  return button("Details", () => open(item), { kind: "small" });
}

function open({ n, name, error, fields, input, output, files, run }) {
  const parts = Object.entries({ Row: fields, Input: input, Output: output });
  dialog(
    name || `Item ${n}`,
    { wide: true },
    error && notice("bad", error.message),
    parts.map(([title, value]) => value != null && [h("h3", title), code(value)]),
    new RunFiles(run, files).node,
    run && h("a", { href: href("runs", run) }, "Open its run"),
  );
}

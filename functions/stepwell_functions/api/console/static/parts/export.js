// Buttons that save all of a list as a file.

import { download } from "../core/api.js";
import { button, toast } from "../core/ui.js";

const FORMATS = { csv: "CSV", jsonl: "JSON Lines" };

/** `query()` gives the filters that hold at the time of the click. */
export function exportButtons(path, name, query) {
  return Object.entries(FORMATS).map(([format, label]) => {
    const save = () => exportList(path, name, format, query());
    return button(label, save, { icon: "download", "aria-label": `Export as ${label}` });
  });
}

/** A filtered export says so on the page and in its file's name, so it isn't taken for the whole. */
async function exportList(path, name, format, query) {
  const filters = Object.entries(query).filter(([, value]) => value);
  const file = `${name}${filters.length ? "-filtered" : ""}.${format}`;
  await download(path, file, { ...query, format });
  const conditions = filters.map(([key, value]) => `${key}: ${value}`).join(", ");
  if (conditions) toast(`Exported only the rows that match the filters (${conditions}).`);
}

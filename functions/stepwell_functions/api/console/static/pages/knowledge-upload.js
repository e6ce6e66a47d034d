// Uploads picked or dropped files. Each can fail separately, and is unlisted once it is stored.

import { api, path, upload } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { badge, button, icon, iconButton } from "../core/ui.js";

const BODY_BYTES = 4_000_000; // In base64, this still fits in a Lambda's request.
const HINT =
  "Markdown, text, HTML, PDF, DOCX, PPTX, XLSX, CSV or JSON. A file replaces one of the same name.";

export function uploader(base, onsent) {
  const list = h("ul.stack.tight.knowledge-uploads", { "aria-live": "polite" });
  let queue = Promise.resolve();
  const take = (file, isFolder) => {
    const row = list.appendChild(h("li.row"));
    if (isFolder) return refuse(row, file, "It is a folder. Open it, and drop its files.");
    show(row, file, badge("waiting"));
    queue = queue.then(() => send(base, file, row, onsent));
  };
  return h("div.stack.tight", dropZone(take), list);
}

function dropZone(take) {
  const onchange = () => {
    [...picker.files].forEach((file) => take(file, false));
    picker.value = ""; // So that the same file can be chosen again.
  };
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange });
  const mark = (over) => (event) => {
    event.preventDefault();
    zone.classList.toggle("over", over);
  };
  const ondrop = (event) => {
    mark(false)(event);
    const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
    items.forEach((item) => take(item.getAsFile(), item.webkitGetAsEntry()?.isDirectory));
  };
  const zone = h(
    "div.row.knowledge-drop",
    { ondragover: mark(true), ondragleave: mark(false), ondrop },
    h("div.grow", h("strong", "Drop files here"), h("p.muted", HINT)),
    button("Choose files", () => picker.click(), { kind: "primary", icon: "upload" }),
    picker,
  );
  return zone;
}

async function send(base, file, row, onsent) {
  show(row, file, badge("sending", "busy"));
  try {
    await put(path`knowledge/${base}/documents/${file.name}`, file);
  } catch (error) {
    return refuse(row, file, error.message);
  }
  row.remove();
  onsent();
}

async function put(route, file) {
  if (file.size <= BODY_BYTES) return api.put(route, file, { wait: 0 });
  const sent = await upload(file, { inline: false });
  return api.put(route, undefined, { upload: sent.upload, wait: 0 });
}

function refuse(row, file, reason) {
  const dismiss = iconButton("close", `Dismiss ${file.name}`, () => row.remove());
  show(row, file, h("span.muted", reason), badge("failed"), dismiss);
}

function show(row, file, ...state) {
  fill(row, icon("file"), h("span.grow.truncate", file.name), state);
}

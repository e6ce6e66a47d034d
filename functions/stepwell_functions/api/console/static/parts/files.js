// Shows a run's files. A picture is shown in place, and a click downloads any file.

import { download, path, request } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { bytes } from "../core/format.js";
import { button } from "../core/ui.js";

// SVG is left out, because it can hold scripts that would run if the picture were opened in a tab.
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const LARGEST_PICTURE = 10_000_000; // A larger picture is fetched only when it is asked for.

export class RunFiles {
  node = h("div.file-list");
  #runId;
  #chips = new Map();

  constructor(runId, files = []) {
    this.#runId = runId;
    this.add(files);
  }

  /** Adds the files that are new. A file is drawn again once its size or type is known. */
  add(files) {
    for (const file of files) {
      const shown = this.#chips.get(file.id);
      const facts = `${file.size} ${file.media_type}`;
      if (shown?.facts === facts) continue;
      const node = chip(this.#runId, file);
      if (shown) shown.node.replaceWith(node);
      else this.node.append(node);
      this.#chips.set(file.id, { node, facts });
    }
  }
}

/** Returns the files that came with a run's input. */
export function inputFiles(run) {
  return run.attachments.filter((file) => file.origin === "input");
}

export function fileCaption({ name, size }) {
  return [h("span.truncate", name), size != null && h("small.muted", bytes(size))];
}

function chip(runId, file) {
  const route = path`runs/${runId}/attachments/${file.id}`;
  const options = { kind: "file-chip", icon: "download", title: `Download ${file.name}` };
  const node = button(fileCaption(file), () => download(route, file.name), options);
  const isPicture = PICTURES.includes(file.media_type) && file.size && file.size <= LARGEST_PICTURE;
  // If the picture fails to load, the file's name is still shown.
  if (isPicture) showPicture(node, route, file).catch(() => {});
  return node;
}

async function showPicture(node, route, { name, media_type: type }) {
  const src = URL.createObjectURL(new Blob([await (await request("GET", route)).blob()], { type }));
  const image = h("img", { src, alt: name });
  await image.decode().finally(() => URL.revokeObjectURL(src));
  fill(node, image, h("span.file-caption", [...node.childNodes]));
}

// Shows attachments, both those that are waiting to be sent and those of a run.

import { download, path, request, upload } from "../../core/api.js";
import { fill, h } from "../../core/dom.js";
import { bytes } from "../../core/format.js";
import { button, icon, iconButton, toast } from "../../core/ui.js";

const MOST_FILES = 20;
const MOST_BYTES = 20_000_000;
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export class Tray {
  node = h("div.chat-files");
  files = [];

  add(files) {
    for (const file of files) {
      const problem = refusal(file, this.files);
      if (problem) toast(new Error(`${file.name} ${problem}`));
      else this.#hold([...this.files, file]);
    }
  }

  remove(files) {
    this.#hold(this.files.filter((file) => !files.includes(file)));
  }

  #hold(files) {
    this.files = files;
    fill(this.node, files.map((file) => this.#chip(file)));
  }

  #chip(file) {
    const remove = iconButton("close", `Remove ${file.name}`, () => this.remove([file]));
    return h("span.chat-chip", icon("file"), caption(file), remove);
  }
}

/** Uploads the files, and returns them as the `attachments` of a run request. */
export function uploaded(files, user) {
  const one = async (file) => ({ ...(await upload(file, { user })), media_type: typeOf(file) });
  return Promise.all(files.map(one));
}

export function attachmentsOf(run, origin) {
  return run.attachments.filter((file) => file.origin === origin).map((it) => stored(run.id, it));
}

// Only audio and plain text use the browser's media type. For other files, the server's detection
// from the name and the bytes is more reliable.
function typeOf({ type }) {
  return /^(audio\/|text\/plain$)/.test(type) ? type : undefined;
}

function refusal({ size }, held) {
  const total = held.reduce((sum, file) => sum + file.size, size);
  if (!size) return "is empty.";
  if (held.length === MOST_FILES) return `does not fit: a message takes ${MOST_FILES} files.`;
  return total > MOST_BYTES && `does not fit: a message takes ${bytes(MOST_BYTES)} of files.`;
}

function caption({ name, size }) {
  return [h("span.truncate", name), size != null && h("small.muted", bytes(size))];
}

function stored(runId, file) {
  const route = path`runs/${runId}/attachments/${file.id}`;
  const options = { kind: "chat-chip", icon: "file", title: `Download ${file.name}` };
  const node = button(caption(file), () => download(route, file.name), options);
  // If the picture fails to load, the file's name is still shown.
  if (file.size && PICTURES.includes(file.media_type)) picture(node, route, file).catch(() => {});
  return node;
}

async function picture(node, route, { name, media_type: type }) {
  const src = URL.createObjectURL(new Blob([await (await request("GET", route)).blob()], { type }));
  const image = h("img", { src, alt: name });
  await image.decode().finally(() => URL.revokeObjectURL(src));
  fill(node, image);
}

// Edits one prompt, globally or for one agent or strategy, starting from its live text.

import { api, parseJson, path, unlessMissing } from "../../core/api.js";
import { fill, h } from "../../core/dom.js";
import { go, href, remember } from "../../core/route.js";
import {
  button, card, code, confirm, field, form, load, page, tabs, toast,
} from "../../core/ui.js";
import { editing } from "../../parts/editing.js";
import { history, versionName } from "../../parts/versions.js";

const SYNTAX = /(?<comment>\{#.*?#\})|(?<key>\{%.*?%\})|(?<tag>\{\{.*?\}\})/g;

export async function promptPage(name, { agent, strategy, tab }, signal) {
  const folder = agent ? `agents/${agent}/` : strategy ? `strategies/${strategy}/` : "";
  const at = { name, id: folder + name, route: path`prompts/${name}`, place: { agent, strategy } };
  const live = await api.get(at.route, at.place, { signal }).catch(unlessMissing);
  const template = templatePanel(at, live?.template ?? "", signal);
  const panels = { Template: () => template, Versions: () => versions(at, live, signal) };
  const onselect = (chosen) => remember("prompts", name, { ...at.place, tab: chosen });
  const reach = agent ? `For the agent ${agent}. ` : strategy && `For the strategy ${strategy}. `;
  const hint = [reach, live ? provenance(at, live) : "Save to create it."];
  const actions = live?.id === at.id && live.origin === "tenant" && removeButton(at);
  const back = ["Prompts", href("prompts")];
  return page(name, { hint, actions, back }, tabs(panels, { selected: tab, onselect }));
}

function provenance({ id }, live) {
  const override = "makes a custom copy that this tenant uses instead.";
  const [now, file] = [`${versionName(live)} is live.`, `prompts/${live.id}.md`];
  if (live.origin === "project") return `${now} Saving leaves ${file} as it is, and ${override}`;
  if (live.origin === "builtin") return `${now} Saving ${override}`;
  if (live.id !== id) return `It has the broader prompt ${live.id}. Saving overrides it here.`;
  return `${now} It hides any file or built-in prompt that it overrides, and no deploy changes it.`;
}

function templatePanel(at, saved, signal) {
  const put = (body, query, options) => api.put(at.route, body, { ...at.place, ...query }, options);
  const preview = previewPanel(at, () => text());
  const { node, text } = editing({
    address: href("prompts", at.name, at.place),
    title: `${at.id}.md`,
    syntax: SYNTAX,
    saved,
    signal,
    saves: {
      "Save as draft": (template) => put({ template, draft: true }),
      Save: (template) => put({ template }),
    },
    check: (template, signal) => put({ template }, { dry_run: true }, { signal }),
    onchecked: (checked) => checked && preview.ask(checked.variables),
    onsaved: (version) => stored(at, version),
  });
  return h("div.editing-split", node, preview.node);
}

/**
 * The preview. A variable keeps its typed value even if it briefly disappears from the template.
 */
function previewPanel({ route, place }, template) {
  const [fields, list, output] = [new Map(), h("div.stack"), h("div", { "aria-live": "polite" })];
  let shown = null;
  const ask = (names) => {
    if (shown === (shown = names.join())) return;
    for (const name of names.filter((name) => !fields.has(name))) {
      fields.set(name, field(name, h("textarea.mono", { name, rows: 1 })));
    }
    fill(list, names.map((name) => fields.get(name)));
  };
  const render = async (typed) => {
    const variables = Object.fromEntries(Object.entries(typed).map(([k, v]) => [k, asValue(v)]));
    fill(output);
    const { text } = await api.post(`${route}/preview`, { variables, template: template() }, place);
    fill(output, code(text));
  };
  const hint = h("small.muted", "A value is JSON or plain text. No model is called.");
  return { node: card("Preview", form("Fill in", render, hint, list), output), ask };
}

function asValue(typed) {
  try {
    const value = parseJson(typed);
    // A number that parsing would change, such as 1.10, stays text.
    return typeof value === "number" && String(value) !== typed.trim() ? typed : value;
  } catch {
    return typed;
  }
}

function versions(at, live, signal) {
  const isLive = (it) => ["id", "origin", "version"].every((key) => it[key] === live?.[key]);
  const rollBack = async ({ version, origin }) =>
    stored(at, await api.post(`${at.route}/rollback`, { version, origin }, at.place));
  return load(async () => {
    const all = await api.get(`${at.route}/versions`, at.place, { signal }).catch(unlessMissing);
    const shown = all?.items.map((it) => ({ ...it, text: it.template, live: isLive(it) }));
    return history(shown ?? [], rollBack);
  });
}

function stored({ name, place }, version) {
  toast(`${versionName(version)} is ${version.draft ? "a draft" : "live"}`);
  go("prompts", name, { ...place, tab: version.draft ? "Versions" : null });
}

function removeButton({ id, route, place }) {
  const detail =
    "Any file or built-in prompt that it hid applies again. If there is none, the runs that " +
    "need it will fail. Its versions are kept.";
  const remove = async () => {
    if (!(await confirm(`Delete the custom ${id}?`, { detail, action: "Delete" }))) return;
    await api.delete(route, place);
    toast(`Deleted ${id}`);
    go("prompts");
  };
  return button("Delete", remove, { kind: "danger" });
}

// The versions of an agent or a prompt: compare any two, and make one live again.

import { fill, h } from "../core/dom.js";
import { when } from "../core/format.js";
import { badge, button, card, confirm, empty, field, select, table } from "../core/ui.js";
import { diff } from "./diff.js";

const ORIGINS = { tenant: "Custom", project: "Project file", builtin: "Built in" };

export const originBadge = (origin) =>
  badge(ORIGINS[origin] ?? origin, origin === "tenant" ? "accent" : "plain");

/** Each origin numbers its versions separately, so the name includes the origin. */
export const versionName = ({ origin, version }) => `${ORIGINS[origin] ?? origin} v${version}`;

/** Versions are {origin, version, created_at, text, live, draft?}, newest first. */
export function history(versions, makeLive) {
  if (!versions.length) return empty("No versions yet", "Every save makes one.");
  const columns = [
    { label: "Version", cell: versionName },
    { label: "Status", cell: standing },
    { label: "Made", cell: (it) => when(it.created_at) },
    { label: "Actions", class: "actions", cell: (it) => rollBackButton(it, makeLive) },
  ];
  const written = versions.filter((it) => it.text !== null);
  const list = table(columns, versions, { label: "Versions" });
  return [written.length > 1 && comparison(written), list];
}

function standing({ live, draft, text }) {
  if (live) return badge("live");
  return text === null ? badge("deleted") : draft && badge("draft", "warn");
}

function rollBackButton(version, makeLive) {
  if (version.live || version.text === null) return null;
  const [action, name] = [version.draft ? "Promote" : "Roll back", versionName(version)];
  const detail = "A copy of it is stored as the newest custom version. Runs under way keep theirs.";
  const ask = async () => {
    if (await confirm(`Make ${name} live?`, { detail, action, danger: false })) {
      await makeLive(version);
    }
  };
  const label = version.draft ? `Promote ${name}` : `Roll back to ${name}`;
  return button(action, ask, { kind: "small", "aria-label": label });
}

function comparison(versions) {
  const options = versions.map((it, n) => [n, versionName(it) + (it.live ? " (live)" : "")]);
  const [from, to] = [1, 0].map((value) => select(options, { value, onchange: draw }));
  const changes = h("div");
  function draw() {
    fill(changes, diff(versions[from.value].text, versions[to.value].text));
  }
  draw();
  return card(null, h("div.filters", field("Compare", from), field("With", to)), changes);
}

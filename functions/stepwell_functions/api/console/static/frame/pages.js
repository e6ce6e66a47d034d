// Lists every page with its file, its place in the menu and who may open it.
// The API enforces access.

import { can, confined } from "../core/session.js";

export const PAGES = {
  chat: { label: "Chat", file: "chat/index.js", role: "member", confined: true },
  inbox: { label: "Inbox", file: "inbox.js", confined: true },
  runs: { label: "Runs", file: "runs/index.js", confined: true },
  overview: { label: "Overview", file: "overview/index.js" },
  agents: { label: "Agents", file: "agents/index.js", group: "Build" },
  prompts: { label: "Prompts", file: "prompts/index.js", group: "Build", role: "admin" },
  tools: { label: "Tools", file: "tools/index.js", group: "Build" },
  knowledge: { label: "Knowledge", file: "knowledge.js", group: "Data" },
  memory: { label: "Memory", file: "memory.js", group: "Data", confined: true },
  schedules: { label: "Schedules", file: "schedules.js", group: "Automate" },
  batches: { label: "Batches", file: "batches.js", group: "Automate" },
  keys: { label: "Keys", file: "keys.js", group: "Access", role: "admin" },
  audit: { label: "Audit log", file: "audit.js", group: "Access", role: "admin" },
  reference: { label: "API reference", file: "reference.js", group: "Access", public: true },
};

/** Returns the reason why the signed-in caller may not open a page, or null if they may. */
export function refusal(page) {
  if (page.public) return null;
  if (page.role && !can(page.role)) return `It needs the role ${page.role}.`;
  if (confined() && !page.confined) return "It is closed to end users and to limited keys.";
  return null;
}

export const permitted = () => Object.entries(PAGES).filter(([, page]) => !refusal(page));
export const firstPage = () => (can("member") ? "chat" : "runs");

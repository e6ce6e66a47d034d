// A filter that selects one agent or all agents.

import { agentNames } from "../core/api.js";
import { h } from "../core/dom.js";
import { select } from "../core/ui.js";

/** Offers `chosen` at once, even if that agent no longer exists, and the others once they load. */
export function agentFilter(chosen, signal) {
  const options = [["", "All agents"], ...(chosen ? [chosen] : [])];
  const node = select(options, { name: "agent", "aria-label": "Agent", value: chosen ?? "" });
  const offer = (names) => {
    const others = names.filter((name) => name !== chosen);
    node.append(...others.map((name) => h("option", { value: name }, name)));
  };
  // Errors are ignored here, because the page's own request shows them.
  agentNames(signal).then(offer, () => {});
  return node;
}

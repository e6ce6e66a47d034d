// Picks the agent and strategy for the next message. If one is blank, the
// project's default applies.

import { h } from "../../core/dom.js";
import { select } from "../../core/ui.js";

export class Pickers {
  #agents;
  #agent;
  #strategy;
  #touched;

  constructor({ agents, strategies, query }, onchange) {
    // Strategies with required parameters are left out, because the chat has no way to supply them.
    const plain = strategies.filter(({ parameters }) => !parameters.required?.length);
    const only = agents.length === 1 ? agents[0].name : null;
    this.#agents = agents;
    this.#agent = picker("Agent", "Any agent", agents, query.agent ?? only);
    this.#strategy = picker("Strategy", "Agent's strategy", plain, query.strategy);
    this.#touched = Boolean(query.agent);
    this.#strategy.hidden = !plain.length;
    this.node = h("div.chat-pickers", { onchange }, this.#agent, this.#strategy);
    this.#agent.addEventListener("change", () => (this.#touched = true));
  }

  get picked() {
    return { agent: this.#agent.value || undefined, strategy: this.#strategy.value || undefined };
  }

  /** The agents that may get the next message: the one that is picked, or else all of them. */
  get candidates() {
    return this.#agents.filter(({ name }) => !this.#agent.value || name === this.#agent.value);
  }

  /** Selects the agent that the session last used, unless the user has picked one. */
  suggest(agent) {
    if (!this.#touched) choose(this.#agent, agent);
  }
}

function picker(label, blank, items, chosen) {
  const node = select([["", blank], ...items.map(({ name }) => name)], { "aria-label": label });
  items.forEach(({ description }, at) => (node.options[at + 1].title = description));
  choose(node, chosen);
  return node;
}

function choose(node, value) {
  if ([...node.options].some((option) => option.value === value)) node.value = value;
}

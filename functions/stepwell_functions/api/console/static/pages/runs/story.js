// Collects what a run's events say and its trace does not: its graphs and its current activity.

import { asText } from "../../core/format.js";

// These events mean that the model call has ended.
const OVER = ["tool.called", "text.done", "run.finished"];

export class Story {
  graphs = new Map(); // Each is a map of its nodes by id.
  calls = new Map(); // By id: arguments, then progress, then the result.
  text = "";
  retrying = null;
  #settled = "";

  hear({ type, data }) {
    if (OVER.includes(type) || type === "text.delta") this.retrying = null;
    switch (type) {
      case "text.delta":
        return void (this.text += data.text);
      case "text.done":
        return void (this.text = this.#settled = `${this.text}\n\n`);
      case "text.reset":
        return void (this.text = this.#settled);
      case "model.retrying":
        return void (this.retrying = data);
      case "graph.node":
        return this.#draw(data);
      case "run.finished":
        return this.#stopNodes();
      case "tool.called":
      case "tool.progress":
      case "tool.result":
        return void this.calls.set(data.id, { ...this.calls.get(data.id), ...data });
    }
  }

  #draw({ graph, id, label, after, state, score, agent, output }) {
    if (!this.graphs.has(graph)) this.graphs.set(graph, new Map());
    const detail = output == null ? null : asText(output);
    const node = { id, label: String(label ?? id), after, state, score, note: agent, detail };
    this.graphs.get(graph).set(id, node);
  }

  /** Marks running nodes as stopped, because a cancellation or a limit sends no event for them. */
  #stopNodes() {
    for (const nodes of this.graphs.values()) {
      for (const [id, node] of nodes) {
        if (node.state === "running") nodes.set(id, { ...node, state: "stopped" });
      }
    }
  }
}

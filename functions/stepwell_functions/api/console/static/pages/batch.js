// One batch: its live progress, its actions and its items.

import { api, can, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { count, duration, usd, when } from "../core/format.js";
import { href } from "../core/route.js";
import { badge, button, card, confirm, dialog, facts, form } from "../core/ui.js";
import { notice, page, progress } from "../core/ui.js";
import { exportButtons } from "../parts/export.js";
import { poller } from "../parts/poll.js";
import { allowanceFields, allowanceIn } from "./batch-form.js";
import { itemList } from "./batch-items.js";

const whole = (number) => number.toLocaleString("en");

export const titleOf = (batch) => batch.source ?? batch.id;

/**
 * The batch's badge. The API says "succeeded" once every item has ended, even
 * if all of them failed.
 */
export function stateOf({ status, counts }) {
  return status === "succeeded" && counts.failed ? badge("finished", "warn") : badge(status);
}

export function bar({ counts: { succeeded, failed, total } }) {
  const done = `${whole(succeeded + failed)} of ${whole(total)}`;
  const words = h("div.muted.truncate", done, failed > 0 && `, ${whole(failed)} failed`);
  return [progress(succeeded + failed, total, "Items done"), words];
}

export async function batchPage(id, query, signal) {
  const route = path`batches/${id}`;
  const [summary, controls] = [h("div.stack"), h("div.row")];
  let batch = await api.get(route, {}, { signal });
  // The items are read after the batch, so that they are never older than its counts.
  const items = itemList(id, query, signal);
  let actions = 0;

  function show(now, before = batch) {
    batch = now;
    fill(summary, overview(now));
    if (!before || stage(now) !== stage(before)) fill(controls, controlsFor(now, act));
    if (before && tally(now) !== tally(before)) items.refresh(now);
    if (!now.finished_at) watch();
  }

  const watch = poller(async () => {
    const asked = actions;
    const now = await api.get(route, {}, { signal });
    if (asked === actions) show(now); // Skip a reply that was requested before the latest action.
  }, signal);

  async function act(verb, body) {
    const now = await api.post(`${route}/${verb}`, body);
    actions++;
    show(now);
  }

  show(batch, null);
  const options = {
    back: ["Batches", href("batches")],
    hint: batch.source && h("span.mono", id),
    actions: [controls, exportButtons(`${route}/export`, id, items.filter)],
  };
  return page(titleOf(batch), options, card(null, summary), items.node);
}

const stage = ({ status, counts }) => `${status} ${counts.failed > 0}`;
const tally = ({ counts, finished_at }) => JSON.stringify([counts, finished_at]);

function overview(batch) {
  const { counts, usage, budget_usd: budget, seconds } = batch;
  return [
    batch.error && notice(batch.status === "failed" ? "bad" : "warn", batch.error.message),
    h("div", bar(batch)),
    facts({
      Status: stateOf(batch),
      Agent: batch.agent,
      Running: `${counts.running} of ${batch.concurrency} at once`,
      Cost: budget ? `${usd(usage.usd)} of ${usd(budget)}` : usd(usage.usd),
      Tokens: count(usage.input_tokens + usage.output_tokens),
      Time: duration(1000 * seconds),
      "To go": batch.status === "running" && estimate(batch),
      Started: when(batch.created_at),
      Results: batch.results,
    }),
  ];
}

// Estimates from the items that succeeded, because a malformed item fails instantly and for free.
function estimate({ counts, usage, seconds }) {
  if (!counts.succeeded) return null;
  const ratio = (counts.pending + counts.running) / counts.succeeded;
  return `About ${duration(1000 * seconds * ratio)} and ${usd(usage.usd * ratio)}`;
}

function controlsFor(batch, act) {
  if (!can("member")) return null;
  const { status, counts } = batch;
  const isOpen = ["running", "paused"].includes(status);
  const goOn = (label, verb, options) =>
    button(label, () => allow(label, batch, (body) => act(verb, body)), options);
  return [
    !["running", "succeeded"].includes(status) && goOn("Resume", "resume", { kind: "primary" }),
    counts.failed > 0 && goOn("Retry failed items", "retry", { icon: "retry" }),
    isOpen && button("Cancel", () => cancel(act), { kind: "danger" }),
  ];
}

async function cancel(act) {
  const detail = "Its runs in flight are stopped. It keeps its results, and can be resumed.";
  if (await confirm("Stop this batch?", { detail, action: "Stop it" })) await act("cancel");
}

function allow(label, batch, goOn) {
  const save = (values) => goOn(allowanceIn(values)).then(() => node.close());
  const fields = allowanceFields(batch, "With what it has spent. Blank leaves it as it is.");
  const node = dialog(label, form(label, save, fields));
}

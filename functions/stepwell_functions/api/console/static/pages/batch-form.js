// The dialog that starts a batch from a table.

import { agentNames, api, randomName, upload } from "../core/api.js";
import { h } from "../core/dom.js";
import { go } from "../core/route.js";
import { dialog, field, form, select } from "../core/ui.js";
import { filledIn } from "../parts/filters.js";

const TABLES = ".csv,.tsv,.xlsx,.xlsm,.jsonl,.ndjson";
const TEMPLATE = "Over a row's columns. Leave it blank if the table has a column named input.";

export async function newBatch() {
  const picker = h("input", { type: "file", accept: TABLES, required: true });
  // One key serves the whole dialog, so that submitting twice creates only one batch.
  const headers = { "Idempotency-Key": randomName() };
  const start = async (values) => {
    const { agent, input, sheet } = filledIn(values);
    const source = { table: await upload(picker.files[0]), sheet };
    const body = { agent, input, source, ...allowanceIn(values) };
    go("batches", (await api.post("batches", body, {}, { headers })).id);
  };
  const agents = select([["", "The project's choice"], ...(await agentNames())], { name: "agent" });
  const input = h("textarea", { name: "input", rows: 2, placeholder: "Classify: {{ subject }}" });
  const fields = [
    field("Table", picker, "CSV, XLSX or JSON Lines. Each row is one run."),
    field("Sheet", h("input", { name: "sheet" }), "Only for a workbook with several sheets."),
    field("Input", input, TEMPLATE),
    field("Agent", agents),
    allowanceFields({ concurrency: 8 }, "For all its runs together. Blank is no limit."),
  ];
  dialog("New batch", form("Start", start, fields));
}

export function allowanceFields({ budget_usd: budget, concurrency }, hint) {
  const number = (name, more) => h("input", { type: "number", name, ...more });
  const dollars = number("budget_usd", { step: "any", min: 0, placeholder: budget });
  return [
    field("Budget in dollars", dollars, hint),
    field("Runs at once", number("concurrency", { min: 1, placeholder: concurrency })),
  ];
}

export function allowanceIn({ budget_usd, concurrency }) {
  const given = Object.entries(filledIn({ budget_usd, concurrency }));
  return Object.fromEntries(given.map(([name, text]) => [name, Number(text)]));
}

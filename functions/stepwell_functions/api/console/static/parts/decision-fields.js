// The fields that settle a decision. Each returns {node, read}, and `read()` gives request fields.

import { parseJson } from "../core/api.js";
import { h, newId } from "../core/dom.js";
import { asText } from "../core/format.js";
import { field } from "../core/ui.js";
import { schemaForm } from "./schema-form.js";

export function argumentsField(given) {
  const value = JSON.stringify(given, null, 2);
  const rows = Math.min(value.split("\n").length + 1, 16);
  const area = h("textarea.mono.decision-edit", { value, rows, spellcheck: false });
  return { node: field("Arguments", area), read: () => ({ arguments: objectIn(area.value) }) };
}

/** An optional text field, whose value is sent as `name`. */
export function wordsField(name, label, hint) {
  const input = h("input", { autocomplete: "off" });
  const read = () => (input.value.trim() ? { [name]: input.value } : {});
  return { node: field(label, input, hint), read };
}

export function answerField(schema, label = "Answer") {
  if (schema.enum) return choice(schema.enum, label);
  if (schema.type === "string") return text(schema, label);
  if (schema.properties) return filledIn(schema, (answer) => ({ answer }));
  const wrapped = { type: "object", properties: { answer: schema }, required: ["answer"] };
  return filledIn(wrapped, ({ answer }) => ({ answer }));
}

function objectIn(json) {
  let value;
  try {
    value = parseJson(json);
  } catch (error) {
    throw new Error(`The arguments are not JSON: ${error.message}`);
  }
  if (value && Object.getPrototypeOf(value) === Object.prototype) return value;
  throw new Error('The arguments must be an object, such as {"name": "value"}.');
}

function choice(options, label) {
  const name = newId();
  const radios = options.map(() => h("input", { type: "radio", name, required: true }));
  const words = options.map((it) => asText(it));
  const node = h("fieldset", { "aria-label": label }, radios.map((it, at) => field(words[at], it)));
  return { node, read: () => ({ answer: options[radios.findIndex((it) => it.checked)] }) };
}

function text({ minLength }, label) {
  const area = h("textarea", { rows: 2, required: minLength > 0 });
  return { node: field(label, area), read: () => ({ answer: area.value }) };
}

function filledIn(schema, asRequest) {
  const form = schemaForm(schema);
  return { node: form.node, read: () => asRequest(form.value()) };
}

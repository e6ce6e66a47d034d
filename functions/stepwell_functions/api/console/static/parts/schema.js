// Reads as much of a JSON Schema as a form needs. The server does the validation.

const MOST_HOPS = 10; // References may go round in a circle.

/**
 * Returns the schema with its $ref resolved, and with "X or null" turned into X with `nullable`.
 */
export function plain(schema, root, hops = 0) {
  if (schema?.constructor !== Object || hops > MOST_HOPS) return {};
  const { $ref, ...own } = schema;
  if ($ref) return { ...plain(target($ref, root), root, hops + 1), ...own };
  const { anyOf, oneOf, allOf, ...rest } = own;
  const all = anyOf ?? oneOf ?? allOf ?? typesOf(own);
  const forms = all.filter((form) => form?.type !== "null");
  const nullable = forms.length < all.length;
  if (forms.length !== 1) return { ...own, nullable };
  const form = plain(forms[0], root, hops + 1);
  return { ...form, ...rest, type: form.type ?? rest.type, nullable };
}

/** Returns [{value, label}] if the schema allows only certain values, and otherwise null. */
export function choicesOf(schema) {
  const listed = schema.enum?.map((value, n) => ({ const: value, title: schema.enumNames?.[n] }));
  const forms = listed ?? schema.oneOf ?? schema.anyOf ?? [schema];
  if (!forms.every((form) => form?.const !== undefined)) return null;
  return forms.map(({ const: value, title }) => {
    const spelt = typeof value === "string" ? value : JSON.stringify(value);
    return { value, label: forms[0] === schema ? spelt : (title ?? spelt) };
  });
}

function typesOf({ type }) {
  return Array.isArray(type) ? type.map((one) => ({ type: one })) : [];
}

function target(ref, root) {
  const keys = ref.split("/").slice(1);
  return keys.reduce((at, key) => at?.[key.replaceAll("~1", "/").replaceAll("~0", "~")], root);
}

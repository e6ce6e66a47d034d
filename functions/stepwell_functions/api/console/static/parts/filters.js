// A list's filters. They are kept in the address, so a reload or a link gives the same list.

import { h } from "../core/dom.js";
import { searchOf } from "../core/http.js";
import { here, remember } from "../core/route.js";

/** A form of named controls, filled from `query`. `.values()` gives those that are not blank. */
export function filters(route, query, onchange, ...controls) {
  const form = h("form.filters", { role: "search" }, controls, h("button", { hidden: true }));
  for (const control of form.elements) {
    if (control.name in query) control.value = query[control.name];
  }
  form.values = () => filledIn(Object.fromEntries(new FormData(form)));
  // Remember the applied filters, because Enter fires both a change and a submit.
  let applied = searchOf(form.values());
  form.onchange = form.onsubmit = (event) => {
    event.preventDefault();
    // Navigating back blurs a field, which fires a change on the page being left.
    if (!isOpen(route)) return;
    if (applied === searchOf(form.values())) return;
    applied = searchOf(form.values());
    remember(...route, form.values());
    onchange();
  };
  form.oninput = ({ target }) => target.type === "search" && !target.value && form.requestSubmit();
  return form;
}

function isOpen(route) {
  const { name, args } = here();
  return String([name, ...args]) === String(route);
}

export function textFilter(name, label, attributes) {
  return h("input", { name, "aria-label": label, placeholder: label, ...attributes });
}

/** A form's values, trimmed, without those that were left blank. */
export function filledIn(values) {
  const trimmed = Object.entries(values).map(([name, value]) => [name, value.trim()]);
  return Object.fromEntries(trimmed.filter(([, value]) => value));
}

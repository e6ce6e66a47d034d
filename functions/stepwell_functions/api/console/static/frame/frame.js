// The frame around every page: a side menu, which becomes a top bar on a phone.

import { h } from "../core/dom.js";
import { href } from "../core/route.js";
import { icon, iconButton } from "../core/ui.js";
import { account } from "./account.js";
import { inboxCount } from "./inbox-count.js";
import { permitted } from "./pages.js";
import { themeToggle } from "./theme.js";

/** Gives {node, main, mark(name of the open page), close()}. */
export function frame(handlers) {
  const life = new AbortController();
  const count = inboxCount(life.signal);
  const main = h("main", { tabindex: -1 });
  const nav = h("nav", { "aria-label": "Pages" }, links(count.node));
  const side = sidebar(nav, account(handlers));
  const mark = (name) => {
    for (const link of nav.querySelectorAll("a")) {
      link.ariaCurrent = link.hash === href(name) ? "page" : null;
    }
    side.unfold(false);
    count.refresh();
  };
  const node = h("div.frame", skipLink(main), side.node, main);
  return { node, main, mark, close: () => life.abort() };
}

/** The frame for a page that needs no key. */
export function publicFrame() {
  const main = h("main", { tabindex: -1 });
  const signIn = h("a.button", { href: href() }, "Sign in");
  const bar = h("header.bar", brand(), themeToggle(), signIn);
  return { node: h("div.frame.public", bar, main), main };
}

export function brand() {
  return h("div.brand", h("span.brand-mark", icon("logo")), "Stepwell");
}

function sidebar(nav, foot) {
  const unfold = (open) => (toggle.ariaExpanded = String(open));
  const toggle = iconButton("menu", "Menu", () => unfold(toggle.ariaExpanded !== "true"));
  const onkeydown = ({ key }) => {
    if (key !== "Escape") return;
    unfold(false);
    toggle.focus();
  };
  const menu = h("div.menu", { onclick: ({ target }) => target.closest("a") && unfold(false) });
  menu.append(nav, foot);
  return { node: h("header.side", { onkeydown }, h("div.bar", brand(), toggle), menu), unfold };
}

function links(count) {
  return permitted().map(([name, { label, group }], at, pages) => [
    group !== pages[at - 1]?.[1].group && h("div.nav-group", group),
    h("a", { href: href(name) }, icon(name), label, name === "inbox" && count),
  ]);
}

// Following a link to #main would leave the page, since the address after the # is the route.
function skipLink(main) {
  const onclick = (event) => {
    event.preventDefault();
    main.focus();
  };
  return h("a.button.skip", { href: "#main", onclick }, "Skip to content");
}

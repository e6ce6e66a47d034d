// Shows the number of pending decisions. It never polls, because that would
// keep the database awake.

import { api } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { news } from "../core/http.js";

const MOST = 99;
// Changes are debounced, because replaying a run's events announces many at once.
const SETTLE_MS = 150;

export function inboxCount(signal) {
  const node = h("span.nav-count", { hidden: true });
  let [timer, latest] = [null, 0];
  const recount = async () => {
    const turn = ++latest;
    // Errors are ignored here, because the page's own request fails too and shows the reason.
    const page = await api.get("decisions", { limit: MOST }, { signal }).catch(() => null);
    if (page && turn === latest) show(node, page);
  };
  const refresh = () => {
    clearTimeout(timer);
    if (!document.hidden) timer = setTimeout(recount, SETTLE_MS);
  };
  news.addEventListener("decisions", refresh, { signal });
  document.addEventListener("visibilitychange", refresh, { signal });
  return { node, refresh };
}

function show(node, { items, next }) {
  fill(node, items.length, next && "+", h("span.sr-only", " waiting")).hidden = !items.length;
}

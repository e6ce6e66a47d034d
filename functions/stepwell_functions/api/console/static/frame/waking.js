// Explains the delay while requests wait for a paused database or an unreachable server.

import { fill, h } from "../core/dom.js";
import { news } from "../core/http.js";

export function wakingBanner() {
  return h(
    "div.waking",
    { role: "status" },
    during("waking", "awake", "The database is waking up. This carries on by itself."),
    during("lost", "found", "Stepwell can't be reached. This carries on when it is back."),
  );
}

function during(begun, ended, words) {
  const place = h("div");
  let waiting = 0;
  const change = (by) => {
    waiting += by;
    fill(place, waiting > 0 && h("div.toast", h("span.spinner"), words));
  };
  news.addEventListener(begun, () => change(1));
  news.addEventListener(ended, () => change(-1));
  return place;
}

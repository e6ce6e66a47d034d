// Line icons on a 24-unit grid. They are decorative, so the element that holds one needs the label.

import { svg } from "./dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const box = (x, y, w, h) =>
  `M${x + 2} ${y}h${w - 4}q2 0 2 2v${h - 4}q0 2-2 2h${4 - w}q-2 0-2-2v${4 - h}q0-2 2-2`;

const PATHS = {
  agents: `${box(4, 8, 16, 12)}M12 8V4h2M9 13v2M15 13v2`,
  alert: `${ring(12, 12, 9)}M12 7.5v5M12 16v.1`,
  attach: "M8 8v8a4 4 0 0 0 8 0V6.5a2.75 2.75 0 0 0-5.5 0V16",
  audit: "M12 3l7.5 3v6q0 6-7.5 9q-7.5-3-7.5-9V6zM9 12l2 2 4-4",
  back: "M14 6l-6 6 6 6",
  batches: "M12 4l9 4.5-9 4.5-9-4.5zM3 12.5l9 4.5 9-4.5M3 16.5l9 4.5 9-4.5",
  chat: "M6 4h12q2 0 2 2v9q0 2-2 2H9l-5 4V6q0-2 2-2",
  check: "M5 12.5l4.5 4.5L19 7",
  close: "M6 6l12 12M18 6L6 18",
  copy: `${box(9, 9, 11, 11)}M5 15q-1 0-1-2V6q0-2 2-2h7q2 0 2 1`,
  down: "M6 9l6 6 6-6",
  download: "M12 4v11M7 10l5 5 5-5M5 20h14",
  edit: "M4 20l1-5L16 4l4 4L9 19zM13 7l4 4",
  file: "M7 3h7l5 5v11q0 2-2 2H7q-2 0-2-2V5q0-2 2-2M14 3v5h5",
  inbox: "M3 13l3-8h12l3 8v4q0 2-2 2H5q-2 0-2-2zM3 13h5l1.5 2.5h5L16 13h5",
  keys: `${ring(8, 15, 4)}M11 12l9-8M16 7.5l3 3`,
  knowledge: "M12 7q-3-3-9-2v13q6-1 9 2q3-3 9-2V5q-6-1-9 2v13",
  leave: "M10 4H6q-2 0-2 2v12q0 2 2 2h4M10 12h10M16 8l4 4-4 4",
  logo: "M3 6h3.5v4.5H10V17h4v-6.5h3.5V6H21",
  memory: "M8 3h8q2 0 2 2v16l-6-4-6 4V5q0-2 2-2",
  menu: "M4 7h16M4 12h16M4 17h16",
  moon: "M20 14.5A8.5 8.5 0 1 1 9.5 4a7 7 0 0 0 10.5 10.5",
  overview: "M5 20v-7M12 20V4M19 20V9",
  plus: "M12 5v14M5 12h14",
  prompts: "M4 6h16M4 11h16M4 16h9M17 15v5",
  reference: "M8 7l-5 5 5 5M16 7l5 5-5 5M13.5 5l-3 14",
  retry: "M20 12a8 8 0 1 1-2.5-5.8L20 8.5M20 4v4.5h-4.5",
  runs: "M4 6h8M8 12h9M13 18h7",
  schedules: `${ring(12, 12, 9)}M12 7v5l3 2`,
  search: `${ring(11, 11, 6.5)}M16 16l4 4`,
  send: "M12 19V5M6 11l6-6 6 6",
  stop: box(6, 6, 12, 12),
  tools: "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  upload: "M12 15V4M7 9l5-5 5 5M5 20h14",
};

export function icon(name) {
  const attributes = { viewBox: "0 0 24 24", "aria-hidden": true };
  return svg("svg.icon", attributes, svg("path", { d: PATHS[name] }));
}

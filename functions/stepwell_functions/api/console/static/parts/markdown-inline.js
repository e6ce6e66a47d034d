// Renders inline Markdown as nodes. HTML stays text, links go only to the web
// or mail, and no image is loaded.

import { h } from "../core/dom.js";

const SCHEMES = ["http:", "https:", "mailto:"];
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', nbsp: "\u00a0" };
const MAX_OPEN_MARKS = 16;

// Each repeat is bounded or stops at the next opening mark, so no text takes quadratic time.
const LABEL = /(?:[^[\]]|\[[^[\]]*\]){0,1000}/.source;
const TARGET = /(?:[^\s()]|\([^\s()]*\)){0,4000}/.source;
const TOKEN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/.source,
    /(?<ticks>`+)(?!`)(?<code>[^]*?[^`])\k<ticks>(?!`)|(?<lone>`+)/.source,
    `(?<image>!?)\\[(?<label>${LABEL})\\]\\((?<target>${TARGET})(?: +"[^"\\n]{0,300}")?\\)`,
    /\[(?<citation>[^[\]\n]+)\]/.source,
    /<(?<angled>(?:https?|mailto):[^\s<>]+)>/.source,
    /\b(?<bare>https?:\/\/(?:[^\s<>()[\]`]|\([^\s()]*\)){1,4000})(?<![.,:;!?'"*_~])/.source,
    /(?<newline>\\?\n|<br ?\/?>)/.source,
    /&(?<entity>amp|lt|gt|quot|nbsp);/.source,
    /(?<marks>\*+|_+|~{2,})/.source,
  ].join("|"),
  "g",
);
const HALF_A_LINK = /!?\[([^[\]]*)\]\([^\s()]*$/;

// With `unfinished`, more text may come: what is open is shown as if it had been closed.
// `cite(label)` gives the node for a `[label]` that names a source, or nothing.
export function inline(source, options = {}) {
  const text = options.unfinished ? source.replace(HALF_A_LINK, "$1") : source;
  const line = new Line();
  let at = 0;
  for (let token; (token = tokenAt(text, at)); ) {
    line.nodes.push(text.slice(at, token.index));
    at = take(line, token, options);
  }
  line.nodes.push(text.slice(at));
  return options.unfinished ? line.closed() : line.nodes;
}

export function webLink(address, ...children) {
  const url = URL.canParse(address) && new URL(address);
  if (!url || !SCHEMES.includes(url.protocol)) return null;
  const attributes = { href: url.href, title: url.href, rel: "noopener noreferrer" };
  return h("a", { ...attributes, target: "_blank" }, children);
}

function tokenAt(text, at) {
  TOKEN.lastIndex = at;
  return TOKEN.exec(text);
}

// Adds the token to the line, and returns where to go on from.
function take(line, { 0: whole, groups, index, input }, options) {
  const end = index + whole.length;
  if (groups.lone && options.unfinished) {
    if (end < input.length) line.nodes.push(h("code", {}, input.slice(end)));
    return input.length;
  }
  if (groups.marks) {
    const mayGrow = options.unfinished && end === input.length;
    if (!mayGrow) line.mark(whole, input[index - 1] ?? " ", input[end] ?? " ");
    return end;
  }
  const node = nodeFor(groups, options);
  line.nodes.push(node ?? (groups.citation ? "[" : whole));
  return !node && groups.citation ? index + 1 : end;
}

function nodeFor(token, options) {
  const address = token.angled ?? token.bare;
  if (address) return options.linked ? null : webLink(address, address);
  if (token.label !== undefined) return link(token, options);
  if (token.code) return h("code", {}, token.code.replace(/^ (.+) $/, "$1"));
  if (token.citation) return options.cite?.(token.citation);
  if (token.newline) return h("br");
  return token.escaped ?? ENTITIES[token.entity];
}

function link({ image, label, target }, { linked }) {
  const words = image ? `Image: ${label || target}` : inline(label || target, { linked: true });
  return (!linked && webLink(target, words)) || h("span", {}, words);
}

// A line's nodes, including emphasis marks that have not yet found their closing mark.
class Line {
  nodes = [];
  #open = [];

  mark(marks, before, after) {
    const opens = leans(marks, before, after);
    const left = leans(marks, after, before) ? this.#close(marks, opens) : marks;
    if (!left) return;
    if (opens && this.#open.length < MAX_OPEN_MARKS) this.#open.push(this.nodes.length);
    this.nodes.push(left);
  }

  closed() {
    while (this.#open.length) this.#wrap(this.#open.length - 1, this.nodes[this.#open.at(-1)]);
    return this.nodes;
  }

  #close(marks, opens) {
    // The ** of *a**b**c* opens, rather than closing the *.
    const pairs = (it) => it[0] === marks[0] && !(opens && it.length + marks.length === 3);
    for (let left = marks; ; ) {
      const depth = this.#open.findLastIndex((at) => pairs(this.nodes[at]));
      if (depth < 0 || !left) return left;
      left = left.slice(this.#wrap(depth, left));
    }
  }

  // Wraps what follows an open mark, and returns how many of `marks` that took.
  #wrap(depth, marks) {
    const at = this.#open[depth];
    const used = Math.min(this.nodes[at].length, marks.length, 2);
    const tag = marks[0] === "~" ? "del" : ["em", "strong"][used - 1];
    this.nodes[at] = this.nodes[at].slice(used);
    this.#open.length = this.nodes[at] ? depth + 1 : depth;
    this.nodes.push(h(tag, {}, this.nodes.splice(at + 1)));
    return used;
  }
}

// Whether marks face the text on their `inner` side. Those of snake_case and 2*3 face neither.
function leans(marks, outer, inner) {
  if (/\s/.test(inner) || (/\d/.test(outer) && /\d/.test(inner))) return false;
  return marks[0] !== "_" || !/[\p{L}\p{N}]/u.test(outer);
}

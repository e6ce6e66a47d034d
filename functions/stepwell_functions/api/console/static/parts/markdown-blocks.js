// Markdown's blocks, read a piece at a time: a paragraph, a list's item, a row, a line of code.
//
// A piece is {node, end, into, next}. It ends before the line `end`, and depends on no line past
// `end + 1`. `into` is the element of an earlier piece that it belongs in, if any. `next` reads the
// following piece of the same block, or gives nothing if the block is over.

import { h } from "../core/dom.js";
import { copyButton } from "../core/ui.js";
import { inline } from "./markdown-inline.js";

const FENCE = /^([ \t]*)(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)/;
const HEADING = /^ {0,3}(#{1,6})(?:[ \t]+|$)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const UNDERLINE = /^ {0,3}(?:(=)={2,}|-{3,}) *$/;
const INDENTED = /^(?: {4}|\t)/;
const QUOTE = /^ *> ?/;
const ITEM = /^([ \t]*)(?:[-*+]|(\d{1,9})[.)])(?:[ \t]+|$)/;
const ALIGNMENT = /^(:?)-+(:?)$/;
const MAX_DEPTH = 12;

const BLOCKS = [
  { starts: (lines, at) => FENCE.test(lines[at]), read: fence },
  { starts: (lines, at) => HEADING.test(lines[at]), read: heading },
  { starts: (lines, at) => RULE.test(lines[at]), read: rule },
  { starts: (lines, at) => QUOTE.test(lines[at]), read: quote },
  { starts: (lines, at) => ITEM.test(lines[at]), read: list },
  { starts: startsTable, read: table },
];

// `next` comes from the piece before these lines. `options` are passed to `inline`.
export function* pieces(lines, options, next = null) {
  for (let at = 0; at < lines.length; ) {
    const piece = next?.(lines, at, options) ?? first(lines, at, options);
    yield piece;
    ({ end: at, next } = piece);
  }
}

export function place(piece, root) {
  if (piece.node) (piece.into ?? root).append(piece.node);
}

function first(lines, at, options) {
  if (isBlank(lines[at])) return { end: at + 1 };
  const block = (options.depth ?? 0) < MAX_DEPTH && blockAt(lines, at);
  const read = block ? block.read : INDENTED.test(lines[at]) ? indented : paragraph;
  return read(lines, at, options);
}

const blockAt = (lines, at) => BLOCKS.find((block) => block.starts(lines, at));
const isBlank = (line) => !line.trim();
const isProse = (lines, at) => !isBlank(lines[at]) && !blockAt(lines, at);
const indentOf = (line) => /^[ \t]*/.exec(line)[0].replaceAll("\t", "    ").length;
const outdent = (line, by) => line.slice(Math.min(by, /^(?:\t| *)/.exec(line)[0].length));

// Only the piece that reaches the end of the text can be half written.
function upTo(end, lines, options) {
  return { ...options, unfinished: options.unfinished && end === lines.length };
}

function endOf(lines, start, goesOn) {
  let end = start + 1;
  while (end < lines.length && goesOn(end)) end++;
  return end;
}

function nested(node, lines, options) {
  const deeper = { ...options, depth: (options.depth ?? 0) + 1 };
  for (const piece of pieces(lines, deeper)) place(piece, node);
  return node;
}

function paragraph(lines, start, options) {
  const end = endOf(lines, start, (at) => isProse(lines, at) && !UNDERLINE.test(lines[at]));
  const text = lines.slice(start, end).map((line) => line.trim());
  const words = inline(text.join("\n"), upTo(end, lines, options));
  // Dashes under one line make it a heading. Under several lines, a model means a horizontal rule.
  const underline = text.length === 1 && UNDERLINE.exec(lines[end] ?? "");
  if (!underline) return { node: h("p", { dir: "auto" }, words), end };
  return { node: h(underline[1] ? "h3" : "h4", { dir: "auto" }, words), end: end + 1 };
}

// Headings start at h3, because the page has its own h1 and h2.
function heading(lines, at, options) {
  const [marks, { length }] = HEADING.exec(lines[at]);
  const text = lines[at].slice(marks.length).trim().replace(/ #+$/, "");
  const words = inline(text, upTo(at + 1, lines, options));
  return { node: h(`h${Math.min(length + 2, 6)}`, { dir: "auto" }, words), end: at + 1 };
}

function rule(lines, at) {
  return { node: h("hr"), end: at + 1 };
}

function quote(lines, start, options) {
  const end = endOf(lines, start, (at) => QUOTE.test(lines[at]));
  const inner = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return { node: nested(h("blockquote"), inner, upTo(end, lines, options)), end };
}

function fence(lines, start) {
  const [, indent, marks, language] = FENCE.exec(lines[start]);
  const closing = new RegExp(`^[ \\t]{0,${indent.length + 3}}${marks[0]}{${marks.length},}\\s*$`);
  const into = h("code");
  function next(lines, at, { unfinished }) {
    const mayClose = unfinished && at === lines.length - 1 && marks.startsWith(lines[at].trim());
    if (mayClose || closing.test(lines[at])) return { end: at + 1 };
    return { node: new Text(`${outdent(lines[at], indent.length)}\n`), end: at + 1, into, next };
  }
  return { node: listing(language, into), end: start + 1, next };
}

// Blank lines are held back until more code shows that they belong to it.
function indented(lines, start) {
  const textOf = (line) => `${line.replace(INDENTED, "")}\n`;
  const into = h("code", {}, textOf(lines[start]));
  const after = (blanks) => (lines, at) => {
    if (isBlank(lines[at])) return { end: at + 1, next: after(`${blanks}\n`) };
    if (!INDENTED.test(lines[at])) return null;
    return { node: new Text(blanks + textOf(lines[at])), end: at + 1, into, next: after("") };
  };
  return { node: listing("", into), end: start + 1, next: after("") };
}

function listing(language, code) {
  const copy = copyButton(() => code.textContent.replace(/\n$/, ""));
  const caption = h("figcaption", {}, h("span", {}, language), copy);
  return h("figure", {}, caption, h("pre", { tabindex: 0 }, code));
}

function list(lines, start, options) {
  const [, , number] = ITEM.exec(lines[start]);
  const into = number ? h("ol", { start: number }) : h("ul");
  function next(lines, at, options) {
    const found = !RULE.test(lines[at]) && ITEM.exec(lines[at]);
    return found && !found[2] === !number ? { ...item(lines, at, options), into, next } : null;
  }
  const { node, end } = item(lines, start, options);
  into.append(node);
  return { node: into, end, next };
}

// Models indent by two under "1. " as often as by three, so two is enough.
function item(lines, start, options) {
  const [marker] = ITEM.exec(lines[start]);
  const isWithin = (line) => isBlank(line) || indentOf(line) >= indentOf(marker) + 2;
  const runsOn = (at) => !isBlank(lines[at - 1]) && isProse(lines, at);
  const end = endOf(lines, start, (at) => isWithin(lines[at]) || runsOn(at));
  const text = ticked(lines[start].slice(marker.length));
  const rest = lines.slice(start + 1, end).map((line) => outdent(line, marker.length));
  return { node: nested(h("li"), [text, ...rest], upTo(end, lines, options)), end };
}

function ticked(text) {
  return text.replace(/^\[ \] /, "☐ ").replace(/^\[x\] /i, "☑ ");
}

function cellsOf(line) {
  const cells = line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/);
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function startsTable(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return false;
  return cellsOf(lines[at + 1]).every((cell) => ALIGNMENT.test(cell));
}

function table(lines, start, options) {
  const sides = cellsOf(lines[start + 1]).map((cell) => {
    const [, left, right] = ALIGNMENT.exec(cell);
    return right ? (left ? ".center" : ".right") : "";
  });
  function row(tag, lines, at, options) {
    const words = cellsOf(lines[at]).map((text) => inline(text, upTo(at + 1, lines, options)));
    return h("tr", {}, words.map((it, column) => h(tag + (sides[column] ?? ""), {}, it)));
  }
  const into = h("tbody");
  function next(lines, at, options) {
    if (!lines[at].includes("|")) return null;
    return { node: row("td", lines, at, options), end: at + 1, into, next };
  }
  const whole = h("table", {}, h("thead", {}, row("th", lines, start, options)), into);
  return { node: h("div.markdown-table", { tabindex: 0 }, whole), end: start + 2, next };
}

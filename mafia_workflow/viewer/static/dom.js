"use strict";
// Building elements. A string always becomes a text node, so nothing that a model wrote is ever read as markup.

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const el = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Options are pairs of a value and a label. An unchanged list is left alone, so that an open menu stays open.
function offer(select, options, chosen) {
  const key = JSON.stringify(options);
  if (select.offered !== key) fill(select, options.map(([value, label]) => el("option", { value }, label)));
  select.offered = key;
  if (chosen != null) select.value = chosen;
  return select;
}

function dataTable(header, rows) {
  const body = rows.map(([name, ...cells]) =>
    el("tr", null, el("th", { scope: "row" }, name), cells.map((cell) => el("td", null, cell))));
  const head = header && el("thead", null, el("tr", null, header.map((name) => el("th", { scope: "col" }, name))));
  return el("div", { class: "scroll" }, el("table", null, head, el("tbody", null, body)));
}

// `fill`, keeping the reader's place: how far things are scrolled, what is open, and what has the focus.
function refill(element, ...children) {
  const all = (selector) => [...element.querySelectorAll(selector)];
  const scrolled = all(".scroll").map((each) => each.scrollLeft);
  const opened = all("details").map((each) => each.open);
  const focused = all("a, button, summary").indexOf(document.activeElement);
  const top = scrollY;
  fill(element, children);
  all("details").forEach((each, n) => { each.open = opened[n] ?? each.open; });
  all(".scroll").forEach((each, n) => { each.scrollLeft = scrolled[n] ?? 0; });
  all("a, button, summary")[focused]?.focus({ preventScroll: true });
  scrollTo(scrollX, top);
}

function download(name, type, content) {
  el("a", { href: URL.createObjectURL(new Blob([content], { type })), download: name }).click();
}

const section = (title, ...content) => el("section", null, el("h3", null, title), content);
// Under a figure's title: which games it counts.
const counted = (words) => el("p", { class: "counts quiet" }, words);
// Words between backticks are set as code.
const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? el("code", null, part) : part));
const titled = (word) => word.charAt(0).toUpperCase() + word.slice(1).replaceAll("_", " ");
const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
const signed = (value, digits = 1) => (value == null ? "–" : `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(digits)}`);
const rounded = (value, digits = 3) => String(Number(value.toPrecision(digits)));
const sum = (values) => values.reduce((total, value) => total + value, 0);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function tally(items) {
  const counts = new Map();
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

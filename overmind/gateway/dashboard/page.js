// Building the page. Text goes in only as text nodes and attributes, so users' names never become markup.

export const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "background") element.style.background = value;
    else element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Content that is the same stays in place, with its focus, selection and scrolling.
export function show(id, ...children) {
  const target = byId(id);
  const next = html("div", {}, ...children);
  if (next.innerHTML !== target.innerHTML) target.replaceChildren(...next.childNodes);
}

export const note = (text) => html("p", { class: "note" }, text);
export const pill = (text, kind = text) => html("span", { class: `pill ${kind}` }, text);
export const row = (cells, attributes = {}) => html("tr", attributes, cells.map((cell) => html("td", {}, cell)));

export const table = (headings, rows) =>
  html("table", {}, html("tr", {}, headings.map((heading) => html("th", {}, heading))), rows);

export const score = (value) => (value == null ? "–" : value.toFixed(4));
export const duration = (seconds) => (seconds < 1 ? `${+(seconds * 1000).toPrecision(2)} ms` : `${+seconds.toPrecision(3)} s`);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

const PALETTE = ["#3f63d8", "#c2410c", "#0f8a6d", "#a23bb8", "#a07400", "#0e7fa8", "#c22f5b", "#5f7d1b", "#6b5bd2", "#7a5c48", "#4b6478", "#8c2f39"];
const colours = new Map();

export function colourOf(engine) {
  if (!colours.has(engine)) colours.set(engine, PALETTE[colours.size % PALETTE.length]);
  return colours.get(engine);
}

// Building elements. Text only ever becomes text nodes, so no name can become markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const item of Object.entries(value)) element.style.setProperty(...item);
    else if (value !== null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

function el(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function button(label, onclick, attributes = {}) {
  return el("button", { type: "button", onclick, ...attributes }, label);
}

function section(id, title, ...children) {
  return el("section", { id, "aria-label": title, tabindex: -1 }, el("h2", {}, title), ...children);
}

function lacking(text) {
  return el("p", { class: "faint lacking" }, text);
}

// Says how to read the figures beside it.
function remark(text) {
  return el("p", { class: "faint remark" }, text);
}

function noteList(notes) {
  return notes.length > 0 && el("ul", { class: "notes" }, notes.map(note => el("li", {}, inert(note))));
}

function swatch(colour) {
  return el("i", { class: "swatch", style: { background: colour } });
}

// One bar of [amount, colour] parts. It is full if they add up to `whole`.
function stack(parts, whole) {
  return el("div", { class: "stack" }, parts.map(([amount, colour]) => el("i", { style: { width: `${(100 * amount) / whole}%`, background: colour } })));
}

// The same, with a legend. Each part is [amount, colour, name, caption].
function stackWithLegend(parts, whole, format) {
  const entry = ([amount, colour, name, caption]) => el("li", { title: caption ?? null },
    swatch(colour), el("b", {}, name), ` ${formatShare(amount / whole)} `, el("span", { class: "faint" }, format(amount)));
  return [stack(parts, whole), el("ul", { class: "legend" }, parts.map(entry))];
}

// A part that opens on a click. `content()` is called only then.
function foldable(summary, isOpen, content) {
  const panel = el("details", { open: isOpen }, el("summary", {}, summary));
  const fill = () => filled(panel, {}, [content()]);
  if (isOpen) fill();
  else panel.addEventListener("toggle", fill, { once: true });
  return panel;
}

function tile(label, figure, remark) {
  return el("div", { class: "tile" }, el("span", {}, label), el("b", {}, figure), remark && el("span", {}, remark));
}

// Shows text beside a point of the window, or hides the tooltip if there is no text.
function showTooltip({ clientX, clientY }, text) {
  const tooltip = document.getElementById("tooltip");
  tooltip.hidden = !text;
  if (!text) return;
  tooltip.textContent = text;
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const [right, bottom] = freeCorner();
  const y = clientY + height + 24 < bottom ? clientY + 16 : Math.min(clientY - 16, bottom - 4) - height;
  tooltip.style.left = `${scrollX + clamp(clientX + 12, 0, right - width - 4)}px`;
  tooltip.style.top = `${scrollY + y}px`;
}

function hideTooltip() {
  showTooltip({}, null);
}

// For the keyboard, which has no pointer: the tooltip is at (x, y) in the element, and is read aloud.
function showTooltipIn(element, x, y, text) {
  const { left, top } = element.getBoundingClientRect();
  showTooltip({ clientX: left + x, clientY: top + y }, text);
  document.getElementById("spoken").textContent = text;
}

// A finger leaves as soon as it is lifted, so its tooltip stays until the next touch.
const HIDES_TOOLTIP = {
  onpointerleave: event => event.pointerType === "touch" || hideTooltip(),
  onblur: hideTooltip,
};

function clamp(value, least, most) {
  return Math.max(least, Math.min(value, most));
}

// The first index below `count` for which `isPast` holds, or `count`.
function firstPast(count, isPast, low = 0) {
  let high = count;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

// The first of the items with the highest score, or null.
function highest(items, score) {
  return items.reduce((best, item) => (best === null || score(item) > score(best) ? item : best), null);
}

function sum(items, value) {
  return items.reduce((total, item) => total + value(item), 0);
}

// Building elements. Text only ever becomes text nodes, so no name can become markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const item of Object.entries(value)) element.style.setProperty(...item);
    else if (value !== null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child || child === 0) element.append(child);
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
  return el("section", { id, "aria-label": title }, el("h2", {}, title), ...children);
}

function lacking(text) {
  return el("p", { class: "faint lacking" }, text);
}

function noteList(notes) {
  return notes.length > 0 && el("ul", { class: "notes" }, notes.map(note => el("li", {}, inert(note))));
}

function tile(label, figure, remark) {
  return el("div", { class: "tile" }, el("span", {}, label), el("b", {}, figure), remark && el("span", {}, remark));
}

function showTooltip(event, text) {
  const tooltip = document.getElementById("tooltip");
  tooltip.hidden = !text;
  if (!text) return;
  tooltip.textContent = text;
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const fitsBelow = event.clientY + height + 24 < innerHeight;
  tooltip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - width - 20)}px`;
  tooltip.style.top = `${event.clientY + (fitsBelow ? 16 : -height - 8)}px`;
}

function clamp(value, least, most) {
  return Math.max(least, Math.min(value, most));
}

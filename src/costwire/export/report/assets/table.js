// A table that sorts and searches all of its rows, and shows a page of them at a time.
//
// A column has a title and `value(row)` to sort by. `cell(row)` shows it, `class` styles it, and
// an `optional` one is left out where no row has a value. On a narrow screen each row starts with
// its name and its main figure, which is the first column unless another one has `isMain`.

function figureColumn(title, value, format, more = {}) {
  return { title, value, cell: row => format(value(row)), class: "figure", ...more };
}

function textColumn(title, value, more = {}) {
  return { title, value, cell: row => inert(value(row) ?? MISSING), class: "short", ...more };
}

// Every table of ops has one, so that a search finds the types that a legend names.
function typeColumn(type) {
  return textColumn("type", type, { optional: true });
}

function shareColumn(title, value) {
  const bar = share => el("span", { class: "bar" }, el("i", { style: { width: `${100 * share}%` } }));
  return figureColumn(title, value, share => [formatShare(share), bar(share)]);
}

// The column that takes the width that is left.
function nameColumn(title, value, more = {}) {
  return textColumn(title, value, { class: "wide", ...more });
}

function opColumn(name, selected, afterSelecting = () => {}) {
  const select = row => () => {
    selected.set(name(row));
    afterSelecting(row);
  };
  const cell = row => (name(row) === null ? MISSING : nameButton(name(row), select(row)));
  return { title: "op", value: name, cell, class: "wide", holds: (row, op) => name(row) === op };
}

// Digits in a text count as a number, so that "layer_2" comes before "layer_10".
const compareTexts = new Intl.Collator("en", { numeric: true }).compare;

function compareValues(a, b, direction) {
  if (a == null || b == null) return (a == null) - (b == null); // what is not recorded goes last
  return direction * (typeof a === "string" ? compareTexts(a, b) : Math.sign(a - b));
}

// A table with more than a page of rows has a search box. `total(rows)` says what the matching rows
// add up to. `show(columns, rows)` puts other rows into it.
function dataTable(firstColumns, firstRows, { pageSize = 10, selected = null, total = null, controls = [] } = {}) {
  const [head, body, status] = [el("tr"), el("tbody"), el("span", { class: "faint", role: "status" })];
  const more = button("", showMore, { class: "more" });
  const search = el("input", { type: "search", placeholder: "Search", "aria-label": "Search", oninput: filter });
  const searchBar = el("div", { class: "controls" }, search, controls, status);
  const scroller = el("div", { class: "scroll" }, el("table", {}, el("thead", {}, head), body));
  let [columns, rows, sorted, found, limit, order] = [[], [], [], [], pageSize, null];

  function show(allColumns, newRows) {
    rows = newRows;
    columns = allColumns.filter(column => !column.optional || rows.some(row => column.value(row) != null));
    searchBar.hidden = rows.length <= pageSize && !controls.length;
    scroller.style.setProperty("--columns", columns.length);
    head.replaceChildren(...columns.map(column =>
      el("th", { class: classOf(column), scope: "col" }, button(column.title, () => sortBy(column)))));
    sort();
  }

  function classOf(column) {
    return column === (columns.find(other => other.isMain) ?? columns[0]) ? `${column.class} main` : column.class;
  }

  function sortBy({ title, class: style }) {
    order = { title, descending: order?.title === title ? !order.descending : style === "figure" };
    sort();
  }

  function sort() {
    const column = columns.find(({ title }) => title === order?.title);
    columns.forEach((other, index) => {
      if (other === column) head.cells[index].setAttribute("aria-sort", order.descending ? "descending" : "ascending");
      else head.cells[index].removeAttribute("aria-sort");
    });
    sorted = column ? [...rows].sort((a, b) => compareValues(column.value(a), column.value(b), order.descending ? -1 : 1)) : rows;
    filter();
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const texts = columns.filter(column => column.class !== "figure");
    const matches = row => {
      const text = texts.map(column => column.value(row) ?? "").map(inert).join(" ").toLowerCase();
      return words.every(word => text.includes(word));
    };
    [found, limit] = [words.length ? sorted.filter(matches) : sorted, pageSize];
    const part = words.length ? `${formatCount(found.length)} of ` : "";
    status.textContent = `${part}${counted(rows.length, "row")}${total ? `: ${total(found)}` : ""}`;
    draw();
  }

  function line(row) {
    const title = column => column.class === "short" && inert(column.value(row) ?? "");
    return el("tr", {}, columns.map(column =>
      el("td", { class: classOf(column), title: title(column), "data-title": column.title }, column.cell(row))));
  }

  function draw() {
    body.replaceChildren(filled(new DocumentFragment(), {}, found.slice(0, limit).map(line)));
    more.hidden = found.length <= limit;
    more.textContent = `Show more (${formatCount(found.length - limit)} left)`;
    markSelected();
  }

  function showMore() {
    const firstNew = limit;
    limit *= 4;
    draw();
    body.rows[firstNew].tabIndex = -1;
    body.rows[firstNew].focus({ preventScroll: true });
  }

  // A selected row that is further down is shown after the last.
  function markSelected() {
    const holds = columns.find(column => column.holds)?.holds;
    if (!selected || !holds) return;
    const isSelected = row => selected.value !== null && holds(row, selected.value);
    if (body.rows.length > limit) body.lastChild.remove();
    [...body.rows].forEach((shown, index) => shown.classList.toggle("selected", isSelected(found[index])));
    const first = found.findIndex(isSelected);
    if (first >= limit) body.append(filled(line(found[first]), { class: "selected" }, []));
  }

  show(firstColumns, firstRows);
  selected?.watch(markSelected);
  return Object.assign(el("div", {}, searchBar, scroller, more), { show, search });
}

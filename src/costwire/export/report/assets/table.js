// A table that sorts and searches all of its rows, and shows a page of them at a time.
//
// A column has a title and `value(row)` to sort by. `cell(row)` shows it, `class` styles it, and
// an `optional` one is left out where no row has a value.

function figureColumn(title, value, format, more = {}) {
  return { title, value, cell: row => format(value(row)), class: "figure", ...more };
}

function textColumn(title, value, more = {}) {
  return { title, value, cell: row => inert(value(row) ?? MISSING), class: "short", ...more };
}

function shareColumn(title, value) {
  const bar = share => el("span", { class: "bar" }, el("i", { style: { width: `${100 * share}%` } }));
  return figureColumn(title, value, share => [formatShare(share), bar(share)]);
}

function opColumn(name, selected) {
  const cell = row => (name(row) === null ? MISSING : opButton(name(row), selected));
  return { title: "op", value: name, cell, class: "wide", isOp: true };
}

function compareValues(a, b, direction) {
  if (a == null || b == null) return (a == null) - (b == null); // what is not recorded goes last
  return direction * (a < b ? -1 : a > b ? 1 : 0);
}

function dataTable(allColumns, rows, { pageSize = 10, selected = null, searchable = false, controls = [] } = {}) {
  const columns = allColumns.filter(column => !column.optional || rows.some(row => column.value(row) != null));
  const texts = columns.filter(column => column.class !== "figure");
  const nameOf = columns.find(column => column.isOp)?.value;
  const [body, status] = [el("tbody"), el("span", { class: "faint", role: "status" })];
  const more = button("", showMore, { class: "more" });
  const search = el("input", { type: "search", placeholder: "Search", "aria-label": "Search", oninput: filter });
  const headers = columns.map((column, index) =>
    el("th", { class: column.class, scope: "col" }, button(column.title, () => sortBy(index))));
  let [sorted, found, limit, order] = [rows, rows, pageSize, null];

  function sortBy(index) {
    const [column, current] = [columns[index], headers[index].getAttribute("aria-sort")];
    const descending = current ? current === "ascending" : column.class === "figure";
    for (const header of headers) header.removeAttribute("aria-sort");
    headers[index].setAttribute("aria-sort", descending ? "descending" : "ascending");
    order = (a, b) => compareValues(column.value(a), column.value(b), descending ? -1 : 1);
    setRows(rows);
  }

  function setRows(newRows) {
    rows = newRows;
    sorted = order ? [...rows].sort(order) : rows;
    filter();
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = row => {
      const text = texts.map(column => column.value(row) ?? "").map(inert).join(" ").toLowerCase();
      return words.every(word => text.includes(word));
    };
    [found, limit] = [words.length ? sorted.filter(matches) : sorted, pageSize];
    draw();
  }

  function line(row) {
    const title = column => column.class === "short" && inert(column.value(row) ?? "");
    return el("tr", {}, columns.map(column => el("td", { class: column.class, title: title(column) }, column.cell(row))));
  }

  function draw() {
    body.replaceChildren(filled(new DocumentFragment(), {}, found.slice(0, limit).map(line)));
    status.textContent = (found === sorted ? "" : `${formatCount(found.length)} of `) + counted(rows.length, "row");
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
    if (!selected || !nameOf) return;
    const isSelected = row => selected.value !== null && nameOf(row) === selected.value;
    if (body.rows.length > limit) body.lastChild.remove();
    [...body.rows].forEach((shown, index) => shown.classList.toggle("selected", isSelected(found[index])));
    const first = searchable ? found.findIndex(isSelected) : -1;
    if (first >= limit) body.append(filled(line(found[first]), { class: "selected" }, []));
  }

  draw();
  selected?.watch(markSelected);
  const element = el("div", {},
    searchable && el("div", { class: "controls" }, search, controls, status),
    el("div", { class: "scroll" }, el("table", {}, el("thead", {}, el("tr", {}, headers)), body)),
    more);
  return Object.assign(element, { setRows });
}

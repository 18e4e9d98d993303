// Every op or group of ops, with its time.

const GROUPINGS = ["op", "type", "family", "layer", "pass", "source", "scope", "kernel", "device"];
const LEADING_TYPES = 5;

function opsSection({ rankings, ranking: { notes }, summary, ops: facts }, selected, ranking) {
  const fact = (title, key, format) => figureColumn(title, row => row.facts[key], format, { optional: true });
  const [output, name] = [fact("output", "output_bytes", formatBytes), opColumn(row => row.facts.name, selected)];
  if (!rankings.length) {
    const rows = facts.filter(op => op.output_bytes !== undefined).map(op => ({ facts: op }));
    const total = found => formatBytes(sum(found, row => row.facts.output_bytes));
    if (!rows.length) return section("ops", "Ops", lacking("No op times are recorded."));
    return section("ops", "Ops",
      el("p", { class: "faint" }, "No op times are recorded, so the ops are listed with the size of their output."),
      dataTable([output, name], rows, { pageSize: 15, selected, total }));
  }

  // `group` is set while only the ops of one group are listed.
  const view = new Choice({ by: "op", depth: null, group: null });
  const change = changes => {
    table.search.value = ""; // it was for other rows
    view.set({ ...view.value, group: null, ...changes });
  };
  const openGroup = row => {
    change({ by: "op", group: row });
    groupButton.focus({ preventScroll: true });
  };
  const figures = [
    figureColumn("self time", row => row.total, formatTime),
    shareColumn("share", row => row.share),
    figureColumn("count", row => row.count, formatCount),
    ...(summary.steps > 1 ? ["median", "spread"] : []).map(key => figureColumn(key, row => row[key], formatTime)),
  ];
  const opColumns = [...figures, fact("slack", "slack_us", formatTime), output, typeColumn(row => row.type), name];
  const groupColumn = by => nameColumn(by, row => row.name, {
    cell: row => {
      const name = shortened(row.name, 300);
      return el("span", { title: inert(row.name) }, row.members ? nameButton(name, () => openGroup(row)) : name);
    },
    holds: (row, op) => row.members?.some(place => facts[ranking.value.rows[place][0]].name === op) ?? false,
  });
  const parsed = ([name, type, count, total, share, median, spread, members]) => ({ name, type, count, total, share, median, spread, members });

  const total = found => `${formatTime(sum(found, row => row.total))}, ${formatShare(sum(found, row => row.share))}`;
  const tabs = GROUPINGS.map(by => button(by, () => change({ by, depth: null })));
  const depths = el("select", { "aria-label": "Levels", onchange: () => change({ depth: Number(depths.value) || null }) });
  const groupButton = button("", () => {
    change({});
    tabs[0].focus({ preventScroll: true });
  });
  const leaders = el("ul", { class: "legend" });
  const table = dataTable([], [], { pageSize: 15, selected, total, controls: [groupButton] });

  function update() {
    const { by, depth, group } = view.value;
    const options = ranking.value.groupings.filter(grouping => grouping.by === by);
    if (by !== "op" && !options.length) return change({ by: "op" });
    const grouping = options.find(other => other.depth === depth) ?? options[0];
    GROUPINGS.forEach((other, index) => {
      tabs[index].setAttribute("aria-pressed", other === by);
      tabs[index].hidden = other !== "op" && !ranking.value.groupings.some(grouping => grouping.by === other);
    });
    depths.replaceChildren(...options.map(other => el("option", { value: other.depth ?? 0, selected: other === grouping }, other.depth ? counted(other.depth, "level") : "all levels")));
    depths.hidden = options.length < 2;
    Object.assign(groupButton, { hidden: !group, textContent: group ? `Only ${shortened(group.name, 60)} ✕` : "" });
    if (grouping) return table.show([...figures, groupColumn(by)], grouping.rows.map(parsed));
    const rows = group ? group.members.map(place => ranking.value.rows[place]) : ranking.value.rows;
    table.show(opColumns, rows.map(row => ({ ...parsed(row), facts: facts[row[0]] })));
  }

  view.watch(update);
  ranking.watch(({ groupings }) => {
    const types = groupings.find(({ by }) => by === "type").rows.slice(0, LEADING_TYPES).map(parsed);
    leaders.replaceChildren(...types.map(row => el("li", {},
      swatch(row.type === null ? "var(--rule)" : colourOf(row.type)), nameButton(row.name, () => openGroup(row)),
      ` ${formatShare(row.share)} `, el("span", { class: "faint" }, formatTime(row.total)))));
    change({});
  });
  return section("ops", "Ops",
    el("div", { class: "controls" }, el("span", { class: "tabs", role: "group", "aria-label": "Group by" }, "Group by ", tabs), depths, rankingPicker(rankings, ranking)),
    leaders, table, sumRemark(ranking), noteList(notes));
}

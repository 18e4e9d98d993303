// What changed between two recordings.

const MOST_DIFFERENCES = 3; // lines in a row. The op's details have all

// The title of each figure of work, and how it is written.
const WORK = {
  flops: ["FLOPs", count => formatAmount(count, "FLOP")],
  bytes_accessed: ["bytes accessed", formatBytes],
  executions: ["op executions", formatFigure],
  copied_bytes: ["bytes copied to devices", formatBytes],
  compiles: ["compiles after warm-up, in all steps", formatFigure],
};

function verdictLabel(verdict) {
  return el("span", { class: { "more calls": "slower", "fewer calls": "faster" }[verdict] ?? verdict }, verdict);
}

function differencesOf(row) {
  return row.differences.map(text => inert(text).replaceAll(" -> ", " → ").replace(/ us\b/g, " µs"));
}

function gateBanner({ gate, reasons }) {
  if (gate === null) return null;
  return el("div", { id: "gate", class: gate },
    el("p", { class: "verdict" }, "Gate: ", el("b", {}, gate)),
    el("ul", {}, reasons.map(reason => el("li", {}, inert(reason)))));
}

function changeTile(change, devices) {
  const format = change.unit === "us" ? formatTime : formatBytes;
  const title = change.unit === "us" ? `${{ wall: "Wall", op: "Op" }[change.name]} time${change.name === "op" && devices > 1 ? ", summed over devices" : ""}` : `Peak of ${inert(change.name)}`;
  const growth = change.before && change.after !== null && ` by ${formatShare(Math.abs(change.after / change.before - 1))}`;
  const isReal = !["same", "noise"].includes(change.verdict);
  return tile(title, `${format(change.before)} → ${format(change.after)}`, el("span", {}, el("strong", { class: change.verdict }, change.verdict), isReal && growth));
}

function workTable(work) {
  const amount = (title, key) => ({ ...figureColumn(title, row => row[key]), cell: row => WORK[row.name][1](row[key]) });
  const grown = ({ name, grown: parts }) => parts.slice(0, 3).map(part => `${inert(part.name) || "a function"} +${WORK[name][1](part.change)}`).join(", ");
  return dataTable([
    amount("before", "before"),
    amount("after", "after"),
    { ...figureColumn("change", row => row.after / row.before || null), cell: row => formatGrowth(row.before, row.after), isMain: true },
    nameColumn("work", row => WORK[row.name][0], { cell: row => [WORK[row.name][0], row.after > row.before && el("div", { class: "faint" }, grown(row))] }),
  ], work);
}

function planChanges(programs) {
  return dataTable([
    figureColumn("before", row => row.before, formatBytes),
    figureColumn("after", row => row.after, formatBytes),
    figureColumn("change", row => row.after - row.before, change => signed(change, formatBytes), { isMain: true }),
    textColumn("verdict", row => row.verdict, { cell: row => verdictLabel(row.verdict) }),
    nameColumn("program", row => row.name),
  ], programs, { pageSize: 5 });
}

function comparisonSection(comparison, recordings, selected) {
  const { wall, op_time: opTime, allocators, ops, breakdown, before_steps: before, after_steps: after, before_runs: runs, after_runs: otherRuns } = comparison;
  const { grouping, groups, programs } = comparison;
  const basis = Math.max(runs, otherRuns) > 1 ? `in the fastest of ${formatCount(runs)} and of ${formatCount(otherRuns)} runs` : `of ${formatCount(before)} and ${formatCount(after)} steps`;
  const times = [
    figureColumn("before", row => row.before_us, formatTime),
    figureColumn("after", row => row.after_us, formatTime),
    figureColumn("change", row => row.change_us, change => signed(change, formatTime), { isMain: true }),
  ];
  const least = LEAST_PART * (wall?.before ?? 0);
  const cause = nameColumn("cause", row => row.cause, {
    cell: row => [swatch(causeColour(row.cause)), row.cause, row.subject !== "" && row.change_us > least && ` (${inert(row.subject)})`],
  });
  const causes = breakdown.filter(row => row.before_us || row.after_us);
  const parts = comparison.parts.filter(row => Math.max(row.before_us, row.after_us) > least);
  const work = comparison.work.filter(row => row.before || row.after);
  const total = found => `${signed(sum(found, row => row.change_us), formatTime)} together`;
  const devices = Math.max(...recordings.map(({ rankings }) => rankings[0]?.devices ?? 0));
  const isMean = recordings.some(({ why }) => why?.workers > 1);
  // As in `costwire diff`, the rows whose change is within noise are only counted at first.
  function changes(name, rows, verdicts, pageSize) {
    const columns = [
      ...times,
      figureColumn("noise", row => row.noise_us, formatTime, { optional: true }),
      textColumn("verdict", row => row.verdict, { cell: row => verdictLabel(row.verdict) }),
      typeColumn(row => row.after_type ?? row.before_type),
      { ...name, cell: row => [name.cell(row), ...firstFew(differencesOf(row), MOST_DIFFERENCES).map(text => el("div", { class: "faint" }, text))] },
    ];
    const changed = rows.filter(row => row.has_changed);
    const table = dataTable(columns, changed, { selected, total, pageSize });
    const showAll = el("input", { type: "checkbox", onchange: () => {
      table.show(columns, showAll.checked ? rows : changed);
      table.hidden = !showAll.checked && !changed.length;
    } });
    table.hidden = !changed.length;
    const unchanged = rows.length - changed.length;
    return [
      el("div", { class: "controls" },
        el("span", { class: "faint" }, `${verdicts}.${devices > 1 ? " Times are summed over devices." : ""}`),
        unchanged > 0 && el("label", {}, showAll, ` also list the ${formatCount(unchanged)} unchanged`)),
      table,
    ];
  }
  const titled = (title, table, id = null) => el("div", { id, class: "half" }, el("h3", {}, title), table);
  return section("comparison", "Comparison",
    noteList(comparison.warnings),
    gateBanner(comparison),
    Math.max(before, after) > 1 && el("p", { class: "faint" }, `The mean step, ${basis}${parts.length > 1 ? ", with its share of what ran before and after them" : ""}`),
    el("div", { class: "tiles" }, [wall, opTime, ...allocators].filter(Boolean).map(change => changeTile(change, devices))),
    el("div", { class: "pair" },
      causes.length > 0 && titled(isMean ? "By cause, as the mean of the devices or processes" : "By cause", dataTable([...times, cause], causes)),
      work.length > 0 && titled("Work, which a busy machine does not change", workTable(work), "work")),
    parts.length > 1 && titled("In and around the steps", dataTable([...times, nameColumn("part", row => row.name)], parts)),
    programs.length > 0 && titled("Planned peaks", planChanges(programs), "peaks"),
    groups.length > 0 && titled(`By ${grouping}`, changes(nameColumn(grouping, row => row.name), groups, comparison.verdicts_of_groups, 5), "groups"),
    ops.length > 0 && titled("Ops", changes(opColumn(row => row.name, selected), ops, comparison.verdicts_of_ops, 10), "changes"),
    noteList(comparison.notes));
}

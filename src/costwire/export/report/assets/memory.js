// Each allocator's level over time, and what was live at its peak.

const MEMORY_CHART = { height: 220, left: 72, right: 12, top: 12, bottom: 26 };
const OPEN_ALLOCATORS = 2;

function memorySection({ memory, ops: facts }, selected) {
  const { allocators, start, growth, notes } = memory;
  const growthColumns = [
    textColumn("step", row => row.step),
    figureColumn("peak", row => row.peak_bytes, formatBytes),
    figureColumn("at its end", row => row.end_bytes, formatBytes),
    figureColumn("growth", row => row.growth_bytes, bytes => signed(bytes, formatBytes), { isMain: true }),
    textColumn("allocator", row => row.allocator, { class: "wide" }),
  ];
  return section("memory", "Memory",
    !allocators.length && lacking("No allocator is recorded. Full traces, memory logs and profiles of GPUs and TPUs have them."),
    allocators.map((allocator, index) => allocatorPanel(allocator, start, index < OPEN_ALLOCATORS, facts, selected)),
    growth.length > 0 && [el("h3", {}, "From step to step, the last first"), dataTable(growthColumns, [...growth].reverse())],
    allocators.length > 0 && noteList(notes));
}

function tensorText({ dtype, shape }) {
  return `${dtype ?? ""}${shape ? `[${shape}]` : ""}` || null;
}

function allocatorPanel(allocator, start, isOpen, facts, selected) {
  const { peak_bytes: peak, peak_at_us: time, peak_step: step, peak_in_use_bytes: inUse } = allocator;
  const headline = [
    peak === null ? "peak not recorded" : `peak ${formatBytes(peak)}`,
    time !== null && (allocator.has_times || time > 0) && ` at ${formatTime(time)}`,
    peak !== null && step !== null && ` in step ${step}`,
    inUse !== null && `, at least ${formatBytes(inUse)} in use`,
    allocator.reserved_bytes > 0 && `, ${formatBytes(allocator.reserved_bytes)} of the peak only reserved`,
    allocator.capacity_bytes !== null && `, capacity ${formatBytes(allocator.capacity_bytes)}`,
  ];
  const panel = el("details", {}, el("summary", {}, el("b", {}, `Allocator ${inert(allocator.name)}`), ": ", headline));
  const columns = [
    figureColumn("bytes", row => row.bytes, formatBytes),
    figureColumn("count", row => row.count, formatCount),
    textColumn("tensor", tensorText, { class: "tensor" }),
    opColumn(row => (row.op === null ? null : facts[row.op].name), selected),
  ];
  const listing = (title, rows) => rows?.length > 0 && [el("h3", {}, title), dataTable(columns, rows, { pageSize: 6, selected })];
  const rest = allocator.unattributed_bytes > 0 ? `, besides ${formatBytes(allocator.unattributed_bytes)} reserved or older` : "";
  const fill = () => panel.append(el("div", { class: "pair" },
    el("div", {}, allocator.curve.length ? memoryChart(allocator, start) : lacking("Its allocations are not recorded.")),
    el("div", {},
      listing(`Live at the peak${rest}`, allocator.live) || lacking("What was live at the peak is not recorded."),
      listing("Never freed", allocator.never_freed))));
  if (isOpen) {
    panel.open = true;
    fill();
  } else {
    panel.addEventListener("toggle", fill, { once: true });
  }
  return panel;
}

// Without times that tell the records apart, the levels are drawn in the order of the records.
function memoryChart({ name, curve, has_times: hasTimes, peak_bytes: peak }, start) {
  const { height, left, right, top, bottom } = MEMORY_CHART;
  const first = hasTimes ? Math.min(start ?? Infinity, curve[0][0]) : 0.5;
  const last = Math.max(...curve.map(([place]) => place)) + (hasTimes ? 0 : 0.5);
  const y = level => height - bottom - (Math.max(level, 0) / Math.max(peak, 1)) * (height - top - bottom);
  const lead = hasTimes ? 0 : 0.5; // a record's level is centred on its number
  let x = null;

  function draw(width) {
    const pixels = Math.max(width - left - right, 1);
    x = place => left + ((place - first) / (last - first)) * pixels;
    const outline = curve.map(([place, level]) => `H${x(place - lead).toFixed(1)}V${y(level).toFixed(1)}`).join("");
    const numbers = () => roundNumbers(first, last, pixels / 60)[0].filter(Number.isInteger).map(number => [number, formatCount(number)]);
    const ticks = (hasTimes ? timeTicks(first, last, pixels) : numbers()).map(([place, text]) => [x(place), text]);
    const when = place => (hasTimes ? `from ${formatInstant(place, (last - first) / pixels)}` : `after change ${formatCount(place)}`);
    const marks = curve.map(([place, level]) => ({ x: x(place), y: y(level), text: () => `${formatBytes(level)} ${when(place)}` }));
    const highest = marks[curve.findIndex(([, level]) => level === peak)];
    const shapes = [
      gridLines([0, peak / 2, peak].map(level => [y(level), formatBytes(level)]), left, width - right),
      axisLabels(ticks, height - 8, width),
      svg("path", { class: "level", d: `M${x(curve[0][0] - lead)} ${y(0)}${outline}H${x(last)}V${y(0)}` }),
      highest && svg("circle", { class: "peak", cx: highest.x, cy: highest.y, r: 4 }),
    ];
    return { shapes, marks };
  }

  const markAt = (marks, at) => marks[firstPast(curve.length, index => x(curve[index][0] - lead) > at) - 1];
  return [
    chart({ label: `The level of ${inert(name)}, with a peak of ${formatBytes(peak)}`, height, draw, markAt }),
    !hasTimes && el("p", { class: "faint" }, "The recording's times do not tell the allocations and frees apart, so they are numbered in order."),
  ];
}

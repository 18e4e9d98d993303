// Each allocator's level over time, and what was live at its peak.

const MEMORY_CHART = { height: 220, left: 72, right: 12, top: 12, bottom: 26 };
const OPEN_ALLOCATORS = 2;
const PEAK_DOT = 4; // its radius in pixels

function memorySection({ memory, summary: { coverage }, timelines, ops: facts }, selected) {
  const { allocators, programs, growth, notes } = memory;
  const matched = coverage && `${formatShare(coverage.share)} of the log could be matched.`;
  if (!allocators.length && !programs.length) {
    return section("memory", "Memory", lacking("No allocator or memory plan is recorded. Full traces, memory logs, XLA's programs and profiles of GPUs and TPUs have them."));
  }
  const growthColumns = [
    textColumn("step", row => row.step),
    figureColumn("peak", row => row.peak_bytes, formatBytes),
    figureColumn("in use at its end", row => row.end_bytes, formatBytes),
    figureColumn("and reserved", row => row.reserved_bytes || null, formatBytes, { optional: true }),
    figureColumn("growth", row => row.growth_bytes, bytes => signed(bytes, formatBytes), { isMain: true }),
    nameColumn("allocator", row => row.allocator),
  ];
  // All charts have one time axis. Of several traces, each allocator can have its peak in another.
  const timed = allocators.filter(({ has_times: hasTimes }) => hasTimes).flatMap(({ curve }) => curve.map(([time]) => time));
  const times = [...timed, ...(timelines?.traces.length === 1 ? [timelines.traces[0].start, timelines.traces[0].end] : [])];
  const axis = [highest(times, time => -time), highest(times, time => time)];
  return section("memory", "Memory",
    allocators.map((allocator, index) => allocatorPanel(allocator, axis, index < OPEN_ALLOCATORS, facts, selected)),
    growth.length > 0 && el("div", { id: "growth" }, el("h3", {}, "From step to step, the last first"), dataTable(growthColumns, [...growth].reverse(), { pageSize: 6 })),
    programs.length > 0 && planList(programs, facts, selected),
    noteList([matched, ...notes].filter(Boolean)));
}

function tensorText({ dtype, shape }) {
  return `${dtype ?? ""}${shape ? `[${shape}]` : ""}` || null;
}

function totalBytes(rows) {
  return formatBytes(sum(rows, row => row.bytes));
}

function allocatorPanel(allocator, axis, isOpen, facts, selected) {
  const { peak_bytes: peak, peak_at_us: time, peak_step: step, peak_in_use_bytes: inUse } = allocator;
  const headline = [
    peak === null ? "peak not recorded" : `peak ${formatBytes(peak)}`,
    time !== null && (allocator.has_times || time > 0) && ` at ${formatTime(time)}`,
    peak !== null && step !== null && ` in step ${step}`,
    allocator.reserved_bytes > 0 && `, of which ${formatBytes(allocator.reserved_bytes)} was only reserved`,
    inUse !== null && inUse !== peak && `; the most in use was at least ${formatBytes(inUse)}`,
    allocator.capacity_bytes !== null && `; capacity ${formatBytes(allocator.capacity_bytes)}`,
  ];
  const columns = [
    figureColumn("bytes", row => row.bytes, formatBytes),
    figureColumn("count", row => row.count, formatCount),
    textColumn("tensor", tensorText, { class: "tensor" }),
    typeColumn(row => facts[row.op]?.type),
    opColumn(row => (row.op === null ? null : facts[row.op].name), selected),
  ];
  const listing = (title, rows) => rows?.length > 0 && [el("h3", {}, title), dataTable(columns, rows, { pageSize: 6, selected, total: totalBytes })];
  const rest = allocator.unattributed_bytes > 0 ? `, besides ${formatBytes(allocator.unattributed_bytes)} reserved or older` : "";
  return foldable([el("b", {}, `Allocator ${inert(allocator.name)}`), ": ", headline], isOpen, () => el("div", { class: "pair" },
    el("div", {}, allocator.curve.length ? memoryChart(allocator, axis) : lacking("Its allocations are not recorded.")),
    el("div", {},
      listing(`Live at the peak${rest}`, allocator.live) || lacking("What was live at the peak is not recorded."),
      listing("Never freed", allocator.never_freed))));
}

// A level is drawn only from the first record to the last. Without times that tell the records
// apart, the levels are drawn in the order of the records.
function memoryChart({ name, curve, has_times: hasTimes, peak_bytes: peak }, axis) {
  const { height, left, right, top, bottom } = MEMORY_CHART;
  const lead = hasTimes ? 0 : 0.5; // a record's level is centred on its number
  const [first, last] = hasTimes ? axis : [0.5, curve.at(-1)[0] + 0.5];
  const most = peak ?? Math.max(...curve.map(([, level]) => level));
  const y = level => height - bottom - (Math.max(level, 0) / Math.max(most, 1)) * (height - top - bottom);
  const hasReserved = curve.some(([, , reserved]) => reserved);
  let x = null;

  function area(levelOf, style) {
    const [start, end] = [x(curve[0][0] - lead), x(curve.at(-1)[0] + lead)];
    const steps = curve.map(point => `H${x(point[0] - lead).toFixed(1)}V${y(levelOf(point)).toFixed(1)}`).join("");
    const outline = `M${start} ${y(levelOf(curve[0]))}${steps}H${end}`;
    return [svg("path", { class: `area ${style}`, d: `${outline}V${y(0)}H${start}` }), svg("path", { class: `level ${style}`, d: outline })];
  }

  function draw(width) {
    const pixels = Math.max(width - left - right, 1);
    x = place => left + ((place - first) / (last - first)) * pixels;
    const numbers = () => roundNumbers(first, last, pixels / 60)[0].filter(Number.isInteger).map(number => [number, formatCount(number)]);
    const ticks = (hasTimes ? timeTicks(first, last, pixels) : numbers()).map(([place, text]) => [x(place), text]);
    const when = place => (hasTimes ? `from ${formatInstant(place, (last - first) / pixels)}` : `after change ${formatCount(place)}`);
    const amount = (level, reserved) => (reserved ? `${formatBytes(level - reserved)} in use and ${formatBytes(reserved)} reserved` : formatBytes(level));
    const firstAtPeak = curve.findIndex(([, level]) => level === peak);
    const marks = curve.map(([place, level, reserved], index) => ({
      x: x(place),
      y: y(level),
      isStart: index === firstAtPeak,
      text: () => `${amount(level, reserved)} ${when(place)}${level === peak ? ": the peak" : ""}`,
    }));
    const atPeak = marks[firstAtPeak];
    const shapes = [
      gridLines([0, most / 2, most].map(level => [y(level), formatBytes(level)]), left, width - right),
      axisLabels(ticks, height - 8, width),
      hasReserved && area(([, level]) => level, "reserved"),
      area(([, level, reserved]) => level - reserved, "used"),
      atPeak && svg("circle", { class: "peak", cx: atPeak.x, cy: atPeak.y, r: PEAK_DOT }),
    ];
    return { shapes, marks };
  }

  // Many levels can share a pixel's column. Of those, the one nearest the pointer's height is read.
  function markAt(marks, atX, atY) {
    const dot = marks.find(mark => mark.isStart);
    if (dot && Math.hypot(dot.x - atX, dot.y - atY) <= 2 * PEAK_DOT) return dot;
    if (atX > x(curve.at(-1)[0] + lead) + 8) return null;
    const countBefore = place => firstPast(curve.length, index => x(curve[index][0] - lead) > place);
    return highest(marks.slice(Math.max(countBefore(atX - 1) - 1, 0), countBefore(atX + 1)), mark => -Math.abs(mark.y - atY));
  }

  return [
    chart({ label: `The level of ${inert(name)}, with a peak of ${formatBytes(peak)}`, height, draw, markAt }),
    hasReserved && el("ul", { class: "legend" }, el("li", {}, swatch("var(--accent)"), "in use"), el("li", {}, swatch("var(--rule)"), "only reserved")),
    !hasTimes && el("p", { class: "faint" }, "The recording's times do not tell the allocations and frees apart, so they are numbered in order."),
  ];
}

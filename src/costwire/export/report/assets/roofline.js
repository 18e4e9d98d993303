// Each op's FLOP/s against its FLOPs for each byte, under the roof that the peaks of the device set.

const ROOFLINE = { height: 320, left: 92, right: 14, top: 14, bottom: 44 };
const MOST_POINTS = 2000;

function rooflineSection({ roofline, rankings, ops: facts }, selected) {
  if (!roofline?.rows.length) {
    return section("roofline", "Roofline", lacking("No op has a known amount of work and a time."), noteList(roofline?.notes ?? []));
  }
  const rows = roofline.rows.map(([id, type, time, lost, rate, traffic, intensity, share, bound]) =>
    ({ facts: facts[id], type, time, lost, rate, traffic, intensity, share, bound }));
  const plottable = rows.filter(row => row.intensity && row.rate).sort((a, b) => b.time - a.time);
  const points = plottable.slice(0, MOST_POINTS);
  const optional = { optional: true };
  const columns = [
    figureColumn("lost", row => row.lost, formatTime, optional),
    figureColumn("time", row => row.time, formatTime),
    figureColumn("arithmetic", row => row.rate, formatFlopRate),
    figureColumn("traffic", row => row.traffic, formatBandwidth, optional),
    figureColumn("FLOP/B", row => row.intensity, formatFigure, optional),
    figureColumn("of peak", row => row.share, formatShare, optional),
    textColumn("bound", row => row.bound, optional),
    typeColumn(row => row.type),
    opColumn(row => row.facts.name, selected),
  ];
  const hasLost = rows.some(row => row.lost !== null);
  const timeOf = (found, key = "time") => sum(found, row => row[key]);
  const total = found => `${formatTime(timeOf(found))}${hasLost ? `, of which ${formatTime(timeOf(found, "lost"))} is lost` : ""}`;
  const which = plottable.length > points.length ? `the ${formatCount(MOST_POINTS)} longest ops` : "the ops";
  const types = [...new Set(points.map(point => point.type))].filter(Boolean).slice(0, LEADING_TYPES);
  return section("roofline", "Roofline",
    stepWork(roofline),
    points.length > 0 && el("div", { class: "plot" },
      rooflineChart(points, roofline.peaks.filter(({ origin }) => origin !== "estimates"), selected),
      el("ul", { class: "legend" }, types.map(type => el("li", {}, swatch(colourOf(type)), inert(type)))),
      el("p", { class: "faint" }, `The points are ${which} that are known to do arithmetic, with ${formatShare(timeOf(points) / timeOf(rows))} of the op time. A larger point took longer.`)),
    hasLost && el("h3", {}, "The time that each op lost against the peak rates"),
    dataTable(columns, rows, { pageSize: 7, selected, total }),
    rankings[0]?.devices > 1 && remark(`Times are summed over ${formatCount(rankings[0].devices)} devices. Rates are those of one device.`),
    noteList(roofline.notes));
}

function stepWork({ per_step: step, covered_share: covered }) {
  if (!step) return null;
  const reached = step.peak_share === null ? "" : `, ${formatShare(step.peak_share)} of the peak`;
  const rate = step.flops_per_second === null ? "" : ` at ${formatFlopRate(step.flops_per_second)}${reached}`;
  const isPartial = (covered ?? 1) < 0.95;
  return el("p", {}, `A step does ${isPartial ? "at least " : ""}${formatAmount(step.flops, "FLOP")}${rate}.`,
    isPartial && ` FLOPs are known for ${formatShare(covered)} of the op time.`);
}

// A logarithmic scale from `start` to `end` pixels, whose ticks are powers of ten at least `gap` apart.
function logScale(values, start, end, gap) {
  const [low, high] = [Math.log10(Math.min(...values)) - 0.4, Math.log10(Math.max(...values)) + 0.4];
  const [least, most] = high - low < 2 ? [Math.floor(low), Math.ceil(high)] : [low, high];
  const scale = value => start + ((Math.log10(value) - least) / (most - least)) * (end - start);
  const stride = Math.ceil(((most - least) * gap) / Math.max(Math.abs(end - start), 1));
  const ticks = [];
  for (let power = Math.ceil(least / stride) * stride; power <= most; power += stride) ticks.push(10 ** power);
  return Object.assign(scale, { ticks, least: 10 ** least, most: 10 ** most });
}

function rooflineChart(points, peaks, selected) {
  const { height, left, right, top, bottom } = ROOFLINE;
  const distinct = new Map(peaks.map(({ flops_per_second: flops, bytes_per_second: bytes, dtype }) => [`${flops} ${bytes}`, { flops, bytes, dtype }]));
  const roofs = [...distinct.values()];
  const ridges = roofs.filter(({ flops, bytes }) => flops && bytes).map(({ flops, bytes }) => flops / bytes);
  const limit = ({ flops, bytes }, intensity) => Math.min(flops || Infinity, bytes * intensity || Infinity);

  function draw(width) {
    const intensities = [...points.map(point => point.intensity), ...ridges.map(ridge => 2 * ridge)];
    const x = logScale(intensities, left, width - right, 50);
    const roofTops = roofs.map(roof => roof.flops || limit(roof, Math.max(...intensities)));
    const y = logScale([...points.map(point => point.rate), ...roofTops], height - bottom, top, 28);
    const roofShape = roof => {
      const from = clamp(roof.bytes ? y.least / roof.bytes : 0, x.least, x.most);
      const to = roof.flops ? x.most : Math.min(y.most / roof.bytes, x.most);
      const corners = [from, clamp(roof.flops / roof.bytes || to, from, to), to];
      const text = [roof.bytes && formatBandwidth(roof.bytes), roof.flops && formatFlopRate(roof.flops) + (roof.dtype ? ` in ${inert(roof.dtype)}` : "")].filter(Boolean).join(", ");
      return [
        svg("path", { class: "roof", d: `M${corners.map(at => `${x(at)} ${y(limit(roof, at))}`).join("L")}` }),
        svg("text", { x: x(to), y: Math.max(y(limit(roof, to)) - 14, 11), "text-anchor": "end" }, `peak: ${text}`),
      ];
    };
    const marks = points.map(({ facts, type, intensity, rate, time }) => ({
      x: x(intensity),
      y: y(rate),
      radius: 3 + 9 * Math.sqrt(time / points[0].time),
      colour: colourOf(type ?? facts.name),
      isStart: facts.name === selected.value,
      text: () => `${inert(facts.name)}\n${formatTime(time)} at ${formatFlopRate(rate)}, ${formatFigure(intensity)} FLOPs for each byte`,
      action: () => selected.set(facts.name),
    }));
    const dot = (mark, more) => svg("circle", { class: "point", cx: mark.x, cy: mark.y, r: mark.radius, style: { fill: mark.colour }, ...more });
    const shapes = [
      gridLines(y.ticks.map(rate => [y(rate), formatFlopRate(rate)]), left, width - right),
      x.ticks.map(at => svg("path", { class: "grid", d: `M${x(at)} ${top}V${height - bottom}` })),
      axisLabels(x.ticks.map(at => [x(at), formatFigure(at)]), height - 26, width),
      axisLabels([[(left + width) / 2, "FLOPs for each byte"]], height - 8, width),
      roofs.map(roofShape),
      marks.map(mark => dot(mark)),
      marks.filter(mark => mark.isStart).map(mark => dot(mark, { class: "point selected" })),
    ];
    return { shapes, marks };
  }

  // The first of the nearest, which took the longest.
  function markAt(marks, x, y) {
    const distance = mark => Math.hypot(mark.x - x, mark.y - y);
    return marks.filter(mark => distance(mark) <= mark.radius + 10).sort((a, b) => Math.round(distance(a) / 2) - Math.round(distance(b) / 2))[0];
  }

  const element = chart({ label: "The roofline, with one point for each op", height, draw, markAt });
  selected.watch(element.redraw);
  return element;
}

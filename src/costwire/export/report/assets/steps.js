// Each step's time by cause, and the slow steps.

const STEP_CHART = { height: 170, left: 56, top: 14, bottom: 24, fileRow: 16, widestBar: 64 };

function stepParts({ by_step: steps, slow_steps: slow, steps: count }, timeline) {
  const longest = Math.max(...steps.map(wholeOf)) || 1;
  const keys = [
    steps.some(step => gapOf(step) > LEAST_PART * longest) && "A bar's pale top is the time since the step before.",
    slow.length > 0 && "▼ marks a slow step.",
  ].filter(Boolean);
  return [
    steps.length > 1 && el("div", {},
      el("h3", {}, steps.length < count ? `The first ${counted(steps.length, "step")}` : "Each step"),
      stepChart(steps, longest, timeline),
      keys.length > 0 && el("p", { class: "faint" }, keys.join(" "))),
    slow.length > 0 && slowStepTable(slow, timeline),
  ];
}

function gapOf(step) {
  return sum(Object.values(step.gap), time => time);
}

function wholeOf(step) {
  return step.wall_us + gapOf(step);
}

function stepTitle({ step, file }, otherwise) {
  return `${step === null ? otherwise : `step ${step}`}${file === null ? "" : ` of ${inert(file)}`}`;
}

function slowStepTable(steps, timeline) {
  const title = row => stepTitle(row, "a step");
  const columns = [
    figureColumn("time with gap", row => row.wall_us, formatTime),
    figureColumn("of the median", row => (row.median_us ? row.wall_us / row.median_us : null), times => times && `${times.toFixed(1)}×`),
    nameColumn("step", title, {
      cell: row => [
        row.timeline === null ? title(row) : button(title(row), () => timeline.showStep(row), { class: "op" }),
        el("div", { class: "faint" }, `${row.cause}${row.subject && ` in ${inert(row.subject)}`}`),
      ],
    }),
  ];
  return el("div", { id: "slow" }, el("h3", {}, "Slow steps"), dataTable(columns, steps, { pageSize: 5 }));
}

// One stacked bar for each step. If the steps are from several files, each file's name is below its bars.
function stepChart(steps, longest, timeline) {
  const { left, top, bottom, fileRow, widestBar } = STEP_CHART;
  const firsts = [...steps.keys()].filter(index => steps[index].file !== (steps[index - 1]?.file ?? null));
  const fileNames = firsts.map(index => inert(steps[index].file ?? ""));
  const [base, height] = [STEP_CHART.height - bottom, STEP_CHART.height + (firsts.length ? fileRow : 0)];
  const y = time => base - (time / longest) * (base - top);
  const nameOf = index => steps[index].step ?? `#${index + 1}`;
  const inStep = step => Object.keys(CAUSES).map(cause => [cause, step[`${cause}_us`]]).filter(([, time]) => time);
  const listing = times => times.map(([cause, time]) => `${cause} ${formatTime(time)}`);
  const describe = (step, index) => [
    `${stepTitle(step, `step ${nameOf(index)}`)}: ${formatTime(step.wall_us)}`,
    ...listing(inStep(step)),
    ...(gapOf(step) ? [`since the step before: ${formatTime(gapOf(step))}`, ...listing(Object.entries(step.gap))] : []),
  ].join("\n");
  let pitch = 1;
  const middle = index => left + (index + 0.425) * pitch;

  function bar(step, index) {
    let below = 0;
    const piece = style => ([cause, time]) => {
      const [start, end] = [y(below), y((below += time))];
      const box = { x: left + index * pitch, y: end, width: pitch > 4 ? pitch * 0.85 : pitch, height: start - end };
      return svg("rect", { ...box, class: style, style: { fill: causeColour(cause) } });
    };
    return [
      inStep(step).map(piece(null)),
      Object.entries(step.gap).map(piece("gap")),
      step.is_slow && svg("path", { class: "slow", d: `M${middle(index)} ${y(below) - 3}l-4 -7h8z` }),
    ];
  }

  function fileLabel(first, place) {
    const [x, room] = [left + first * pitch, ((firsts[place + 1] ?? steps.length) - first) * pitch - 6];
    const name = tellingLabel(fileNames[place], fileNames, room);
    return room > 12 && [svg("path", { class: "file", d: `M${x} ${height - fileRow - 1}h${room}` }), svg("text", { x, y: height - 4 }, name)];
  }

  function draw(width) {
    pitch = Math.min(Math.max(width - left, 1) / steps.length, widestBar);
    const stride = Math.ceil((8 * nameOf(steps.length - 1).length + 16) / pitch);
    const names = steps.flatMap((_, index) => (index % stride ? [] : [[middle(index), nameOf(index)]]));
    const times = timeTicks(0, longest, 200).map(([time, text]) => [y(time), text]);
    return {
      shapes: [gridLines(times, left, left + pitch * steps.length), steps.map(bar), axisLabels(names, base + 17, width), firsts.map(fileLabel)],
      marks: steps.map((step, index) => ({
        x: middle(index),
        y: y(wholeOf(step)),
        text: () => describe(step, index),
        action: step.timeline === null ? null : () => timeline.showStep(step),
      })),
    };
  }

  const markAt = (marks, x) => marks[Math.floor((x - left) / pitch)];
  return chart({ label: "The time of each step by cause", height, draw, markAt, scrollsAway: true });
}

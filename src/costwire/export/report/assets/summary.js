// What the file is, and its headline figures.

const KIND_TITLES = { kernel: "Kernels", copy: "Copies", launch: "Launching", cpu: "CPU" };

// Why the compute of the findings is not the sum of the ops' times.
function computeAndSums({ breakdown, recording_breakdown: whole }, opTime) {
  const outside = whole.compute - breakdown.compute;
  return [
    "Compute is the figure of the findings. It counts each instant once, and includes a function's work that no op shows.",
    whole.compute > opTime && outside > LEAST_PART * whole.compute && `${formatTime(outside)} of it is outside the steps.`,
    "A sum counts each op that is listed below, even ops that overlap, load input, copy or exchange data.",
  ].filter(Boolean).join(" ");
}

function summarySection({ summary, memory, why }) {
  const { steps, path, coverage } = summary;
  const median = steps > 1 && `median ${formatTime(summary.wall_median_us)}, spread ${formatTime(summary.wall_spread_us)}`;
  const times = Object.entries(summary.time_us).filter(([, time]) => time !== null);
  const peak = memory.allocators.find(allocator => allocator.peak_bytes !== null);
  const [plan] = memory.programs;
  const [compute, opTime] = [why?.recording_breakdown.compute, summary.time_us.kernel ?? summary.time_us.cpu];
  const devicesWith = kind => summary.devices.filter(device => device.kinds.includes(kind)).length;
  const differs = compute > 0 && formatTime(compute) !== formatTime(opTime);
  const facts = [
    `${summary.content} (${summary.message})`,
    summary.devices.length > 0 && counted(summary.devices.length, "device"),
    (summary.wall_us !== null || coverage) && counted(steps, "step"),
    coverage && `${formatShare(coverage.share)} of the log could be matched`,
  ];
  const devices = [
    shareColumn("busy", row => row.busy_share),
    figureColumn("idle", row => row.idle_us, formatTime),
    textColumn("with", row => row.kinds.join(", ")),
    nameColumn("device", row => row.name),
  ];
  return section("summary", "Summary",
    el("p", { class: "faint" }, facts.filter(Boolean).join(" · ")),
    el("div", { class: "tiles" },
      summary.wall_us !== null && tile(steps > 1 ? "Wall time of the steps" : "Wall time of the step", formatTime(summary.wall_us), median),
      compute > 0 && tile("Compute", formatTime(compute), `time in which the model's ops ran${why.workers > 1 ? `, as ${meanOf(why)}` : ""}`),
      times.map(([kind, time]) => tile(KIND_TITLES[kind], formatTime(time), `self time, summed over ops${devicesWith(kind) > 1 ? ` and ${formatCount(devicesWith(kind))} devices` : ""}`)),
      path && tile("Critical path", formatTime(path.length_us), path.share !== null && `${formatShare(path.share)} of its step`),
      peak && tile("Highest peak", formatBytes(peak.peak_bytes), `on allocator ${inert(peak.name)}`),
      plan && tile("Highest planned peak", formatBytes(plan.peak_bytes), `of ${inert(plan.name)}`)),
    differs && el("p", { class: "faint" }, computeAndSums(why, opTime)),
    summary.devices.length > 0 && [el("h3", {}, "Busy with any op, within the steps"), dataTable(devices, summary.devices, { pageSize: 5 })],
    noteList(summary.notes));
}

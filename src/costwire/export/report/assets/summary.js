// What the file is, and its headline figures.

const KIND_TITLES = { kernel: "Kernels", copy: "Copies", launch: "Launching", cpu: "CPU" };

function computeAndSums({ workers }) {
  const mean = workers > 1 ? `, and is the mean of ${formatCount(workers)} devices` : "";
  return `Compute is the figure of the findings: it counts each instant once${mean}. ` +
    "A sum counts every op, even where ops run at the same time, and includes ops that load input, copy or exchange data.";
}

function summarySection({ summary, memory, why }) {
  const { steps, path, coverage } = summary;
  const median = steps > 1 && `median ${formatTime(summary.wall_median_us)}, spread ${formatTime(summary.wall_spread_us)}`;
  const times = Object.entries(summary.time_us).filter(([, time]) => time !== null);
  const peak = memory.allocators.find(allocator => allocator.peak_bytes !== null);
  const [plan] = memory.programs;
  const compute = why?.recording_breakdown.compute;
  const differs = compute > 0 && formatTime(compute) !== formatTime(summary.time_us.kernel ?? summary.time_us.cpu);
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
      compute > 0 && tile("Compute", formatTime(compute), "time in which the model's ops ran"),
      times.map(([kind, time]) => tile(KIND_TITLES[kind], formatTime(time), "self time, summed over ops")),
      path && tile("Critical path", formatTime(path.length_us), path.share !== null && `${formatShare(path.share)} of its step`),
      peak && tile("Highest peak", formatBytes(peak.peak_bytes), `on allocator ${inert(peak.name)}`),
      plan && tile("Highest planned peak", formatBytes(plan.peak_bytes), `of ${inert(plan.name)}`)),
    differs && el("p", { class: "faint" }, computeAndSums(why)),
    summary.devices.length > 0 && [el("h3", {}, "Busy with any op, within the steps"), dataTable(devices, summary.devices, { pageSize: 5 })],
    noteList(summary.notes));
}

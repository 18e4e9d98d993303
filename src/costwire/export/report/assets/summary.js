// What the file is, and its headline figures.

const KIND_TITLES = { kernel: "Kernels", copy: "Copies", launch: "Launching", cpu: "CPU" };

function summarySection({ summary, memory }) {
  const { steps, path, coverage } = summary;
  const median = steps > 1 && `median ${formatTime(summary.wall_median_us)}, spread ${formatTime(summary.wall_spread_us)}`;
  const times = Object.entries(summary.time_us).filter(([, time]) => time !== null);
  const peak = memory.allocators.find(allocator => allocator.peak_bytes !== null);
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
    textColumn("device", row => row.name, { class: "wide" }),
  ];
  return section("summary", "Summary",
    el("p", { class: "faint" }, facts.filter(Boolean).join(" · ")),
    el("div", { class: "tiles" },
      summary.wall_us !== null && tile("Wall time", formatTime(summary.wall_us), median),
      times.map(([kind, time]) => tile(KIND_TITLES[kind], formatTime(time), "summed over ops")),
      path && tile("Critical path", formatTime(path.length_us), path.share !== null && `${formatShare(path.share)} of its step`),
      peak && tile("Highest peak", formatBytes(peak.peak_bytes), `on allocator ${inert(peak.name)}`)),
    summary.devices.length > 0 && dataTable(devices, summary.devices, { pageSize: 5 }),
    noteList(summary.notes));
}

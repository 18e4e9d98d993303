// The executions on the critical path, in order.

function pathSection({ path, summary, ops: facts }, timeline, selected) {
  if (!path) return section("path", "Critical path", lacking("The edges between ops are not recorded. Step stats and cost graphs have them."));
  const { length_us: length, share } = summary.path;
  const rows = path.nodes.map(([id, type, start, time], index) => ({ name: facts[id].name, type, start, time, place: index + 1 }));
  const shareOf = time => (length ? time / length : 0);
  const columns = [
    figureColumn("order", row => row.place, formatCount),
    figureColumn("start", row => row.start, start => (start === null ? MISSING : formatInstant(start, 1)), { optional: true }),
    figureColumn("time", row => row.time, formatTime, { isMain: true }),
    shareColumn("share", row => shareOf(row.time)),
    typeColumn(row => row.type),
    opColumn(row => row.name, selected, row => timeline?.findSelectedOp(row.start)),
  ];
  const total = found => {
    const time = sum(found, row => row.time);
    return `${formatTime(time)}, ${formatShare(shareOf(time))}`;
  };
  const ofStep = share === null ? "" : `, which is ${formatShare(share)} of the step`;
  return section("path", "Critical path",
    el("p", {}, `The longest chain of ops that wait for each other takes ${formatTime(length)}${ofStep}.`),
    dataTable(columns, rows, { selected, total }),
    noteList(path.notes));
}

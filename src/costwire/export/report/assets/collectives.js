// What the devices exchange, and how much of that time is lost.

function collectivesSection({ roofline }, selected) {
  if (!roofline?.collectives.length) return null;
  const figure = (title, key, format) => figureColumn(title, row => row[key], format, { optional: true });
  const columns = [
    figure("exposed", "exposed_us", formatTime),
    figure("total", "total_us", formatTime),
    figure("waiting", "waiting_us", formatTime),
    figure("count", "count", formatCount),
    figure("size", "bytes", formatBytes),
    figure("group", "group_size", formatFigure),
    figure("sends at least", "bytes_per_second", formatBandwidth),
    typeColumn(row => row.type),
    opColumn(row => row.name, selected),
  ];
  const total = found => `${formatTime(sum(found, row => row.exposed_us))} exposed`;
  return section("collectives", "Collectives",
    dataTable(columns, roofline.collectives, { selected, total }),
    noteList(["Times are summed over the devices. In exposed time a device did not compute, and in waiting time it waited for the last device to arrive."]));
}

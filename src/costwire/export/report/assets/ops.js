// Every op, with its time and its bytes.

function opsSection({ rankings, summary, ops: facts }, selected, ranking) {
  const fact = (title, key, format) => figureColumn(title, row => row.facts[key], format, { optional: true });
  const bytes = [fact("output", "output_bytes", formatBytes)];
  const name = opColumn(row => row.facts.name, selected);
  const options = { pageSize: 25, selected, searchable: true };
  if (!rankings.length) {
    const rows = facts.filter(op => op.output_bytes !== undefined).map(op => ({ facts: op }));
    return section("ops", "Ops", lacking("No op times are recorded."), rows.length > 0 && dataTable([...bytes, name], rows, options));
  }
  const perStep = key => figureColumn(key, row => row[key], formatTime);
  const columns = [
    figureColumn("self time", row => row.total, formatTime),
    shareColumn("share", row => row.share),
    figureColumn("count", row => row.count, formatCount),
    ...(summary.steps > 1 ? [perStep("median"), perStep("spread")] : []),
    fact("slack", "slack_us", formatTime),
    ...bytes,
    textColumn("type", row => row.type, { optional: true }),
    name,
  ];
  const rowsOf = ({ rows }) => rows.map(([id, type, count, total, share, median, spread]) =>
    ({ facts: facts[id], type, count, total, share, median, spread }));
  const table = dataTable(columns, rowsOf(ranking.value), { ...options, controls: [rankingPicker(rankings, ranking)] });
  ranking.watch(value => table.setRows(rowsOf(value)));
  return section("ops", "Ops", table);
}

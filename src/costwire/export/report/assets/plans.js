// The memory that the compiler plans for each program, and what is live at the peak of one.

const PLAN_PARTS = [
  ["arguments", "argument_bytes", "#74abe6"],
  ["outputs", "output_bytes", "#4cc3b0"],
  ["temporaries", "temp_bytes", "#f2a23c"],
  ["constants", "constant_bytes", "#bb93e3"],
];

function planList(programs, facts, selected) {
  const [chosen, plan] = [new Choice(programs[0]), el("div", { id: "plan" })];
  chosen.watch(program => plan.replaceChildren(planDetails(program, facts, selected)));
  const columns = [
    figureColumn("planned peak", row => row.peak_bytes, formatBytes),
    ...PLAN_PARTS.map(([title, key]) => figureColumn(title, row => row[key], formatBytes)),
    nameColumn("program", row => row.name, { cell: row => nameButton(row.name, () => chosen.set(row)), holds: (row, other) => row === other }),
  ];
  return el("div", { id: "plans" },
    programs.length > 1 && [el("h3", {}, "Compiled programs"), dataTable(columns, programs, { pageSize: 5, selected: chosen })],
    plan);
}

function planDetails(program, facts, selected) {
  const { peak_bytes: peak, kept_for_backward_bytes: kept, donated_bytes: donated } = program;
  const place = [program.peak_layer, program.peak_pass !== "other" && program.peak_pass].filter(Boolean).join(", ");
  const remarks = [
    program.fits !== null && `It ${program.fits ? "fits" : "does not fit"} the device's ${formatBytes(program.capacity_bytes)}.`,
    program.peak_op && `The peak comes at ${inert(program.peak_op)}${place && ` (${inert(place)})`}.`,
    kept > 0 && `${formatBytes(kept)} of it is kept for the backward pass.`,
    donated > 0 && `${formatBytes(donated)} of the arguments is reused for outputs.`,
  ];
  const isArgument = row => ["argument", "donated"].includes(row.purpose);
  const opOf = row => facts[row.made_by]?.name ?? null;
  const maker = opColumn(opOf, selected);
  const columns = [
    figureColumn("bytes", row => row.bytes, formatBytes),
    textColumn("tensor", tensorText, { class: "tensor" }),
    textColumn("what", row => (row.purpose === "temp" && row.made_in !== "other" ? row.made_in : row.purpose)),
    textColumn("source", row => row.source_line, { optional: true }),
    textColumn("layer or argument", row => (isArgument(row) ? row.scope : row.layer)),
    { ...maker, value: row => row.op, cell: row => (opOf(row) === null ? inert(row.op ?? MISSING) : maker.cell(row)) },
  ];
  const sums = (title, rows) => rows.length > 1 && el("div", { class: "half" }, dataTable([
    figureColumn("bytes", row => row.bytes, formatBytes),
    shareColumn("share", row => row.bytes / peak),
    nameColumn(title, row => row.name),
  ], rows, { pageSize: 5, total: totalBytes }));
  const parts = PLAN_PARTS.filter(([, key]) => program[key]).map(([title, key, colour]) => [program[key], colour, title]);
  return el("div", {},
    el("p", {}, el("b", {}, `Program ${inert(program.name)}`), `: planned peak ${formatBytes(peak)}. `, remarks.filter(Boolean).join(" ")),
    stackWithLegend(parts, peak, formatBytes),
    el("div", { class: "pair" }, sums("layer", program.layers), sums("made in pass", program.passes)),
    el("h3", {}, "Live at the planned peak"),
    dataTable(columns, program.live, { pageSize: 6, selected, total: totalBytes }));
}

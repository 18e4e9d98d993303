// Time by name scope, as an icicle.

function scopeTree(rows, facts) {
  const root = treeNode(null, { label: "all", path: "all", byKey: new Map() });
  const child = (parent, key, fields) => {
    if (!parent.byKey.has(key)) parent.byKey.set(key, treeNode(parent, { byKey: new Map(), ...fields }));
    return parent.byKey.get(key);
  };
  for (const [id, type, , time] of rows) {
    const { name, scopes } = facts[id];
    let node = root;
    for (const scope of scopes) node = child(node, `${scope}/`, { label: scope, path: `${node === root ? "" : node.path}${scope}/` });
    if (!scopes.length) node = child(node, null, { label: "(no scope)", path: "(no scope)" });
    node = child(node, id, { label: name.split("/").pop(), path: name, name, type });
    for (; node; node = node.parent) node.time += time;
  }
  return root;
}

function scopesSection({ rankings, ops: facts }, selected, ranking) {
  if (!rankings.length) return section("scopes", "Time by scope", lacking("No op times are recorded."));
  const isOp = node => node.name !== undefined;
  let root = null;
  const chart = icicle({
    label: "Scopes",
    look: node => (isOp(node) ? { hue: hueOf(node.type ?? node.name) } : { class: "scope" }),
    describe: (node, share) => `${inert(node.path)}\n${formatTime(node.time)}, ${share}`,
    choose: node => {
      if (isOp(node)) selected.set(node.name);
      return isOp(node);
    },
    columns: nameCell => [
      figureColumn("self time", node => node.time, formatTime),
      figureColumn("share", node => node.time / root.time || 0, formatShare),
      typeColumn(node => node.type),
      nameColumn("scope or op", node => node.label, {
        cell: node => nameCell(node, isOp(node) ? node.label : `${node.label}/`),
        holds: (node, op) => node.name === op,
      }),
    ],
    selected,
  });
  const help = el("span", { class: "faint" }, "Scopes are grey, and ops have the colour of their type. Click a scope to open it, and one above it to go back.");
  ranking.watch(({ rows }) => chart.open((root = scopeTree(rows, facts))));
  selected.watch(name => chart.mark(node => node.name === name));
  return section("scopes", "Time by scope", el("div", { class: "controls" }, rankingPicker(rankings, ranking), help), chart, sumRemark(ranking));
}

// Time by name scope, as an icicle: each scope spans what is in it.

const ICICLE_ROW = 24;
const NARROWEST_SHARE = 0.004; // narrower blocks are bundled
const SHARE_WIDTH = 48; // pixels

function scopeTree(rows, facts) {
  const root = { label: "all", path: "all", time: 0, children: new Map(), parent: null };
  const child = (parent, key, fields) => {
    if (!parent.children.has(key)) parent.children.set(key, { time: 0, children: new Map(), parent, ...fields });
    return parent.children.get(key);
  };
  for (const [id, type, , time] of rows) {
    const { name, scopes } = facts[id];
    let node = root;
    for (const scope of scopes) node = child(node, `${scope}/`, { label: scope, path: `${node === root ? "" : node.path}${scope}/` });
    if (!scopes.length) node = child(node, null, { label: "(no scope)", path: "(no scope)" });
    node = child(node, id, { label: name.split("/").pop(), path: name, name, hue: hueOf(type ?? name) });
    for (; node; node = node.parent) node.time += time;
  }
  return root;
}

// The blocks to draw below a node, where `whole` is the time of the full width.
function blocksBelow(node, whole) {
  const children = [...node.children.values()].sort((a, b) => b.time - a.time);
  const wide = children.filter(child => child.time / whole >= NARROWEST_SHARE);
  const narrow = children.slice(wide.length);
  const [label, time] = [`${formatCount(narrow.length)} smaller`, sum(narrow, child => child.time)];
  const bundle = { label, path: `${label} in ${node.path}`, time, children: new Map(narrow.entries()), parent: node, isBundle: true };
  return narrow.length && (time / whole >= NARROWEST_SHARE / 2 || !wide.length) ? [...wide, bundle] : wide;
}

function scopesSection({ rankings, ops: facts }, selected, ranking) {
  if (!rankings.length) return section("scopes", "Time by scope", lacking("No op times are recorded."));
  const chart = el("div", { class: "icicle", role: "group", "aria-label": "Scopes. Arrow keys move, Enter opens.", onkeydown });
  const members = el("div"); // those of an open bundle, which are too many for their names to fit
  let [root, nodeOf, depths] = [null, new Map(), 0];

  function open(focus) {
    [nodeOf, depths] = [new Map(), 0];
    const above = [];
    for (let node = focus.parent; node; node = node.parent) above.unshift(node);
    above.forEach((node, depth) => place(node, depth, 0, 1, true));
    const first = placeWithChildren(focus, above.length, 0, focus);
    first.tabIndex = 0;
    chart.replaceChildren(filled(new DocumentFragment(), {}, [...nodeOf.keys()]));
    chart.style.height = `${depths * ICICLE_ROW}px`;
    members.replaceChildren(focus.isBundle ? memberTable([...focus.children.values()]) : "");
    writeLabels();
    markSelected();
    return first;
  }

  function choose(node) {
    if (node.children.size) open(node).focus();
    else selected.set(node.name);
  }

  function memberTable(nodes) {
    const cell = node => nameButton(node.children.size ? `${node.label}/` : node.label, () => choose(node));
    const columns = [
      figureColumn("self time", node => node.time, formatTime),
      figureColumn("share", node => node.time / root.time || 0, formatShare),
      nameColumn("scope or op", node => node.label, { cell, holds: (node, op) => node.name === op }),
    ];
    return dataTable(columns, nodes, { selected, total: found => formatTime(sum(found, node => node.time)) });
  }

  function placeWithChildren(node, depth, before, focus) {
    const element = place(node, depth, before / focus.time || 0, node.time / focus.time || 1, node === root);
    for (const block of node.isBundle ? [] : blocksBelow(node, focus.time)) {
      placeWithChildren(block, depth + 1, before, focus);
      before += block.time;
    }
    return element;
  }

  function place(node, depth, left, width, isAbove) {
    const share = formatShare(node.time / root.time || 0);
    const text = `${inert(node.path)}\n${formatTime(node.time)}, ${share}`;
    const element = button(null, () => choose(node), {
      class: isAbove || node.isBundle ? "above" : node.name === undefined && "scope",
      tabindex: -1,
      "aria-label": text,
      style: { left: `${100 * left}%`, width: `${100 * width}%`, top: `${depth * ICICLE_ROW}px`, "--hue": node.hue ?? 0 },
      onpointermove: event => showTooltip(event, text),
      onfocus: () => element.matches(":focus-visible") && showTooltipIn(element, 0, ICICLE_ROW / 2, text),
      ...HIDES_TOOLTIP,
    });
    nodeOf.set(element, { node, depth, width, share, label: inert(node.label) });
    depths = Math.max(depths, depth + 1);
    return element;
  }

  function writeLabels() {
    const [pixels, rows] = [chart.clientWidth, []];
    for (const { depth, label } of nodeOf.values()) (rows[depth] ??= []).push(label);
    for (const [element, { depth, width, share, label }] of nodeOf) {
      const room = width * pixels - 8;
      const text = tellingLabel(label, rows[depth], room);
      element.replaceChildren(text && el("span", {}, text), textWidth(label) + SHARE_WIDTH <= room ? el("small", {}, ` ${share}`) : "");
    }
  }

  function onkeydown(event) {
    const { node, depth } = nodeOf.get(event.target);
    const where = test => [...nodeOf.keys()].filter(element => test(nodeOf.get(element)));
    const row = where(other => other.depth === depth);
    const targets = {
      ArrowLeft: row[row.indexOf(event.target) - 1],
      ArrowRight: row[row.indexOf(event.target) + 1],
      ArrowUp: where(other => other.node === node.parent)[0],
      ArrowDown: where(other => other.node.parent === node)[0],
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    if (!targets[event.key]) return;
    makeTabStop(targets[event.key]);
    targets[event.key].focus();
  }

  function makeTabStop(target) {
    for (const element of nodeOf.keys()) element.tabIndex = element === target ? 0 : -1;
  }

  function markSelected() {
    for (const [element, { node }] of nodeOf) {
      if (element.classList.toggle("selected", node.name === selected.value)) makeTabStop(element);
    }
  }

  ranking.watch(({ rows }) => open((root = scopeTree(rows, facts))));
  selected.watch(markSelected);
  new ResizeObserver(writeLabels).observe(chart);
  const help = el("span", { class: "faint" }, "Scopes are grey, and ops have the colour of their type. Click a scope to open it, and one above it to go back.");
  return section("scopes", "Time by scope", el("div", { class: "controls" }, rankingPicker(rankings, ranking), help), chart, members);
}

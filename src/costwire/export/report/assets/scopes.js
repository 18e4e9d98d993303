// Time by name scope, as an icicle: each scope spans what is in it.

const ICICLE_ROW = 24;
const NARROWEST_SHARE = 0.002;

function scopeTree(rows, facts) {
  const root = { label: "all", path: "all", time: 0, children: new Map(), parent: null };
  const child = (parent, key, fields) => {
    if (!parent.children.has(key)) parent.children.set(key, { time: 0, children: new Map(), parent, ...fields });
    return parent.children.get(key);
  };
  for (const [id, type, , time] of rows) {
    const { name, scopes } = facts[id];
    let node = root;
    for (const scope of scopes) {
      const path = `${node === root ? "" : node.path}${scope}/`;
      node = child(node, `${scope}/`, { label: scope, path, hue: hueOf(scope) });
    }
    node = child(node, id, { label: name.split("/").pop(), path: name, name, hue: hueOf(type ?? name) });
    for (; node; node = node.parent) node.time += time;
  }
  return root;
}

function scopesSection({ rankings, ops: facts }, selected, ranking) {
  if (!rankings.length) return section("scopes", "Time by scope", lacking("No op times are recorded."));
  const chart = el("div", { class: "icicle", role: "group", "aria-label": "Scopes. Arrow keys move, Enter opens.", onkeydown });
  let [root, nodeOf, depths] = [null, new Map(), 0];

  function open(focus) {
    [nodeOf, depths] = [new Map(), 0];
    const above = [];
    for (let node = focus.parent; node; node = node.parent) above.unshift(node);
    above.forEach((node, depth) => place(node, depth, 0, 1, true));
    const first = placeWithChildren(focus, above.length, 0, focus.time);
    first.tabIndex = 0;
    chart.replaceChildren(filled(new DocumentFragment(), {}, [...nodeOf.keys()]));
    chart.style.height = `${depths * ICICLE_ROW}px`;
    markSelected();
    return first;
  }

  function placeWithChildren(node, depth, before, whole) {
    const element = place(node, depth, before / whole || 0, node.time / whole || 1, node === root);
    const children = [...node.children.values()].sort((a, b) => b.time - a.time);
    const drawn = children.filter(child => child.time / whole >= NARROWEST_SHARE);
    for (const child of drawn) {
      placeWithChildren(child, depth + 1, before, whole);
      before += child.time;
    }
    const time = children.slice(drawn.length).reduce((sum, child) => sum + child.time, 0);
    if (time / whole >= NARROWEST_SHARE) {
      const label = `${formatCount(children.length - drawn.length)} smaller`;
      place({ label, path: `${label} in ${node.path}`, time, children: new Map(), parent: node }, depth + 1, before / whole, time / whole, true);
    }
    return element;
  }

  function place(node, depth, left, width, isAbove) {
    const text = `${inert(node.path)}\n${formatTime(node.time)}, ${formatShare(node.time / root.time || 0)}`;
    const onclick = () => (node.children.size ? open(node).focus() : node.name !== undefined && selected.set(node.name));
    const element = button(width > 0.015 ? inert(node.label) : "", onclick, {
      class: isAbove && "above",
      tabindex: -1,
      "aria-label": text,
      style: { left: `${100 * left}%`, width: `${100 * width}%`, top: `${depth * ICICLE_ROW}px`, "--hue": node.hue ?? 0 },
      onpointermove: event => showTooltip(event, text),
      onpointerleave: event => showTooltip(event, null),
    });
    nodeOf.set(element, { node, depth });
    depths = Math.max(depths, depth + 1);
    return element;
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
    event.target.tabIndex = -1;
    Object.assign(targets[event.key], { tabIndex: 0 }).focus();
  }

  function markSelected() {
    for (const [element, { node }] of nodeOf) element.classList.toggle("selected", node.name === selected.value);
  }

  ranking.watch(({ rows }) => open((root = scopeTree(rows, facts))));
  selected.watch(markSelected);
  const help = el("span", { class: "faint" }, "Click a scope to open it, and one above to go back.");
  return section("scopes", "Time by scope", el("div", { class: "controls" }, rankingPicker(rankings, ranking), help), chart);
}

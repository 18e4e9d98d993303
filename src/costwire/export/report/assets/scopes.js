// Time by name scope, as an icicle: each scope spans what is in it.

const ICICLE_ROW = 24;
const NARROWEST_SHARE = 0.004; // narrower blocks are bundled
const BUNDLES = 10; // in an open bundle whose members are still too narrow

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
  const size = node.isBundle && !wide.length ? Math.ceil(narrow.length / BUNDLES) : narrow.length;
  const bundles = [];
  for (let first = 0; first < narrow.length; first += size) {
    const members = narrow.slice(first, first + size);
    const label = `${formatCount(members.length)} smaller`;
    const where = node.where ?? node.path;
    bundles.push({ label, where, path: `${label} in ${where}`, time: sum(members, child => child.time), children: new Map(members.entries()), parent: node, isBundle: true });
  }
  return [...wide, ...bundles.filter(bundle => bundle.time / whole >= NARROWEST_SHARE / 2)];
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
    const first = placeWithChildren(focus, above.length, 0, focus);
    first.tabIndex = 0;
    chart.replaceChildren(filled(new DocumentFragment(), {}, [...nodeOf.keys()]));
    chart.style.height = `${depths * ICICLE_ROW}px`;
    markSelected();
    return first;
  }

  function placeWithChildren(node, depth, before, focus) {
    const element = place(node, depth, before / focus.time || 0, node.time / focus.time || 1, node === root);
    for (const block of node.isBundle && node !== focus ? [] : blocksBelow(node, focus.time)) {
      block.parent = node; // which is a bundle, while that is open
      placeWithChildren(block, depth + 1, before, focus);
      before += block.time;
    }
    return element;
  }

  function place(node, depth, left, width, isAbove) {
    const share = formatShare(node.time / root.time || 0);
    const text = `${inert(node.path)}\n${formatTime(node.time)}, ${share}`;
    const onclick = () => (node.children.size ? open(node).focus() : selected.set(node.name));
    const element = button(width > 0.015 && el("span", {}, inert(node.label)), onclick, {
      class: isAbove || node.isBundle ? "above" : node.name === undefined && "scope",
      tabindex: -1,
      "aria-label": text,
      style: { left: `${100 * left}%`, width: `${100 * width}%`, top: `${depth * ICICLE_ROW}px`, "--hue": node.hue ?? 0 },
      onpointermove: event => showTooltip(event, text),
      onfocus: () => showTooltipIn(element, 0, ICICLE_ROW / 2, text),
      ...HIDES_TOOLTIP,
    });
    if (width > 0.03) element.append(el("small", {}, ` ${share}`)); // the style hides it if it does not fit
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
  const help = el("span", { class: "faint" }, "Scopes are grey, and ops have the colour of their type. Click a scope to open it, and one above it to go back.");
  return section("scopes", "Time by scope", el("div", { class: "controls" }, rankingPicker(rankings, ranking), help), chart);
}

// An icicle chart: a tree in which each block spans the blocks below it.
//
// A node has a `label`, a `time`, a `parent` and its `children`. `look(node)` gives its block's
// `class`, `hue` and `underline` (a share of its width), and `describe(node)` its tooltip.
// A click opens a node, unless `choose(node)` returns true. Narrow blocks are bundled, and an open
// bundle is a table of `columns(nameCell)`.

const ICICLE = { row: 24, narrowestShare: 0.004, shareWidth: 48, mostAbove: 8, mostBelow: 24 };

function treeNode(parent, fields) {
  const node = { time: 0, children: [], parent, ...fields };
  parent?.children.push(node);
  return node;
}

// A node's ancestors, from the root down.
function ancestorsOf(node) {
  const above = [];
  for (let other = node.parent; other; other = other.parent) above.push(other);
  return above.reverse();
}

// The blocks to draw below a node, where `whole` is the time of the full width.
function blocksBelow(node, whole) {
  const children = [...node.children].sort((a, b) => b.time - a.time);
  const wide = children.filter(child => child.time / whole >= ICICLE.narrowestShare);
  const narrow = children.slice(wide.length);
  const [count, time] = [formatCount(narrow.length), sum(narrow, child => child.time)];
  const bundle = { label: `${count} smaller`, shortLabel: `+${count}`, time, children: narrow, parent: node, isBundle: true };
  const isShown = time / whole >= ICICLE.narrowestShare / 2 || (!wide.length && node.time === whole);
  return narrow.length && isShown ? [...wide, bundle] : wide;
}

function icicle({ label, look, describe, columns, choose = () => false, onOpen = () => {}, selected = null }) {
  const chart = el("div", { class: "icicle", role: "group", "aria-label": `${label}. Arrow keys move, Enter opens.`, onkeydown });
  const members = el("div"); // those of an open bundle, which are too many for their names to fit
  let [root, blocks, isMarked] = [null, new Map(), () => false]; // `blocks` is by element

  // Makes a node as wide as the chart, and returns its element.
  function open(focus) {
    const ancestors = ancestorsOf(focus);
    const above = ancestors.filter((_, depth) => depth === 0 || depth > ancestors.length - ICICLE.mostAbove);
    [root, blocks] = [above[0] ?? focus, new Map()];
    above.forEach((node, depth) => place(node, depth, 0, 1, true));
    const first = placeWithChildren(focus, above.length, 0, focus, above.length + ICICLE.mostBelow);
    first.tabIndex = 0;
    chart.replaceChildren(filled(new DocumentFragment(), {}, [...blocks.keys()]));
    chart.style.height = `${(highest([...blocks.values()], ({ depth }) => depth).depth + 1) * ICICLE.row}px`;
    members.replaceChildren(focus.isBundle ? memberTable(focus.children) : "");
    writeLabels();
    mark(isMarked);
    onOpen(focus.isBundle ? focus.parent : focus);
    return first;
  }

  function activate(node) {
    if (!choose(node)) open(node).focus();
  }

  function memberTable(nodes) {
    const nameCell = (node, name = node.label) => nameButton(name, () => activate(node));
    return dataTable(columns(nameCell), nodes, { selected, total: found => formatTime(sum(found, node => node.time)) });
  }

  function placeWithChildren(node, depth, before, focus, deepest) {
    const element = place(node, depth, before / focus.time || 0, node.time / focus.time || 1, node === root);
    for (const block of node.isBundle || depth === deepest ? [] : blocksBelow(node, focus.time)) {
      placeWithChildren(block, depth + 1, before, focus, deepest);
      before += block.time;
    }
    return element;
  }

  function place(node, depth, left, width, isAbove) {
    const share = formatShare(node.time / root.time || 0);
    const text = node.isBundle ? `${node.label} in ${inert(node.parent.label)}\n${formatTime(node.time)}, ${share}` : describe(node, share);
    const { class: style = null, hue = 0, underline = 0 } = isAbove || node.isBundle ? { class: "above" } : look(node);
    const element = button(null, () => activate(node), {
      class: style,
      tabindex: -1,
      "aria-label": text,
      style: { left: `${100 * left}%`, width: `${100 * width}%`, top: `${depth * ICICLE.row}px`, "--hue": hue, "--underline": `${100 * underline}%` },
      onpointermove: event => showTooltip(event, text),
      onfocus: () => element.matches(":focus-visible") && showTooltipIn(element, 0, ICICLE.row / 2, text),
      ...HIDES_TOOLTIP,
    });
    blocks.set(element, { node, depth, width, share, label: inert(node.label) });
    return element;
  }

  function writeLabels() {
    const [pixels, rows] = [chart.clientWidth, []];
    const roomOf = block => block.width * pixels - 8;
    for (const block of blocks.values()) if (roomOf(block) >= LEAST_LABEL_WIDTH) (rows[block.depth] ??= []).push(block.label);
    for (const [element, block] of blocks) {
      const [{ node, label: name }, room] = [block, roomOf(block)];
      const text = node.isBundle ? [name, node.shortLabel].find(form => textWidth(form) <= room) : tellingLabel(name, rows[block.depth] ?? [], room);
      element.replaceChildren(text ? el("span", {}, text) : "", textWidth(name) + ICICLE.shareWidth <= room ? el("small", {}, ` ${block.share}`) : "");
    }
  }

  function onkeydown(event) {
    const { node, depth } = blocks.get(event.target);
    const where = test => [...blocks.keys()].filter(element => test(blocks.get(element)));
    const row = where(other => other.depth === depth);
    const above = where(other => other.depth === depth - 1);
    const targets = {
      ArrowLeft: row[row.indexOf(event.target) - 1],
      ArrowRight: row[row.indexOf(event.target) + 1],
      ArrowUp: where(other => other.node === node.parent)[0] ?? above[0],
      ArrowDown: where(other => other.depth === depth + 1 && ancestorsOf(other.node).includes(node))[0],
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    if (!targets[event.key]) return;
    makeTabStop(targets[event.key]);
    targets[event.key].focus();
  }

  function makeTabStop(target) {
    for (const element of blocks.keys()) element.tabIndex = element === target ? 0 : -1;
  }

  // Outlines the blocks whose node passes the test, now and in every later view.
  function mark(test) {
    isMarked = test;
    const marked = [...blocks.keys()].filter(element => element.classList.toggle("selected", test(blocks.get(element).node)));
    if (marked.length) makeTabStop(marked[0]);
  }

  // Opens the outermost node in which this one has at least a `share` of the width. Returns its element.
  function reveal(node, share) {
    const chain = [...ancestorsOf(node), node];
    open(chain.find((other, depth) => node.time >= share * other.time && chain.length - depth <= ICICLE.mostBelow));
    const element = [...blocks.keys()].find(other => blocks.get(other).node === node) ?? open(node);
    makeTabStop(element);
    return element;
  }

  new ResizeObserver(writeLabels).observe(chart);
  return Object.assign(el("div", {}, chart, members), { open, mark, reveal });
}

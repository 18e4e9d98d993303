// The timeline's section: its controls, and what the mouse and the keyboard do to the view.

const TIMELINE_HELP = "Drag to pan, Ctrl+wheel or double-click to zoom. " +
  "Keys: + − 0 zoom, A D pan, arrows go from op to op, Enter selects.";

function timelineSection({ timeline, ops: facts }, selected) {
  if (!timeline) return section("timeline", "Timeline", lacking("No start times are recorded. Step stats and profiles have them."));
  const canvas = el("canvas", { tabindex: 0, role: "application", "aria-label": `Timeline. ${TIMELINE_HELP}` });
  const view = new TimelineView(canvas, timeline, facts);
  const fullHeight = AXIS + view.rows.length * ROW + 2;
  const scroller = el("div", { class: "lanes", tabindex: -1 }, el("div", { style: { height: `${fullHeight}px` } }, canvas));
  const [range, spoken] = [el("output", { class: "faint", "aria-live": "off" }), el("div", { class: "unseen", role: "status" })];
  let isDue = false;

  // Wraps an action, so that the view is drawn once in the next frame.
  const redrawing = (action = () => {}) => event => {
    action(event);
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      Object.assign(view, { width: scroller.clientWidth, height: scroller.clientHeight, scroll: scroller.scrollTop });
      canvas.style.height = `${view.height}px`;
      range.textContent = `${formatTime(view.to - view.from)} from ${formatTime(view.from)}`;
      if (view.width) view.draw();
    });
  };

  timelineMouse(view, selected, redrawing);
  timelineKeys(view, selected, redrawing, scroller, spoken);
  scroller.addEventListener("scroll", redrawing());
  new ResizeObserver(redrawing()).observe(scroller);
  new MutationObserver(redrawing()).observe(document.documentElement, { attributeFilter: ["data-theme"] });
  selected.watch(redrawing(name => {
    view.select(name);
    const rows = view.rows.flatMap((row, index) => (row.chosen.length ? [index] : []));
    if (rows.length && !rows.some(row => view.showsRow(row))) scroller.scrollTop = (rows[0] - 1) * ROW;
  }));

  const hasPath = view.rows.some(row => row.lane?.critical?.length);
  const onchange = redrawing(event => { view.showsOnlyPath = event.target.checked; });
  const hidden = timeline.hidden ? [`The ${formatCount(timeline.hidden)} shortest events are left out; --to trace has all.`] : [];
  return section("timeline", "Timeline",
    el("div", { class: "controls" },
      button("Zoom in", redrawing(() => view.zoom(2))),
      button("Zoom out", redrawing(() => view.zoom(0.5))),
      button("Show all", redrawing(() => view.show(0, view.length))),
      hasPath && el("span", { class: "key" }, "critical path"),
      hasPath && el("label", {}, el("input", { type: "checkbox", onchange }), " fade the rest"),
      range),
    scroller, spoken,
    noteList([TIMELINE_HELP, ...timeline.notes, ...hidden, ...(hasPath ? [] : ["No critical path is marked, as no graph is recorded."])]));
}

function opNameAt(view, { row, index }) {
  const { ops } = view.rows[row].lane;
  return ops ? view.facts[view.timeline.ops[ops[index]][0]].name : null;
}

function describeEvent(view, { row, index }) {
  const { lane, steps } = view.rows[row];
  const when = `${formatTime(lane.durations[index])}, from ${formatTime(lane.starts[index])}`;
  if (steps) return `step ${steps[index][2]}\n${when}`;
  const [, type, kind] = view.timeline.ops[lane.ops[index]];
  const what = [type && inert(type), kind, lane.critical.includes(index) && "on the critical path"];
  return `${view.names[lane.ops[index]]}\n${what.filter(Boolean).join(" · ")}\n${when}`;
}

function timelineMouse(view, selected, redrawing) {
  const { canvas } = view;
  const under = event => view.eventAt(event.offsetX, event.offsetY);
  const pan = pixels => view.show(view.time(view.left + pixels), view.time(view.width + pixels));
  let drag = null;
  canvas.addEventListener("pointerdown", event => {
    if (event.button !== 0) return;
    drag = { x: event.clientX, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", event => {
    if (drag && (drag.hasMoved || Math.abs(event.clientX - drag.x) > 3)) {
      redrawing(() => pan(drag.x - event.clientX))();
      drag = { x: event.clientX, hasMoved: true };
    }
    const found = !drag && under(event);
    showTooltip(event, found && describeEvent(view, found));
  });
  canvas.addEventListener("pointerup", event => {
    const found = drag && !drag.hasMoved && under(event);
    if (found && opNameAt(view, found) !== null) {
      view.cursor = found;
      selected.set(opNameAt(view, found));
    }
  });
  canvas.addEventListener("lostpointercapture", () => { drag = null; });
  canvas.addEventListener("pointerleave", event => showTooltip(event, null));
  // A first click can open the details under the pointer, so the second may land anywhere.
  let firstClick = null;
  document.addEventListener("mousedown", event => {
    if (event.detail === 1) firstClick = event.target === canvas && { found: under(event), time: view.time(event.offsetX) };
    else if (firstClick) event.preventDefault();
  });
  document.addEventListener("dblclick", redrawing(() => {
    if (!firstClick) return;
    const { found, time } = firstClick;
    const lane = found && view.rows[found.row].lane;
    const duration = lane && lane.durations[found.index];
    if (duration) view.show(lane.starts[found.index] - duration / 4, lane.starts[found.index] + duration * 1.25);
    else view.zoom(2, time);
  }));
  canvas.addEventListener("wheel", event => {
    const isZoom = event.ctrlKey || event.metaKey;
    if (!isZoom && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return; // it scrolls
    event.preventDefault();
    const factor = Math.exp(-clamp(event.deltaY, -50, 50) / 100);
    redrawing(() => (isZoom ? view.zoom(factor, view.time(event.offsetX)) : pan(event.deltaX)))();
  }, { passive: false });
}

function timelineKeys(view, selected, redrawing, scroller, spoken) {
  const cursorTime = () => {
    const lane = view.cursor && view.rows[view.cursor.row].lane;
    const time = lane && lane.starts[view.cursor.index] + lane.durations[view.cursor.index] / 2;
    return lane && time >= view.from && time <= view.to ? time : null;
  };
  const pan = share => view.show(view.from + share * (view.to - view.from), view.to + share * (view.to - view.from));

  function move(rows, events) {
    const isInView = view.cursor && view.showsRow(view.cursor.row);
    let row = isInView ? view.cursor.row + rows : Math.ceil(view.scroll / ROW);
    while (view.rows[row] && !view.rows[row].lane?.ops) row += (isInView && rows) || 1;
    if (!view.rows[row]) return;
    const { starts, durations } = view.rows[row].lane;
    const time = cursorTime() ?? view.from;
    const nearest = row === view.cursor?.row ? view.cursor.index + events : firstPast(starts.length, i => starts[i] + durations[i] >= time);
    const index = clamp(nearest, 0, starts.length - 1);
    view.cursor = { row, index };
    const [middle, half] = [starts[index] + durations[index] / 2, (view.to - view.from) / 2];
    if (cursorTime() === null) view.show(middle - half, middle + half);
    scroller.scrollTop = clamp(scroller.scrollTop, (row + 1) * ROW + AXIS - view.height, row * ROW);
    view.scroll = scroller.scrollTop;
    spoken.textContent = describeEvent(view, view.cursor);
  }

  const zoom = factor => () => view.zoom(factor, cursorTime() ?? undefined);
  const actions = {
    "+": zoom(2), "=": zoom(2), w: zoom(2), "-": zoom(0.5), s: zoom(0.5),
    0: () => view.show(0, view.length),
    a: () => pan(-0.2), d: () => pan(0.2),
    arrowleft: () => move(0, -1), arrowright: () => move(0, 1), arrowup: () => move(-1, 0), arrowdown: () => move(1, 0),
    enter: () => view.cursor && selected.set(opNameAt(view, view.cursor)),
  };
  view.canvas.addEventListener("keydown", event => {
    const action = actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    redrawing(action)();
  });
}

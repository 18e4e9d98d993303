// What the mouse, fingers and the keyboard do to the timeline.
//
// `actions` has `redraw()`, `select(event)`, `scrollToRow(row)` and `describeCursor()`.

const FINGER_REACH = 10; // pixels

function describeEvent(view, event) {
  const { lane, index, track, label, text, start, duration } = event;
  const when = `${formatTime(duration)}, from ${formatInstant(start, view.timePerPixel)}`;
  if (label.step) return `${text}\n${when}`;
  if (isStrip(label)) return `${text}: ${CAUSES[label.cause].caption}\n${inert(track.thread)}\n${when}`;
  const what = [label.type, label.kind, label.bytes !== undefined && formatBytes(label.bytes), label.source_line, lane.critical.includes(index) && "on the critical path"];
  const events = view.emphasizedEvents;
  const place = firstPast(events.length, i => compareEvents(events[i], event) >= 0);
  const count = events[place] && !compareEvents(events[place], event) && `${formatCount(place + 1)} of ${formatCount(events.length)}`;
  const line = parts => parts.filter(Boolean).map(inert).join(" · ");
  return [text, line(what), shortened(label.kernel), line([track.device, track.thread]), when, count].filter(Boolean).join("\n");
}

function followPointers(view, actions) {
  const { canvas } = view;
  const under = event => view.eventAt(event.offsetX, event.offsetY, event.pointerType === "touch" ? FINGER_REACH : 2);
  const pressed = new Map(); // the position of each finger, or of the mouse while its button is down
  let hasMoved = false;

  canvas.addEventListener("pointerdown", event => {
    if (event.button !== 0) return;
    hasMoved = pressed.size > 0;
    pressed.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", event => {
    const [was, now] = [pressed.get(event.pointerId), { x: event.offsetX, y: event.offsetY }];
    if (was && (hasMoved || Math.abs(now.x - was.x) > 3)) {
      const other = [...pressed.values()].find(position => position !== was);
      const spread = position => Math.max(Math.hypot(position.x - other.x, position.y - other.y), 10);
      if (other) view.zoom(spread(now) / spread(was), view.time(other.x)); // a pinch
      else view.pan(was.x - now.x);
      pressed.set(event.pointerId, now);
      hasMoved = true;
      actions.redraw();
    }
    const found = !was && under(event);
    showTooltip(event, found && describeEvent(view, found));
  });
  canvas.addEventListener("pointerup", event => {
    const found = pressed.has(event.pointerId) && !hasMoved && under(event);
    if (!found) return;
    actions.select(found);
    if (event.pointerType === "touch") actions.describeCursor();
  });
  canvas.addEventListener("lostpointercapture", event => pressed.delete(event.pointerId));
  // One finger may scroll the page, but two must not.
  canvas.addEventListener("touchmove", event => event.touches.length > 1 && event.cancelable && event.preventDefault(), { passive: false });

  // A first click can open the details under the pointer, so the second may land anywhere.
  let firstClick = null;
  document.addEventListener("mousedown", event => {
    if (event.detail === 1) firstClick = event.target === canvas && { found: under(event), time: view.time(event.offsetX) };
    else if (firstClick) event.preventDefault();
  });
  document.addEventListener("dblclick", () => {
    if (!firstClick) return;
    const { found, time } = firstClick;
    if (found?.duration) view.frame(found.start, found.end);
    else view.zoom(2, time);
    actions.redraw();
  });
  canvas.addEventListener("wheel", event => {
    const isZoom = event.ctrlKey || event.metaKey;
    if (!isZoom && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return; // it scrolls
    event.preventDefault();
    if (isZoom) view.zoom(Math.exp(-clamp(event.deltaY, -50, 50) / 100), view.time(event.offsetX));
    else view.pan(event.deltaX);
    actions.redraw();
  }, { passive: false });
}

// The keys also work on the `buttons` that zoom.
function followKeys(view, actions, buttons) {
  // The next event in the same row, or the one at the same time in a row above or below.
  function neighbour(rows, events) {
    const { cursor } = view;
    const isInView = cursor && view.showsRow(cursor.row);
    let row = isInView ? cursor.row + rows : Math.ceil(view.scroll / ROW);
    while (view.rows[row]?.heading) row += (isInView && rows) || 1;
    if (!view.rows[row]) return null;
    const { starts, durations, emphasized } = view.rows[row].lane;
    const stops = emphasized?.length ? emphasized : [...starts.keys()]; // faded events are skipped
    const time = view.cursorTime ?? view.from;
    const place = row === cursor?.row
      ? firstPast(stops.length, i => stops[i] >= cursor.index + Math.max(events, 0)) + Math.min(events, 0)
      : firstPast(stops.length, i => starts[stops[i]] + durations[stops[i]] >= time);
    return view.event({ row, index: stops[clamp(place, 0, stops.length - 1)] });
  }

  // The events of a finding or of the critical path follow each other in time, whatever their rows.
  function nextEmphasized(step) {
    const { cursor, emphasizedEvents: events } = view;
    if (!events.length || (cursor && (cursor.label.step || isStrip(cursor.label)))) return null;
    if (!cursor || view.startsAtFirst) return events.at(step > 0 ? 0 : -1);
    const before = firstPast(events.length, i => compareEvents(events[i], cursor) >= 0);
    const after = firstPast(events.length, i => compareEvents(events[i], cursor) > 0);
    return events[clamp(step > 0 ? after : before - 1, 0, events.length - 1)];
  }

  function move(rows, events) {
    const target = (events && nextEmphasized(events)) || neighbour(rows, events);
    if (!target) return;
    Object.assign(view, { cursor: target, startsAtFirst: false });
    const [middle, half] = [(target.start + target.end) / 2, (view.to - view.from) / 2];
    if (view.cursorTime === null) view.show(middle - half, middle + half);
    actions.scrollToRow(target.row);
  }

  const zoom = factor => () => view.zoom(factor);
  const pan = share => () => view.pan(share * (view.width - view.left));
  const keys = {
    "+": zoom(2), "=": zoom(2), w: zoom(2), "-": zoom(0.5), s: zoom(0.5),
    0: () => view.show(view.start, view.end),
    a: pan(-0.2), d: pan(0.2),
    arrowleft: () => move(0, -1), arrowright: () => move(0, 1), arrowup: () => move(-1, 0), arrowdown: () => move(1, 0),
    enter: () => view.cursor && actions.select(view.cursor),
  };
  const onkeydown = event => {
    const action = (event.key !== "Enter" || event.target === view.canvas) && keys[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    view.canvas.focus({ preventScroll: true });
    action();
    actions.describeCursor();
  };
  for (const element of [view.canvas, ...buttons]) element.addEventListener("keydown", onkeydown);
}

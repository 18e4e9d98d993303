// The timeline's section: its controls, and the ways in which other sections point into it.

const TIMELINE_HELP = "Drag to pan. Ctrl+wheel, a pinch or a double click zooms. " +
  "Keys: + − 0 zoom, A D pan, arrows go from event to event, Enter selects.";

class Timeline {
  constructor(recording, selected) {
    const { timelines } = recording;
    const canvas = el("canvas", { tabindex: 0, role: "application", "aria-label": `Timeline. ${TIMELINE_HELP}`, ...HIDES_TOOLTIP });
    const view = (this.view = new TimelineView(canvas));
    const redrawing = action => event => {
      action(event);
      this.redraw();
    };
    Object.assign(this, { recording, selected, timelines, shown: null, isDue: false, wantsTooltip: false });
    this.sheet = el("div", {}, canvas);
    this.scroller = el("div", { class: "lanes", tabindex: -1, onscroll: () => this.redraw() }, this.sheet);
    this.range = el("output", { class: "faint", "aria-live": "off" });
    this.findingButton = button("", () => {
      this.emphasize(null);
      canvas.focus({ preventScroll: true });
    }, { class: "chosen" });
    this.fadeBox = el("input", { type: "checkbox", onchange: () => this.emphasize(this.fadeBox.checked ? "critical" : null) });
    this.pathKey = el("span", {}, el("span", { class: "key" }, "critical path "), el("label", {}, this.fadeBox, " fade the rest"));
    const options = timelines.traces.map(({ name }) => el("option", {}, inert(name)));
    this.picker = el("select", { "aria-label": "The trace shown", hidden: options.length < 2, onchange: () => this.load(this.picker.selectedIndex) }, options);
    this.notes = el("div");
    const zoomButtons = [
      button("Zoom in", redrawing(() => view.zoom(2))),
      button("Zoom out", redrawing(() => view.zoom(0.5))),
      button("Show all", redrawing(() => view.show(view.start, view.end))),
    ];
    this.element = section("timeline", "Timeline",
      el("div", { class: "controls" }, this.picker, zoomButtons, this.pathKey, this.findingButton, this.range),
      this.scroller, this.notes);

    this.load(timelines.first);
    followPointers(view, this);
    followKeys(view, this, zoomButtons);
    new ResizeObserver(() => this.redraw()).observe(this.scroller);
    new MutationObserver(() => this.redraw()).observe(document.documentElement, { attributeFilter: ["data-theme"] });
    selected.watch(redrawing(name => {
      this.markSelected();
      if (name !== null && view.cursor?.label.name !== name) this.findSelectedOp();
    }));
  }

  // Shows another of the recording's traces.
  load(index) {
    if (index === this.shown) return;
    const trace = this.timelines.traces[index];
    this.shown = this.picker.selectedIndex = index;
    this.view.load(trace, this.recording);
    this.pathKey.hidden = !this.view.lanes.some(lane => lane.critical.length);
    this.notes.replaceChildren(noteList([...trace.notes, ...this.timelines.notes, TIMELINE_HELP]));
    this.markSelected();
    this.emphasize(null);
  }

  markSelected() {
    this.view.mark("selected", label => "op" in label && label.name === this.selected.value);
  }

  // However often this is called, the view is drawn once in the next frame.
  redraw() {
    if (this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => {
      const { view, wantsTooltip } = this;
      this.isDue = this.wantsTooltip = false;
      if (!this.measure()) return;
      this.range.textContent = `${formatTime(view.to - view.from)} from ${formatInstant(view.from, (view.to - view.from) / 100)}`;
      view.draw();
      if (!wantsTooltip) return;
      const event = view.cursor;
      if (!event || !view.showsTime(event) || document.activeElement.closest("aside")) return hideTooltip();
      showTooltipIn(view.canvas, Math.max(view.x(event.start), view.left), view.y(event.row) + ROW / 2, describeEvent(view, event));
    });
  }

  // Tells the view its size, and returns whether it is on the page.
  measure() {
    const { view, scroller } = this;
    this.sheet.style.height = `${AXIS + view.rows.length * ROW + 2}px`;
    view.resize(scroller.clientWidth, scroller.clientHeight, scroller.scrollTop);
    view.canvas.style.height = `${view.height}px`;
    return view.width > 0;
  }

  describeCursor() {
    this.wantsTooltip = true;
    this.redraw();
  }

  select(event) {
    this.view.cursor = event;
    this.view.startsAtFirst = false;
    if ("op" in event.label) this.selected.set(event.label.name);
    else this.describeCursor(); // no panel opens for it, so the tooltip stays
    this.redraw();
  }

  // The event under the cursor, if it is one of the selected op's.
  chosenExecution() {
    const { cursor } = this.view;
    return cursor && "op" in cursor.label && cursor.label.name === this.selected.value ? cursor : null;
  }

  scrollToRow(row) {
    const { view, scroller } = this;
    scroller.scrollTop = clamp(scroller.scrollTop, (row + 1) * ROW + AXIS - view.height, Math.max(row - 1, 0) * ROW);
    view.scroll = scroller.scrollTop;
  }

  // Fades every event that is not in `lane[key]`. A finding also hides the threads without its events.
  emphasize(key) {
    const { view } = this;
    view.emphasize(key);
    const isOverview = ({ lanes }) => lanes.some(({ labels }) => view.labels[labels[0]].step || isStrip(view.labels[labels[0]]));
    const hasEvents = track => key === "finding" && !isOverview(track) && track.lanes.some(lane => lane.finding.length);
    view.showTracks(view.tracks.some(hasEvents) ? track => isOverview(track) || hasEvents(track) : () => true);
    this.findingButton.hidden = key !== "finding";
    this.fadeBox.checked = key === "critical";
    this.redraw();
  }

  // Moves to the selected op unless it is in view: to the execution nearest `start`, or else the longest.
  findSelectedOp(start = null) {
    const { view } = this;
    if (start !== null) this.load(this.timelines.first); // which has the critical path
    if (!view.lanes.some(lane => lane.selected.length)) return null;
    if (!view.marked("selected").length) this.emphasize(null);
    this.measure();
    const events = view.marked("selected");
    const inTime = events.filter(event => view.showsTime(event));
    const inView = inTime.filter(event => view.showsRow(event.row));
    const score = start === null ? event => event.duration : event => -Math.abs(event.start - start);
    const candidates = start === null ? [inView, inTime, events].find(found => found.length) : events;
    const target = highest(candidates, score);
    if (!view.showsTime(target)) {
      const half = Math.max(view.to - view.from, 1.5 * target.duration) / 2;
      view.show(target.start + target.duration / 2 - half, target.start + target.duration / 2 + half);
    }
    if (!view.showsRow(target.row)) this.scrollToRow(target.row);
    view.cursor = target;
    this.redraw();
    return target;
  }

  // The index of a trace that has the selected op, or -1. The one that is shown comes first.
  traceWithSelectedOp() {
    const { traces } = this.timelines;
    const hasOp = ({ labels }) => labels.some(({ op }) => this.recording.ops[op]?.name === this.selected.value);
    return hasOp(traces[this.shown]) ? this.shown : traces.findIndex(hasOp);
  }

  // The indexes of the findings whose events include those of an op.
  findingsAbout(id) {
    const isAbout = index => this.timelines.traces.some(({ findings, labels }) => findings[index].some(place => labels[place].op === id));
    return [...this.timelines.of_findings.keys()].filter(isAbout);
  }

  showSelectedOp() {
    const { view } = this;
    rememberPlace();
    this.load(this.traceWithSelectedOp());
    const target = view.cursor?.lane.selected.includes(view.cursor.index) ? view.cursor : this.findSelectedOp();
    this.comeIntoView([target], 2);
  }

  showStep({ timeline, step, span: [start, end] }) {
    const { view } = this;
    rememberPlace();
    this.load(timeline);
    this.emphasize(null);
    // A step without a number has no block of its own, so the longest event in it stands in.
    view.mark("step", label => (step === null ? "op" in label : label.step === step));
    const events = view.marked("step").filter(event => event.start < end && event.end > start);
    this.comeIntoView(events, 0.05, [start, end]);
  }

  showFinding(index, title) {
    const { view } = this;
    rememberPlace();
    this.load(this.timelines.of_findings[index]);
    const labels = new Set(this.timelines.traces[this.shown].findings[index]);
    view.mark("finding", (_, place) => labels.has(place));
    this.emphasize("finding");
    const events = view.marked("finding");
    const recorded = view.emphasizedEvents;
    const found = recorded.length ? ` (${counted(recorded.length, "event")})` : events.length ? "" : " (not in this trace)";
    this.findingButton.textContent = `${title}${found} ✕`;
    this.scroller.scrollTop = 0;
    this.comeIntoView(recorded.length ? recorded : events, 0.05, spanOf(events));
    view.startsAtFirst = true;
  }

  // Shows a span of time with some room around it, and puts the cursor on the longest of the events.
  comeIntoView(events, room, span = spanOf(events)) {
    const { view } = this;
    this.measure();
    if (span[0] <= span[1]) view.frame(...span, room);
    view.cursor = highest(events, event => event.duration);
    if (view.cursor && !view.showsRow(view.cursor.row)) this.scrollToRow(view.cursor.row);
    hideTooltip();
    this.element.scrollIntoView();
    view.canvas.focus({ preventScroll: true });
    this.redraw();
  }
}

function spanOf(events) {
  return [highest(events, event => -event.start)?.start, highest(events, event => event.end)?.end];
}

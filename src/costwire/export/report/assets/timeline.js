// The timeline's section: its controls, and the ways in which other sections point into it.

const TIMELINE_HELP = "Drag to pan. Ctrl+wheel, a pinch or a double click zooms. " +
  "Keys: + − 0 zoom, A D pan, arrows go from event to event, Enter selects.";

class Timeline {
  constructor(recording, selected) {
    const { timeline } = recording;
    const canvas = el("canvas", { tabindex: 0, role: "application", "aria-label": `Timeline. ${TIMELINE_HELP}`, ...HIDES_TOOLTIP });
    const view = (this.view = new TimelineView(canvas, recording));
    const redrawing = action => event => {
      action(event);
      this.redraw();
    };
    Object.assign(this, { selected, findings: timeline.findings, isDue: false, wantsTooltip: false });
    this.steps = new Set(timeline.steps.map(step => step[3]));
    this.sheet = el("div", {}, canvas);
    this.scroller = el("div", { class: "lanes", tabindex: -1, onscroll: () => this.redraw() }, this.sheet);
    this.range = el("output", { class: "faint", "aria-live": "off" });
    this.findingButton = button("", () => {
      this.emphasize(null);
      canvas.focus({ preventScroll: true });
    }, { class: "chosen" });
    this.fadeBox = el("input", { type: "checkbox", onchange: () => this.emphasize(this.fadeBox.checked ? "critical" : null) });
    const hasPath = view.lanes.some(lane => lane.critical.length);
    this.element = section("timeline", "Timeline",
      el("div", { class: "controls" },
        button("Zoom in", redrawing(() => view.zoom(2))),
        button("Zoom out", redrawing(() => view.zoom(0.5))),
        button("Show all", redrawing(() => view.show(view.start, view.end))),
        hasPath && [el("span", { class: "key" }, "critical path"), el("label", {}, this.fadeBox, " fade the rest")],
        this.findingButton, this.range),
      this.scroller,
      noteList([...timeline.notes, TIMELINE_HELP]));

    this.emphasize(null);
    followPointers(view, this);
    followKeys(view, this);
    new ResizeObserver(() => this.redraw()).observe(this.scroller);
    new MutationObserver(() => this.redraw()).observe(document.documentElement, { attributeFilter: ["data-theme"] });
    selected.watch(redrawing(name => {
      view.mark("selected", label => "op" in label && label.name === name);
      if (name !== null) this.findSelectedOp();
    }));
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
      const event = view.cursor && view.event(view.cursor);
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
    if ("op" in event.label) this.selected.set(event.label.name);
    this.redraw();
  }

  scrollToRow(row) {
    const { view, scroller } = this;
    scroller.scrollTop = clamp(scroller.scrollTop, (row + 1) * ROW + AXIS - view.height, Math.max(row - 1, 0) * ROW);
    view.scroll = scroller.scrollTop;
  }

  // Fades every event that is not in `lane[key]`. A finding also hides the threads without its events.
  emphasize(key) {
    const { view } = this;
    for (const lane of view.lanes) lane.emphasized = key && lane[key];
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
    if (!this.hasSelectedOp()) return null;
    if (!view.marked("selected").length) this.emphasize(null);
    this.measure();
    const events = view.marked("selected");
    const inTime = events.filter(event => view.showsTime(event));
    const inView = inTime.filter(event => view.showsRow(event.row));
    const score = start === null ? event => event.duration : event => -Math.abs(event.start - start);
    const candidates = start === null ? [inView, inTime, events].find(found => found.length) : events;
    const target = candidates.reduce((best, event) => (score(event) > score(best) ? event : best));
    if (!view.showsTime(target)) {
      const half = Math.max(view.to - view.from, 1.5 * target.duration) / 2;
      view.show(target.start + target.duration / 2 - half, target.start + target.duration / 2 + half);
    }
    if (!view.showsRow(target.row)) this.scrollToRow(target.row);
    this.redraw();
    return target;
  }

  hasSelectedOp() {
    return this.view.lanes.some(lane => lane.selected.length);
  }

  showSelectedOp() {
    const target = (this.view.cursor = this.findSelectedOp());
    this.view.frame(target.start, target.end, 2);
    this.comeIntoView();
  }

  hasStep(step) {
    return this.steps.has(step);
  }

  showStep(step) {
    this.view.mark("step", label => label.step === step);
    this.showMarked("step");
  }

  showFinding(index, title) {
    const labels = new Set(this.findings[index]);
    this.view.mark("finding", (_, place) => labels.has(place));
    this.emphasize("finding");
    const events = this.showMarked("finding");
    const recorded = events.filter(({ label }) => !isStrip(label)).length;
    const found = recorded ? ` (${counted(recorded, "event")})` : events.length ? "" : " (not in the step shown)";
    this.findingButton.textContent = `${title}${found} ✕`;
    this.scroller.scrollTop = 0;
  }

  showMarked(key) {
    const { view } = this;
    const events = view.marked(key);
    const first = events.reduce((time, event) => Math.min(time, event.start), view.end);
    const last = events.reduce((time, event) => Math.max(time, event.end), view.start);
    if (events.length) view.frame(first, last, 0.05);
    this.comeIntoView();
    return events;
  }

  comeIntoView() {
    this.measure();
    this.element.scrollIntoView();
    this.view.canvas.focus({ preventScroll: true });
    this.redraw();
  }
}

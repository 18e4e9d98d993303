// Drawing the timeline. The events of a lane are in order and apart, so a frame searches for one
// event per pixel, and takes about as long for a million events as for a thousand.

const ROW = 22;
const AXIS = 22;
const NARROW_BLOCK = 70; // pixels. It shows only a step's number, a function's name, or the last part of an op's
const SHORTEST_VIEW = 0.01; // microseconds

// The steps as one more track. Each step adds a label of its own to `labels`.
function stepTrack(steps, labels) {
  const lanes = [];
  for (const [lane, start, end, step] of steps) {
    const columns = (lanes[lane] ??= { starts: [], durations: [], labels: [], critical: [] });
    columns.starts.push(start);
    columns.durations.push(end - start);
    columns.labels.push(labels.push({ name: `step ${step}`, step }) - 1);
  }
  return { device: null, thread: "steps", lanes };
}

class TimelineView {
  constructor(canvas) {
    this.canvas = canvas;
    this.scroll = this.width = this.height = this.left = 0;
  }

  load(timeline, { ops: facts, kernels }) {
    // A label is what the events of one op, of one activity of the host, or of one step share.
    this.labels = timeline.labels.map(label => ("op" in label ? { ...label, name: facts[label.op].name, kernel: kernels[label.kernel] } : label));
    this.tracks = [stepTrack(timeline.steps, this.labels), ...timeline.tracks];
    this.lanes = this.tracks.flatMap(track => track.lanes);
    this.texts = this.labels.map(({ doing, name }) => inert([doing, name].filter(Boolean).join(": ")));
    this.shortTexts = this.labels.map((label, place) => label.step ?? ("op" in label ? this.texts[place].replace(/^.*(?:\/|::)(?=.)/, "") : inert(label.name || label.doing)));
    this.hues = this.labels.map(label => "op" in label && hueOf(label.type ?? label.name));
    this.longestName = this.tracks.reduce((most, { thread }) => Math.max(most, thread.length), 4);
    this.start = this.from = timeline.start;
    this.end = this.to = Math.max(timeline.end, timeline.start + SHORTEST_VIEW);
    this.shortest = Math.max(Math.abs(this.end) * 1e-12, SHORTEST_VIEW);
    this.cursor = null; // the event that was last chosen, from which keys and zooming start
    this.showTracks(() => true);
  }

  // Fades every event that is not in `lane[key]`, or none if the key is null.
  emphasize(key) {
    for (const lane of this.lanes) lane.emphasized = key && lane[key];
    this.inOrder = null;
    this.startsAtFirst = false; // true while the next arrow key goes to the first of these events
  }

  // The recorded events that are not faded, from all rows, in the order of their starts.
  get emphasizedEvents() {
    return (this.inOrder ??= this.marked("emphasized").filter(({ label }) => !isStrip(label)).sort(compareEvents));
  }

  showTracks(isWanted) {
    this.rows = [];
    this.inOrder = null;
    let device = null;
    for (const track of this.tracks.filter(isWanted)) {
      if (track.device !== device) this.rows.push({ heading: inert((device = track.device)) || "device" });
      track.lanes.forEach((lane, depth) => this.rows.push({ name: depth ? "" : inert(track.thread) || "ops", track, lane }));
    }
    const row = this.rows.findIndex(({ lane }) => lane && lane === this.cursor?.lane);
    this.cursor = row < 0 ? null : this.event({ row, index: this.cursor.index });
  }

  // Sets `lane[key]` to the indexes of the events whose label passes the test.
  mark(key, test) {
    const passes = this.labels.map(test);
    for (const lane of this.lanes) {
      lane[key] = [];
      lane.labels.forEach((label, index) => passes[label] && lane[key].push(index));
    }
  }

  // The events in `lane[key]` of every row.
  marked(key) {
    return this.rows.flatMap(({ lane }, row) => (lane?.[key] ?? []).map(index => this.event({ row, index })));
  }

  event({ row, index }) {
    const { lane, track } = this.rows[row];
    const [start, duration, label] = [lane.starts[index], lane.durations[index], lane.labels[index]];
    return { row, index, lane, track, start, duration, end: start + duration, label: this.labels[label], text: this.texts[label] };
  }

  x(time) {
    return this.left + ((time - this.from) / (this.to - this.from)) * (this.width - this.left);
  }

  y(row) {
    return AXIS + row * ROW - this.scroll;
  }

  time(x) {
    return this.from + (x - this.left) * this.timePerPixel;
  }

  get timePerPixel() {
    return (this.to - this.from) / Math.max(this.width - this.left, 1);
  }

  show(from, to) {
    const span = Math.min(Math.max(to - from, this.shortest), this.end - this.start);
    this.from = clamp((from + to - span) / 2, this.start, this.end - span);
    this.to = this.from + span;
  }

  // Shows a time with some room on both sides.
  frame(from, to, room = 0.25) {
    this.show(from - (to - from) * room, to + (to - from) * room);
  }

  pan(pixels) {
    this.show(this.from + pixels * this.timePerPixel, this.to + pixels * this.timePerPixel);
  }

  // The middle of the chosen event's part in view, if it has one.
  get cursorTime() {
    const { cursor } = this;
    return cursor && this.showsTime(cursor) ? (Math.max(cursor.start, this.from) + Math.min(cursor.end, this.to)) / 2 : null;
  }

  zoom(factor, around = this.cursorTime ?? (this.from + this.to) / 2) {
    const scale = Math.max(1 / factor, this.shortest / (this.to - this.from));
    this.show(around - (around - this.from) * scale, around + (this.to - around) * scale);
  }

  showsRow(row) {
    return this.y(row) >= AXIS - 1 && this.y(row) + ROW <= this.height + 1;
  }

  showsTime({ start, end }) {
    return end >= this.from && start <= this.to;
  }

  // The event at a point of the canvas, or within `reach` pixels of it.
  eventAt(x, y, reach = 2) {
    const row = Math.floor((y - AXIS + this.scroll) / ROW);
    const lane = y > AXIS && x >= this.left && this.rows[row]?.lane;
    if (!lane) return null;
    const { starts, durations } = lane;
    for (const slack of [0, reach]) {
      const index = firstPast(starts.length, i => starts[i] + durations[i] >= this.time(x - slack));
      if (starts[index] <= this.time(x + slack)) return this.event({ row, index });
    }
    return null;
  }

  resize(width, height, scroll) {
    Object.assign(this, { width, height, scroll, left: Math.round(Math.min(20 + 7 * this.longestName, 190, width / 4)) });
  }

  draw() {
    const { canvas } = this;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    const pen = (this.pen = canvas.getContext("2d"));
    const style = getComputedStyle(canvas);
    const names = ["card", "text", "faint", "rule", "wash", "accent", "critical", "tone", "thin", "on-cause"];
    this.ink = Object.fromEntries(names.map(name => [name, style.getPropertyValue(`--${name}`)]));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";

    const ticks = timeTicks(this.from, this.to, this.width - this.left);
    for (const [time] of ticks) this.box(this.ink.rule, this.x(time), AXIS, 1, this.height);
    const last = Math.min(this.rows.length, Math.ceil((this.scroll + this.height) / ROW));
    for (let row = Math.floor(this.scroll / ROW); row < last; row++) this.drawRow(row, this.y(row));
    this.box(this.ink.card, 0, 0, this.width, AXIS);
    for (const [time, text] of ticks) {
      if (this.x(time) + pen.measureText(text).width + 4 < this.width) this.write(text, this.ink.faint, this.x(time), 0, 200);
      this.box(this.ink.rule, this.x(time), 6, 1, AXIS - 6);
    }
  }

  drawRow(row, y) {
    const { heading, name, lane } = this.rows[row];
    const { ink, pen } = this;
    if (heading) {
      this.box(ink.wash, 0, y, this.width, ROW);
      this.write(heading, ink.text, 2, y, this.width);
      return;
    }
    this.write(name, ink.faint, 6, y, this.left - 6);
    const paint = (index, x, width) => {
      const place = lane.labels[index];
      const label = this.labels[place];
      const { cause } = label;
      const colour = "op" in label ? `hsl(${this.hues[place]} ${width < 2 ? ink.thin : ink.tone})` : (cause ? causeColour(cause) : ink.rule);
      this.box(colour, x, y + 1, width > 2 && !isStrip(label) ? width - 1 : width, ROW - 2);
      const isNarrow = width < NARROW_BLOCK || (label.doing && pen.measureText(this.texts[place]).width > width - 8);
      this.write((isNarrow ? this.shortTexts : this.texts)[place], cause ? ink["on-cause"] : ink.text, x, y, width, !("op" in label));
    };
    // With `lane.emphasized`, the other events fade.
    pen.globalAlpha = lane.emphasized && !this.labels[lane.labels[0]].step ? 0.2 : 1;
    this.eachVisible(lane, null, paint);
    pen.globalAlpha = 1;
    this.eachVisible(lane, lane.emphasized ?? [], paint);
    this.eachVisible(lane, lane.critical, (_, x, width) => this.box(ink.critical, x, y + ROW - 4, width, 3));
    const outline = colour => (_, x, width) => {
      Object.assign(pen, { strokeStyle: colour, lineWidth: 2 });
      pen.strokeRect(x, y + 1, width, ROW - 2);
    };
    this.eachVisible(lane, lane.selected, outline(ink.text));
    if (this.cursor?.row === row) this.eachVisible(lane, [this.cursor.index], outline(ink.accent));
  }

  // Calls back with (index, x, width) for the events in view, of `subset` if that is given.
  eachVisible({ starts, durations }, subset, callback) {
    const count = (subset ?? starts).length;
    const indexAt = subset ? place => subset[place] : place => place;
    const endAt = place => starts[indexAt(place)] + durations[indexAt(place)];
    let place = firstPast(count, i => endAt(i) >= this.from);
    while (place < count && starts[indexAt(place)] <= this.to) {
      const x = clamp(this.x(starts[indexAt(place)]), this.left, this.width - 1);
      const width = Math.max(Math.min(this.x(endAt(place)), this.width) - x, 1);
      callback(indexAt(place), x, width);
      const covered = this.time(x + width);
      place = firstPast(count, i => endAt(i) > covered, place + 1);
    }
  }

  box(colour, x, y, width, height) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width, height);
  }

  // Names differ at both ends, so a long one loses its middle, unless its start tells the most.
  write(text, colour, x, y, width, keepsStart = false) {
    if (width < 30 || !text) return;
    let shown = text;
    for (let kept = Math.floor((width - 8) / 4); kept > 1; kept = Math.floor(kept * 0.9)) {
      if (kept < text.length) shown = keepsStart ? `${text.slice(0, kept)}…` : `${text.slice(0, kept >> 1)}…${text.slice(-((kept + 1) >> 1))}`;
      if (this.pen.measureText(shown).width <= width - 8) break;
    }
    this.pen.fillStyle = colour;
    this.pen.fillText(shown, x + 4, y + ROW / 2);
  }
}

function compareEvents(a, b) {
  return a.start - b.start || a.row - b.row || a.index - b.index;
}

// A strip gives the cause of each instant. Its events are not ones that were recorded.
function isStrip({ cause, doing }) {
  return Boolean(cause) && !doing;
}

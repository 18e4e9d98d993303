// Drawing the timeline. The events of a lane are in order and apart, so a frame searches for one
// event per pixel, and takes about as long for a million events as for a thousand.

const ROW = 22;
const AXIS = 22;
const SHORTEST_VIEW = 0.01; // microseconds

// The first index below `count` for which `isPast` holds, or `count`.
function firstPast(count, isPast, low = 0) {
  let high = count;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function timelineRows({ tracks, steps }) {
  const rows = [];
  if (steps.length > 1) {
    const lane = { starts: steps.map(step => step[0]), durations: steps.map(step => step[1] - step[0]) };
    rows.push({ label: "steps", lane, steps });
  }
  tracks.forEach(({ device, thread, lanes }, index) => {
    if (device !== tracks[index - 1]?.device) rows.push({ heading: inert(device) || "device" });
    lanes.forEach((lane, depth) => rows.push({ label: depth ? "" : inert(thread) || "ops", device, lane }));
  });
  return rows;
}

class TimelineView {
  constructor(canvas, timeline, facts) {
    Object.assign(this, { canvas, timeline, facts, rows: timelineRows(timeline) });
    this.names = timeline.ops.map(([id]) => inert(facts[id].name));
    this.hues = timeline.ops.map(([id, type]) => hueOf(type ?? facts[id].name));
    this.longestLabel = this.rows.reduce((most, { label = "" }) => Math.max(most, label.length), 4);
    this.length = timeline.length || 1;
    this.shortest = clamp(this.length * 1e-12, SHORTEST_VIEW, this.length);
    this.from = 0;
    this.to = this.length;
    this.scroll = this.width = this.height = this.left = 0;
    this.selectedName = this.cursor = null; // the cursor is the keyboard's: { row, index }
    this.showsOnlyPath = false;
  }

  x(time) {
    return this.left + ((time - this.from) / (this.to - this.from)) * (this.width - this.left);
  }

  time(x) {
    return this.from + ((x - this.left) / (this.width - this.left)) * (this.to - this.from);
  }

  show(from, to) {
    const span = clamp(to - from, this.shortest, this.length);
    this.from = clamp((from + to - span) / 2, 0, this.length - span);
    this.to = this.from + span;
  }

  zoom(factor, around = (this.from + this.to) / 2) {
    const scale = Math.max(1 / factor, this.shortest / (this.to - this.from));
    this.show(around - (around - this.from) * scale, around + (this.to - around) * scale);
  }

  showsRow(row) {
    return (row + 1) * ROW > this.scroll && row * ROW < this.scroll + this.height - AXIS;
  }

  select(name) {
    this.selectedName = name;
    const isChosen = this.timeline.ops.map(([id]) => this.facts[id].name === name);
    for (const row of this.rows) {
      row.chosen = [];
      row.lane?.ops?.forEach((op, index) => isChosen[op] && row.chosen.push(index));
    }
  }

  // The event at a point of the canvas, or within two pixels of it.
  eventAt(x, y) {
    const row = Math.floor((y - AXIS + this.scroll) / ROW);
    const lane = y > AXIS && x >= this.left && this.rows[row]?.lane;
    if (!lane) return null;
    const { starts, durations } = lane;
    for (const slack of [0, 2]) {
      const index = firstPast(starts.length, i => starts[i] + durations[i] >= this.time(x - slack));
      if (starts[index] <= this.time(x + slack)) return { row, index };
    }
    return null;
  }

  draw() {
    const { canvas } = this;
    this.left = Math.round(Math.min(20 + 7 * this.longestLabel, 190, this.width / 4));
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    const pen = (this.pen = canvas.getContext("2d"));
    const style = getComputedStyle(canvas);
    const names = ["card", "text", "faint", "rule", "wash", "accent", "critical", "tone", "thin"];
    this.ink = Object.fromEntries(names.map(name => [name, style.getPropertyValue(`--${name}`)]));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";

    const ticks = timeTicks(this.from, this.to, Math.max(2, Math.floor((this.width - this.left) / 110)));
    for (const [time] of ticks) this.box(this.ink.rule, this.x(time), AXIS, 1, this.height);
    const last = Math.min(this.rows.length, Math.ceil((this.scroll + this.height) / ROW));
    for (let row = Math.floor(this.scroll / ROW); row < last; row++) this.drawRow(row, AXIS + row * ROW - this.scroll);
    this.box(this.ink.card, 0, 0, this.width, AXIS);
    for (const [time, label] of ticks) {
      if (this.x(time) + pen.measureText(label).width + 4 < this.width) this.label(label, this.ink.faint, this.x(time), 0, 200);
      this.box(this.ink.rule, this.x(time), 6, 1, AXIS - 6);
    }
  }

  drawRow(number, y) {
    const { heading, label, lane, steps, chosen } = this.rows[number];
    const { ink, pen } = this;
    if (heading) {
      this.box(ink.wash, 0, y, this.width, ROW);
      this.label(heading, ink.text, 2, y, this.width);
      return;
    }
    this.label(label, ink.faint, 10, y, this.left - 10);
    const paint = (index, x, width) => {
      const colour = steps ? ink.rule : `hsl(${this.hues[lane.ops[index]]} ${width < 2 ? ink.thin : ink.tone})`;
      this.box(colour, x, y + 1, width > 2 ? width - 1 : width, ROW - 2);
      this.label(steps ? `${width > 70 ? "step " : ""}${steps[index][2]}` : this.names[lane.ops[index]], ink.text, x, y, width);
    };
    pen.globalAlpha = this.showsOnlyPath && !steps ? 0.2 : 1;
    this.eachVisible(lane, null, paint);
    pen.globalAlpha = 1;
    if (steps) return;
    this.eachVisible(lane, lane.critical, (index, x, width) => {
      if (this.showsOnlyPath) paint(index, x, width);
      this.box(ink.critical, x, y + ROW - 4, width, 3);
    });
    const outline = colour => (_, x, width) => {
      Object.assign(pen, { strokeStyle: colour, lineWidth: 2 });
      pen.strokeRect(x, y + 1, width, ROW - 2);
    };
    this.eachVisible(lane, chosen, outline(ink.text));
    if (this.cursor?.row === number) this.eachVisible(lane, [this.cursor.index], outline(ink.accent));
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

  // Names differ at both ends, so a long one loses its middle.
  label(text, colour, x, y, width) {
    if (width < 30 || !text) return;
    let shown = text;
    for (let kept = Math.floor((width - 8) / 4); kept > 1; kept = Math.floor(kept * 0.9)) {
      if (kept < text.length) shown = `${text.slice(0, kept >> 1)}…${text.slice(-((kept + 1) >> 1))}`;
      if (this.pen.measureText(shown).width <= width - 8) break;
    }
    this.pen.fillStyle = colour;
    this.pen.fillText(shown, x + 4, y + ROW / 2);
  }
}

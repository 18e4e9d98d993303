// What each thread called, as one icicle for each thread. Findings and phases point into it.

const NO_CALLS = "No calls are recorded. Profiles of JAX have them, and those of TensorFlow with python_tracer_level=1.";
const CALLS_HELP = "Click a frame to open it, and one above it to go back. Where nothing is below a frame, the time is its own.";
const THREADS = { open: 2, listed: 5 };
const LEAST_MARKED_WIDTH = 0.1; // the share of the chart that a finding's longest frame gets

// The look of each kind of frame, and its name in the legend.
const FRAME_KINDS = {
  function: { hue: 212, name: "your function" },
  annotation: { hue: 275, name: "annotation or step" },
  step: { hue: 275, name: "annotation or step" },
  compiled: { hue: 150, name: "compiled function or eager op" },
  library: { class: "library", name: "library" },
  wrapper: { class: "library", name: "library" },
};

// The thread's root, and all its frames. Each row comes before those of its callees.
function callTree(name, rows) {
  const callers = [treeNode(null, { label: name, topics: [] })];
  const frames = rows.map(([depth, label, kind, calls, time, own, idle, topics]) =>
    (callers[depth] = treeNode(callers[depth - 1], { label, kind, calls, time, own, idle, topics })));
  callers[0].time = sum(callers[0].children, frame => frame.time);
  return { root: callers[0], frames };
}

// One thread's part of the section. Its chart is drawn when it is first opened.
class ThreadCalls {
  constructor(thread, isOpen, view) {
    Object.assign(this, { thread, view, topic: null, trees: {} });
    this.caption = el("p", { class: "faint caption" });
    this.chart = icicle({
      label: `The calls of ${inert(thread.name)}`,
      look: frame => ({ ...FRAME_KINDS[frame.kind], underline: frame.idle / frame.time || 0 }),
      describe: frame => this.describe(frame).join("\n"),
      columns: nameCell => [
        figureColumn("total", frame => frame.time, formatTime),
        figureColumn("own", frame => frame.own, formatTime),
        figureColumn("idle", frame => frame.idle, formatTime, { optional: true }),
        figureColumn("calls", frame => frame.calls, formatCount),
        nameColumn("function", frame => frame.label, { cell: nameCell }),
      ],
      onOpen: frame => this.explain(frame),
    });
    const total = this.tree.root.time;
    const waiting = thread.waiting_us > LEAST_PART * total ? `, of which ${formatTime(thread.waiting_us)} waiting for another thread or process` : "";
    const summary = [el("b", {}, inert(thread.name)), `: ${formatTime(total)} in calls${waiting}`];
    this.element = el("details", { open: isOpen, ontoggle: () => this.draw() }, el("summary", {}, summary), this.chart, this.caption);
    view.watch(() => this.draw());
  }

  get tree() {
    return (this.trees[this.view.value] ??= callTree(this.thread.name, this.thread[this.view.value]));
  }

  draw() {
    if (!this.element.open || this.drawn === this.tree) return;
    this.drawn = this.tree;
    this.chart.open(this.tree.root);
    if (this.longestMarked) this.reveal();
  }

  describe({ label, calls, time, own, idle, parent }) {
    if (!parent) return [inert(label), `${formatTime(time)} in calls`];
    const parts = [`${formatTime(own)} is its own`, idle !== null && `the devices were idle for ${formatTime(idle)}`];
    const total = `${formatTime(time)} in ${counted(calls, "call")}${this.thread.is_whole ? "" : " of 50 µs or more"}`;
    return [inert(label), total, parts.filter(Boolean).join(", and ")];
  }

  // The figures of the frame that was opened or pointed to stay below the chart.
  explain(frame) {
    const [name, ...figures] = this.describe(frame);
    this.caption.replaceChildren(...(frame.parent ? [el("b", {}, name), `: ${figures.join("; ")}.`] : []));
  }

  mark(topic) {
    this.topic = topic;
    this.chart.mark(frame => frame.topics?.includes(topic) ?? false);
  }

  get longestMarked() {
    return highest(this.tree.frames.filter(frame => frame.topics.includes(this.topic)), frame => frame.time);
  }

  // Opens the thread at its longest marked frame, and returns that frame's block.
  reveal() {
    const frame = this.longestMarked;
    for (let part = this.element; part; part = part.parentElement?.closest("details")) part.open = true;
    this.drawn = this.tree;
    const block = this.chart.reveal(frame, LEAST_MARKED_WIDTH);
    this.explain(frame);
    return block;
  }
}

class Calls {
  constructor({ calls, why }) {
    const { threads, recording_us: whole, idle_us: idle } = calls;
    const view = (this.view = new Choice("folded"));
    const isWorthOpening = (thread, index) => index === 0 || (index < THREADS.open && thread.busy_us >= LEAST_PART * whole);
    this.hasFrames = calls.has_frames;
    this.firstPhase = why?.findings.length;
    this.threads = threads.map((thread, index) => new ThreadCalls(thread, isWorthOpening(thread, index), view));
    this.topicButton = button("", () => {
      this.mark(null);
      this.element.focus({ preventScroll: true });
    }, { class: "chosen", hidden: true });
    const unfold = el("input", { type: "checkbox", onchange: () => view.set(unfold.checked ? "whole" : "folded") });
    const canUnfold = threads.some(thread => thread.whole.length > thread.folded.length);
    const kinds = new Map(threads.flatMap(thread => thread.folded.map(([, , kind]) => [FRAME_KINDS[kind].name, FRAME_KINDS[kind].hue])));
    const elements = this.threads.map(({ element }) => element);
    const others = elements.splice(elements.length > THREADS.listed + 1 ? THREADS.listed : Infinity);
    this.element = section("calls", "Calls",
      el("div", { class: "controls" },
        el("span", {}, `${formatTime(whole)} on ${counted(threads.length, "thread")}${idle !== null && whole ? `. The devices were idle for ${formatShare(idle / whole)} of it.` : ""}`),
        canUnfold && el("label", {}, unfold, " show every frame of the libraries"),
        this.topicButton),
      el("ul", { class: "legend" },
        [...kinds].map(([name, hue]) => el("li", {}, swatch(hue ? `hsl(${hue} var(--tone))` : "var(--rule)"), name)),
        idle !== null && el("li", { class: "key" }, "the share in which the devices were idle")),
      elements,
      others.length > 0 && el("details", {}, el("summary", {}, counted(others.length, "more thread")), others),
      noteList([...calls.notes, CALLS_HELP]));
  }

  mark(topic) {
    for (const thread of this.threads) thread.mark(topic);
    this.topicButton.hidden = topic === null;
  }

  // A button that leads to the frames of a finding or a phase, if it has any. `index` is its place in `why`.
  buttonFor(kind, index, title, label, attributes = {}) {
    const topic = kind === "phase" ? this.firstPhase + index : index;
    return this.hasFrames[topic] && button(label, () => this.show(topic, title), attributes);
  }

  show(topic, title) {
    rememberPlace();
    this.mark(topic);
    this.topicButton.textContent = `${title} ✕`;
    const marked = this.threads.filter(thread => thread.longestMarked);
    const blocks = marked.slice(0, THREADS.listed).map(thread => thread.reveal());
    this.element.scrollIntoView();
    (blocks[0] ?? this.element).focus();
  }
}

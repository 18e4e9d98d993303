// The panel with all that is known of the selected op, and the keyboard's way to it and back.

const MOST_TENSORS = 8;
const ROOM_BELOW_CHOICE = 60; // pixels
const ORIGINS = { recorded: "the profile", HLO: "the program's HLO", shapes: "its shapes" };

// A heading with its terms. One that has none is left out, unless it `isExpected`.
function definitions(title, entries, isExpected = false) {
  const known = entries.filter(([, value]) => value && value !== MISSING);
  if (!known.length) return isExpected ? [el("h3", {}, title), lacking("Not recorded.")] : [];
  return [el("h3", {}, title), el("dl", {}, known.map(([term, value]) => [el("dt", {}, term), el("dd", {}, value)]))];
}

function lines(texts) {
  return texts && (texts.map(inert).join("\n") || "none");
}

function tensorLines(blocks) {
  const texts = blocks.map(block => `${block.count > 1 ? `${formatCount(block.count)} × ` : ""}${tensorText(block) ?? "no shape"}, ${formatBytes(block.bytes)}`);
  return texts.length > 0 && lines(firstFew(texts, MOST_TENSORS));
}

// What the timeline's tooltip says of an execution, as the click that chooses it hides the tooltip.
function executionDetails(event) {
  return event && definitions("The execution marked in the timeline", [
    ["start", formatInstant(event.start, event.duration / 100 || 1)],
    ["duration", formatTime(event.duration)],
    ["size", formatBytes(event.label.bytes)],
    ["rate", event.label.bytes && event.duration && formatBandwidth((1e6 * event.label.bytes) / event.duration)],
    ["kernel", shortened(event.label.kernel)],
    ["on", [event.track.device, event.track.thread].filter(Boolean).map(inert).join(" · ")],
  ]);
}

function opDetails({ rankings, summary, path, memory, kernels, why, ops: facts }, name, timeline, selected) {
  const id = facts.findIndex(op => op.name === name);
  if (id < 0) return lacking("This op is not in the recording shown.");
  const op = facts[id];
  const times = rankings.flatMap(({ kinds, rows }) => rows.filter(row => row[0] === id).flatMap(([, , count, self, share, median]) => {
    const [kind, inside] = [kinds.join(" and "), sum(kinds, each => op.inside_us?.[each] ?? 0)];
    const devices = sum(kinds, each => op.device_counts?.[each] ?? 0);
    const summed = devices > 1 ? `, summed over ${formatCount(devices)} devices` : "";
    return [
      ["total time", inside > 0 && `${formatTime(self + inside)}, with the ops and waits inside it${summed}`],
      ["self time", `${formatTime(self)} in ${counted(count, "execution")}${summed}, ${formatShare(share)} of the ${kind} time`],
      ["one device", devices > 1 && `${formatTime(self / devices)} of self time, as the mean`],
      ["median", summary.steps > 1 && `${formatTime(median)} of self time a step${summed}`],
    ];
  }));
  const awaited = (op.awaited ?? []).map(([other, time]) => el("div", {}, nameButton(facts[other].name, () => selected.set(facts[other].name)), ` ${formatTime(time)}`));
  const findings = (timeline?.findingsAbout(id) ?? []).map(index => why.findings[index]);
  const onPath = op.path_us === undefined ? "not on the path" : `${formatTime(op.path_us)} on the path`;
  const bytes = ["output", "temp", "persistent", "host_temp", "device_temp", "device_persistent"];
  const allocations = key => tensorLines(memory.allocators.flatMap(allocator => (allocator[key] ?? []).filter(block => block.op === id)));
  const text = value => value && inert(value);
  return [
    el("p", { class: "faint" }, [op.type ?? "type not recorded", ...op.devices].map(inert).join(" · ")),
    executionDetails(timeline?.chosenExecution()),
    definitions("Time", [...times, ["critical path", path && onPath], ["slack", formatTime(op.slack_us)]], true),
    definitions(op.devices.length > 1 ? "Waiting on any of its devices, with each instant counted once" : "Waiting", [["time waited", formatTime(op.wait_us)], ["ran meanwhile", awaited.length > 0 && awaited]]),
    findings.map(finding => [el("h3", {}, `Finding, ${findingTitle(finding)}`), evidenceOf(finding, why)]),
    definitions("Source", [["line", text(op.source_line)], ["layer", text(op.layer)], ["pass", op.in_pass], ["made from", text(op.made_from)]]),
    definitions("Shapes", [
      ["inputs", lines(op.inputs)],
      ["outputs", lines(op.outputs)],
      ["live at peak", allocations("live")],
      ["at the planned peak", tensorLines(memory.programs.flatMap(({ live }) => live.filter(buffer => buffer.made_by === id)))],
      ["never freed", allocations("never_freed")],
    ], true),
    definitions("Work of one execution", [
      ["FLOPs", formatAmount(op.flops, "FLOP")],
      ["accesses", formatBytes(op.bytes_accessed)],
      ["FLOPs a byte", formatFigure(op.intensity)],
      ["arithmetic", formatFlopRate(op.flops_per_second)],
      ["traffic", formatBandwidth(op.bytes_per_second)],
      ["of the peak", formatShare(op.peak_share)],
      ["bound by", op.bound],
      ["known from", op.origin?.replace(/\w+/g, word => ORIGINS[word])],
    ]),
    definitions("The most memory of one execution", bytes.map(key => [key.replace("_", " "), formatBytes(op[`${key}_bytes`])])),
    definitions("Cost model", [
      ["cost", formatTime(op.cost_us)],
      ["compute", formatTime(op.compute_us)],
      ["memory", formatTime(op.memory_us)],
      ["estimates", op.inaccurate && "marked inaccurate"],
    ]),
    definitions("Longest kernel", [["name", shortened(kernels[op.kernel])]]),
  ];
}

function showDetails({ recording, timeline }, comparison, selected) {
  const panel = document.getElementById("details");
  const name = selected.value;
  panel.hidden = name === null;
  if (name === null) return;
  // A row of the comparison can stand for compiled ops that have other names in this recording.
  const own = recording.ops.find(op => op.name === name);
  const renamed = own ? [] : recording.ops.filter(op => op.compared_as === name);
  const change = comparison?.ops.find(row => row.name === (own?.compared_as ?? name));
  panel.replaceChildren(filled(new DocumentFragment(), {}, [
    button("Close", () => selected.set(null), { class: "close", title: "Escape" }),
    el("h2", {}, breakable(name)),
    comparison && el("p", { class: "side" }, recording.side),
    timeline?.traceWithSelectedOp() >= 0 && button("Show in the timeline", () => timeline.showSelectedOp()),
    renamed.length > 0
      ? [el("h3", {}, "In this recording"), renamed.map(op => el("p", {}, nameButton(op.name, () => selected.set(op.name))))]
      : opDetails(recording, name, timeline, selected),
    change && definitions(`Change of the mean step${recording.rankings[0]?.devices > 1 ? ", summed over devices" : ""}`, [
      ["compared as", change.name !== name && inert(change.name)],
      [change.verdict, `${formatTime(change.before_us)} → ${formatTime(change.after_us)}`],
      ["differences", differencesOf(change).join("\n")],
    ]),
  ]));
  panel.scrollTop = 0;
}

// Selecting an op by the keyboard moves the focus to its details, and closing them moves it back.
// The details take room from the page, so what was clicked is held in place, and clear of them.
// `fill()` is called once the sections have followed a new selection.
function followSelection(selected, fill) {
  let [pointer, opener, openerSection] = [null, null, null]; // `pointer` is null after a key
  document.addEventListener("pointerdown", event => { pointer = event; }, true);
  document.addEventListener("keydown", () => { pointer = null; }, true);
  document.addEventListener("keydown", event => {
    if (event.key !== "Escape") return;
    hideTooltip();
    if (selected.value !== null) selected.set(null);
  });
  // This listener is the first, so it sees the page before any section redraws.
  selected.watch(name => {
    const used = pointer?.target.closest("button, .chart, canvas") ?? document.activeElement;
    const isNew = name !== null && used.closest("main") !== null;
    if (isNew) [opener, openerSection] = [used, used.closest("section")];
    const restore = holdInPlace(opener && isInView(opener) ? opener : elementInView(), openerSection);
    const y = isNew ? (pointer?.clientY ?? topOf(used)) : -Infinity;
    queueMicrotask(() => {
      hideTooltip();
      fill();
      restore();
      scrollBy(0, Math.max(Math.min(y + ROOM_BELOW_CHOICE, innerHeight) - freeCorner()[1], 0));
      if (name === null) (opener?.isConnected ? opener : openerSection)?.focus({ preventScroll: pointer !== null });
      else if (!pointer) document.getElementById("details").focus({ preventScroll: true });
    });
  });
}

// The answer of `costwire why`: the verdict, the time by cause, the phases and the findings.

const DATA = JSON.parse(document.getElementById("data").textContent);
const CAUSES = DATA.causes;
const NO_START_TIMES = "No start times are recorded. Step stats and profiles have them.";
const LEAST_PART = 0.01; // of the recording, for a phase or for the time around the steps

function causeColour(cause) {
  return CAUSES[cause].colour;
}

function whySection({ why }, timeline, calls) {
  if (!why) return section("why", "Why", lacking(NO_START_TIMES));
  const timeOf = cause => why.recording_breakdown[cause];
  const causes = Object.keys(CAUSES).filter(timeOf).sort((a, b) => timeOf(b) - timeOf(a));
  const whole = why.recording_us;
  const covered = why.wall_us < 0.995 * whole ? `, ${formatShare(why.wall_us / whole)} of it` : "";
  const alone = why.steps > 1 ? "The steps alone are" : "The step alone is";
  const overTime = [stepParts(why, timeline), recordingParts(why, causes), phaseTable(why, calls)].flat().filter(Boolean);
  return section("why", "Why",
    noteList(why.warnings),
    el("p", { class: "verdict" }, el("b", {}, why.verdict), `: ${formatTime(whole)}${covered} in ${counted(why.steps, "step")}`),
    why.steps_verdict !== why.verdict && el("p", {}, `${alone} ${why.steps_verdict}.`),
    stackWithLegend(causes.map(cause => [timeOf(cause), causeColour(cause), cause, CAUSES[cause].caption]), whole, formatTime),
    why.workers > 1 && remark(`The time of each cause is ${meanOf(why)}.`),
    el("div", { class: "pair" },
      why.findings.length > 0 && el("div", { class: "half" }, why.findings.map((finding, index) => findingCard(finding, index, why, timeline, calls))),
      overTime.length > 0 && el("div", {}, overTime)),
    noteList(why.notes));
}

function meanOf({ workers, worker_noun: noun }) {
  return `the mean of ${formatCount(workers)} ${noun}`;
}

// The time before, in, between and after the steps, each by cause.
function recordingParts({ parts, recording_us: whole }, causes) {
  const rows = parts.map(part => ({ ...part, time: sum(causes, cause => part.times[cause]) }));
  if (rows.filter(row => row.time >= LEAST_PART * whole).length < 2) return null;
  const byCause = ({ times, name }) => {
    const bar = stack(causes.map(cause => [times[cause], causeColour(cause)]), whole);
    const title = causes.filter(cause => times[cause]).map(cause => `${cause} ${formatTime(times[cause])}`).join("\n");
    return el("div", { class: "part", title }, name, bar);
  };
  const columns = [
    figureColumn("time", row => row.time, formatTime),
    figureColumn("share", row => row.time / whole, formatShare),
    nameColumn("part", row => row.name, { cell: byCause }),
  ];
  return el("div", { id: "parts" }, el("h3", {}, "The whole recording"), dataTable(columns, rows));
}

function phaseTable({ phases, recording_us: whole }, calls) {
  const rows = phases.filter(phase => phase.wall_us >= LEAST_PART * whole);
  const columns = [
    figureColumn("time", row => row.wall_us, formatTime),
    shareColumn("share", row => row.wall_us / whole),
    figureColumn("calls", row => row.calls, formatCount),
    figureColumn("median", row => row.median_us, formatTime, { optional: true }),
    nameColumn("phase", row => row.name, {
      cell: row => calls?.buttonFor("phase", phases.indexOf(row), inert(row.name), inert(row.name), { class: "op" }) || inert(row.name),
    }),
  ];
  return rows.length > 1 && el("div", { id: "phases" }, el("h3", {}, "Phases"), dataTable(columns, rows, { pageSize: 5 }));
}

function findingTitle({ cause, subject, share }) {
  return `${cause}${cause === "leak" ? "" : ` ${formatShare(share)}`}: ${inert(subject)}`;
}

// A finding's evidence. On several devices, its times are not the sums that the ops have.
function evidenceOf({ cause, evidence }, why) {
  return el("p", {}, inert(evidence), why.workers > 1 && cause !== "leak" && el("span", { class: "faint" }, ` (Times are ${meanOf(why)}, unless one is named.)`));
}

function findingCard(finding, index, why, timeline, calls) {
  const [{ cause, advice, path }, { stages }] = [finding, why];
  const [isLeak, title] = [cause === "leak", findingTitle(finding)];
  const action = isLeak
    ? el("a", { href: "#memory" }, "Show the memory")
    : timeline && button("Show in the timeline", () => timeline.showFinding(index, title));
  const stageColumns = [
    figureColumn("waited", row => row.total_us, formatTime),
    figureColumn("own time", row => row.own_us, formatTime),
    nameColumn("stage", row => row.name, {
      cell: row => el("span", { style: { "padding-left": `${Math.min(row.depth, 12) * 0.7}rem` } }, inert(row.name)),
    }),
  ];
  return el("article", { class: "finding", style: { "border-color": isLeak ? "var(--critical)" : causeColour(cause) } },
    el("div", { class: "controls" }, el("h3", {}, title), action, calls?.buttonFor("finding", index, title, "Show in the calls")),
    evidenceOf(finding, why),
    path.includes(" > ") && el("p", { class: "faint" }, `In: ${inert(path)}`),
    advice !== "" && el("p", {}, el("b", {}, "Try: "), inert(advice).split("`").map((text, place) => (place % 2 ? el("code", {}, text) : text))),
    cause === "input" && stages.length > 0 && foldable("The stages of the input pipeline", false, () => dataTable(stageColumns, stages)));
}

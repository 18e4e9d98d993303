// Puts the sections on the page.

// The sections of one recording. Those without data go last.
function recordingPage(recording, selected) {
  const ranking = new Choice(recording.rankings[0]);
  // The types that take the most time get the hues that differ most.
  for (const { groupings } of recording.rankings) for (const [, type] of groupings[0].rows) if (type !== null) hueOf(type);
  const timeline = recording.timelines && new Timeline(recording, selected);
  const calls = recording.calls && new Calls(recording);
  const sections = [
    whySection(recording, timeline, calls),
    timeline?.element ?? section("timeline", "Timeline", lacking(NO_START_TIMES)),
    calls?.element ?? section("calls", "Calls", lacking(NO_CALLS)),
    summarySection(recording),
    opsSection(recording, selected, ranking),
    scopesSection(recording, selected, ranking),
    pathSection(recording, timeline, selected),
    rooflineSection(recording, selected),
    collectivesSection(recording, selected),
    memorySection(recording, selected),
  ].filter(Boolean);
  const lacksData = element => element.querySelector(":scope > .lacking") !== null;
  return { recording, timeline, sections: sections.sort((a, b) => lacksData(a) - lacksData(b)) };
}

function startTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => { dataset.theme = system.matches ? "dark" : "light"; };
  follow();
  system.addEventListener("change", follow);
  document.getElementById("theme").addEventListener("click", () => {
    dataset.theme = dataset.theme === "dark" ? "light" : "dark";
  });
}

// The buttons stay at the top of the window, so that it is always clear which side is shown.
function sideSwitch(recordings, shown) {
  recordings.forEach((recording, index) => { recording.side = `${index ? "After" : "Before"}: ${inert(recording.name)}`; });
  const tabs = recordings.map(({ side }, index) => button(side, () => shown.set(index), { title: side }));
  shown.watch(chosen => tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", index === chosen)));
  return el("div", { id: "sides", role: "group", "aria-label": "The side shown" }, "Showing", tabs);
}

function start() {
  const { recordings, comparison } = DATA;
  const [selected, shown] = [new Choice(null), new Choice(recordings.length - 1)];
  const [main, body] = [document.querySelector("main"), el("div")];
  const pages = recordings.map(() => null); // each is built when it is first shown
  startTheme();
  const fillDetails = () => showDetails(pages[shown.value], comparison, selected);
  followSelection(selected, fillDetails);
  document.addEventListener("pointerdown", hideTooltip, true);

  if (comparison) main.append(comparisonSection(comparison, recordings, selected), sideSwitch(recordings, shown));
  main.append(body);
  shown.watch(index => {
    const reading = elementInView()?.closest("section").id;
    const restore = holdInPlace(() => reading && document.getElementById(reading));
    body.replaceChildren(...(pages[index] ??= recordingPage(recordings[index], selected)).sections);
    const links = [...main.querySelectorAll("section")].map(({ id, firstChild }) => el("a", { href: `#${id}` }, firstChild.textContent));
    document.querySelector("nav").replaceChildren(...links);
    fillDetails();
    pages[index].timeline?.measure();
    restore();
  });
}

start();

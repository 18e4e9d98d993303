// Puts the sections on the page.

function recordingSections(recording, selected) {
  const ranking = new Choice(recording.rankings[0]);
  selected.watch(name => {
    const has = ({ rows }) => rows.some(([id]) => recording.ops[id].name === name);
    const other = name !== null && ranking.value && !has(ranking.value) && recording.rankings.find(has);
    if (other) ranking.set(other);
  });
  // The ops that take the most time get the hues that differ most.
  for (const { rows } of recording.rankings) for (const [id, type] of rows) hueOf(type ?? recording.ops[id].name);
  return [
    summarySection(recording),
    timelineSection(recording, selected),
    memorySection(recording, selected),
    scopesSection(recording, selected, ranking),
    opsSection(recording, selected, ranking),
  ];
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

function start() {
  const { recordings, comparison } = JSON.parse(document.getElementById("data").textContent);
  const [selected, shown] = [new Choice(null), new Choice(recordings.length - 1)];
  const [main, body] = [document.querySelector("main"), el("div")];
  const sections = recordings.map(() => null); // each is built when it is first shown
  startTheme();

  if (comparison) {
    const tabs = recordings.map(({ name }, index) => button(`${index ? "After" : "Before"}: ${inert(name)}`, () => shown.set(index)));
    shown.watch(chosen => tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", index === chosen)));
    main.append(comparisonSection(comparison, selected), el("div", { class: "controls" }, tabs));
  }
  main.append(body);
  shown.watch(index => body.replaceChildren(...(sections[index] ??= recordingSections(recordings[index], selected))));
  for (const choice of [shown, selected]) choice.watch(() => showDetails(recordings[shown.value], comparison, selected));
  let opener = null;
  main.addEventListener("focusin", event => { opener = event.target; });
  selected.watch(name => name === null && opener?.focus({ preventScroll: true }));
  document.addEventListener("keydown", event => event.key === "Escape" && selected.set(null));
  const links = [...main.querySelectorAll("section")].map(({ id, firstChild }) => el("a", { href: `#${id}` }, firstChild.textContent));
  document.querySelector("nav").append(...links);
}

start();

// The op that is selected, by name, and the kind of time that is ranked. All sections follow both.

class Choice {
  constructor(value) {
    this.value = value;
    this.listeners = [];
  }

  set(value) {
    this.value = value;
    for (const listener of this.listeners) listener(value);
  }

  // Calls the listener now and on every change.
  watch(listener) {
    this.listeners.push(listener);
    listener(this.value);
  }
}

function opButton(name, selected) {
  const parts = (inert(name) || "(unnamed)").split(/(?<=\/)/, 200);
  const breakable = parts.length < 200 ? parts.flatMap(part => [part, el("wbr")]) : inert(name);
  return button(breakable, () => selected.set(name), { class: "op" });
}

function rankingPicker(rankings, ranking) {
  if (rankings.length < 2) return null;
  const options = rankings.map(({ kinds }) => el("option", {}, `${kinds.join(" and ")} time`));
  const onchange = () => ranking.set(rankings[picker.selectedIndex]);
  const picker = el("select", { "aria-label": "Kind of time", onchange }, options);
  ranking.watch(value => { picker.selectedIndex = rankings.indexOf(value); });
  return picker;
}

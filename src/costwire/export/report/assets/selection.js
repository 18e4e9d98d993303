// What the user has chosen, such as an op or a kind of time. Every section follows the choices.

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

// A name that can break after each slash.
function breakable(name) {
  const parts = (inert(name) || "(unnamed)").split(/(?<=\/)/, 200);
  return parts.length < 200 ? parts.flatMap(part => [part, el("wbr")]) : inert(name);
}

function nameButton(name, onclick) {
  return button(breakable(name), onclick, { class: "op" });
}

function rankingPicker(rankings, ranking) {
  if (rankings.length < 2) return null;
  const options = rankings.map(({ kinds }) => el("option", {}, `${kinds.join(" and ")} time`));
  const onchange = () => ranking.set(rankings[picker.selectedIndex]);
  const picker = el("select", { "aria-label": "Kind of time", onchange }, options);
  ranking.watch(value => { picker.selectedIndex = rankings.indexOf(value); });
  return picker;
}

// Says that the ranking's times are sums, whenever it has the ops of several devices.
function sumRemark(ranking) {
  const element = remark("");
  ranking.watch(({ devices }) => Object.assign(element, { hidden: devices < 2, textContent: `Times and counts are summed over ${formatCount(devices)} devices.` }));
  return element;
}

// Keeping the reader's place: when the page is laid out anew, and after a jump to the timeline.

function topOf(element) {
  return element.getBoundingClientRect().top;
}

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// The right and the bottom edge of the part of the window that the details leave free.
function freeCorner() {
  const panel = document.getElementById("details");
  const { left, top } = panel.getBoundingClientRect();
  const { clientWidth } = document.documentElement;
  if (panel.hidden) return [clientWidth, innerHeight];
  return getComputedStyle(panel).position === "fixed" ? [clientWidth, top] : [left, innerHeight];
}

// Call this before a change, and its result after it. The first element that is still on the page
// then stays where it was in the window. An element can be a function that finds its successor.
function holdInPlace(...elements) {
  const find = element => (typeof element === "function" ? element() : element);
  const places = elements.filter(find).map(element => [element, topOf(find(element))]);
  return () => {
    const [element, top] = places.find(([own]) => find(own)?.isConnected) ?? [];
    if (element) scrollBy(0, topOf(find(element)) - top);
  };
}

// What the reader is probably looking at: a row or a chart in the upper half of the window.
function elementInView() {
  const parts = document.querySelectorAll("main :is(h2, tr, .finding, .chart, .lanes, .icicle)");
  return [...parts].find(part => part.getBoundingClientRect().bottom > innerHeight / 3);
}

// Call this before a jump, so that the browser's Back button undoes it.
const rememberPlace = (() => {
  const [places, visit] = [[], Math.random()]; // the history outlasts a reload, and the places do not
  addEventListener("popstate", ({ state }) => requestAnimationFrame(() => {
    if (state?.visit === visit) places[state.place]();
  }));
  return () => {
    const [opener, restore] = [document.activeElement, holdInPlace(elementInView())];
    const goBack = () => {
      restore();
      opener.focus({ preventScroll: true });
    };
    history.replaceState({ visit, place: places.push(goBack) - 1 }, "");
    history.pushState(null, "");
  };
})();

// A drawing that fits its width, and whose marks the mouse, a finger and the arrow keys can visit.
//
// `draw(width)` returns its shapes and its marks. A mark has an `x`, a `y`, a `text()` for the
// tooltip, and perhaps an `action()` for a click or Enter. `markAt(marks, x, y)` finds one.
// The first arrow key reads the mark that `isStart`, such as the selected one.
// If the action `scrollsAway` from the chart, a first tap only reads the mark.

function chart({ label, height, draw, markAt, scrollsAway = false }) {
  const cursor = svg("circle", { class: "cursor", r: 0 });
  let [marks, index, width, isTouch, lastTapped] = [[], -1, 0, false, null];
  let isRead = false; // the mark at `index` has been pointed at since the chart was drawn

  function pointAt(mark) {
    index = marks.indexOf(mark);
    filled(cursor, mark ? { cx: mark.x, cy: mark.y, r: 5 } : { r: 0 }, []);
  }

  function follow(event) {
    const { left, top } = element.getBoundingClientRect();
    const mark = markAt(marks, event.clientX - left, event.clientY - top);
    if (mark) pointAt(mark);
    isRead ||= Boolean(mark);
    element.style.cursor = mark?.action ? "pointer" : "";
    showTooltip(event, mark?.text());
    return mark;
  }

  function onkeydown(event) {
    const targets = { ArrowLeft: index - Number(isRead), ArrowRight: index + Number(isRead), Home: 0, End: marks.length - 1 };
    if (event.key !== "Enter" && !(event.key in targets)) return;
    event.preventDefault();
    if (event.key === "Enter") return marks[index]?.action?.();
    const mark = marks[clamp(targets[event.key], 0, marks.length - 1)];
    pointAt(mark);
    isRead = true;
    showTooltipIn(element, mark.x, mark.y, mark.text());
  }

  function redraw() {
    if (!width) return;
    const drawn = draw(width);
    marks = drawn.marks;
    element.replaceChildren(svg("svg", { width, height, "aria-hidden": true }, drawn.shapes, cursor));
    const start = marks.findIndex(mark => mark.isStart);
    isRead &&= start < 0 || start === index;
    pointAt(marks[start < 0 ? index : start]);
  }

  const element = el("div", {
    class: "chart",
    tabindex: 0,
    role: "application",
    "aria-label": `${label}. The left and right arrow keys read it.`,
    style: { height: `${height}px` },
    onpointermove: follow,
    onpointerdown: event => { isTouch = event.pointerType === "touch"; },
    onclick: event => {
      const mark = follow(event);
      if (!isTouch || !scrollsAway || mark === lastTapped) mark?.action?.();
      lastTapped = mark;
    },
    onkeydown,
    ...HIDES_TOOLTIP,
  });
  new ResizeObserver(() => {
    width = element.clientWidth;
    redraw();
  }).observe(element);
  return Object.assign(element, { redraw });
}

// A line across the chart at each [y, text], with the text on its left.
function gridLines(ticks, left, right) {
  return ticks.map(([y, text]) => [
    svg("path", { class: "grid", d: `M${left} ${y}H${right}` }),
    svg("text", { x: left - 6, y: y + 4, "text-anchor": "end" }, text),
  ]);
}

// The text of each [x, text] below the chart, if it fits.
function axisLabels(ticks, y, width) {
  const fits = ([x, text]) => x + 3.5 * text.length <= width;
  return ticks.filter(fits).map(([x, text]) => svg("text", { x, y, "text-anchor": "middle" }, text));
}

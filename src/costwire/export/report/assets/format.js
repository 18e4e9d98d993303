// Figures as people read them. A dash stands for not recorded.

const MISSING = "–";
const INVISIBLE = /[\p{C}\p{Zl}\p{Zp}]/gu;

// Control and direction characters in a name are shown, and not obeyed.
function inert(text) {
  const short = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
  return text.replace(INVISIBLE, char => short[char] ?? `\\u{${char.codePointAt(0).toString(16)}}`);
}

// The name of a kernel from a C++ template can fill a screen.
function shortened(name, length = 160) {
  return name && inert(name.length > length ? `${name.slice(0, length)}…` : name);
}

const textWidth = (() => {
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = "600 12px system-ui, sans-serif";
  return text => pen.measureText(text).width;
})();

const LEAST_LABEL_WIDTH = 28; // pixels
const FEWEST_AT_AN_END = 4; // characters. Fewer, as in "Conv…r", are harder to read than none

// The ways to keep so many characters of a label, as [start, end]. The easiest to read come first.
function cutsOf(label, kept) {
  const isReadable = length => length === 0 || length >= FEWEST_AT_AN_END;
  const tails = [...Array(kept + 1).keys()].filter(tail => tail === 0 || (isReadable(tail) && isReadable(kept - tail)));
  return tails.map(tail => [label.slice(0, kept - tail), label.slice(label.length - tail)]);
}

// A label cut to so many pixels, in a way that tells it from the others if there is one.
function tellingLabel(label, others, pixels) {
  const width = textWidth(label);
  if (width <= pixels) return label;
  if (pixels < LEAST_LABEL_WIDTH) return "";
  const estimate = Math.floor(((pixels - textWidth("…")) / width) * label.length);
  const lengths = [estimate, estimate - 1, estimate >> 1].filter(length => length > 1); // characters differ in width
  const cuts = lengths.flatMap(length => cutsOf(label, length)).filter(cut => textWidth(cut.join("…")) <= pixels + 3);
  const isTelling = ([start, end]) => !others.some(other => other !== label && other.startsWith(start) && other.endsWith(end));
  return (cuts.find(isTelling) ?? cuts[0])?.join("…") ?? "";
}

function formatCount(count) {
  return count.toLocaleString("en-US");
}

function counted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function firstFew(texts, most) {
  return texts.length > most ? [...texts.slice(0, most), `and ${formatCount(texts.length - most)} more`] : texts;
}

function timeUnit(micros) {
  const size = Math.abs(micros);
  return size < 999.5 ? [1, "µs"] : size < 999995 ? [1e3, "ms"] : [1e6, "s"];
}

function formatTime(micros) {
  if (micros == null) return MISSING;
  const [scale, unit] = timeUnit(micros);
  return `${scale === 1 ? Number(micros.toPrecision(3)) : (micros / scale).toFixed(2)} ${unit}`;
}

// A point in time, with enough digits to tell it from one that is `precision` away.
function formatInstant(micros, precision) {
  const [scale, unit] = timeUnit(micros);
  const digits = clamp(Math.ceil(-Math.log10(precision / scale)), 2, 12);
  return `${Number((micros / scale).toFixed(digits))} ${unit}`;
}

function formatBytes(count) {
  if (count == null) return MISSING;
  const power = clamp(Math.floor(Math.log2(Math.abs(count) || 1) / 10), 0, 4);
  return `${(count / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// Three digits and a decimal prefix, as in "165 GFLOP/s".
function formatAmount(count, unit) {
  if (count == null) return MISSING;
  const power = clamp(Math.floor(Math.log10(count / 0.9995 || 1) / 3), 0, 6);
  return `${Number((count / 1000 ** power).toPrecision(3))} ${["", ..."kMGTPE"][power]}${unit}`;
}

function formatFigure(value) {
  if (value == null) return MISSING;
  return value >= 100 ? formatCount(Math.round(value)) : String(Number(value.toPrecision(3)));
}

function formatFlopRate(rate) {
  return formatAmount(rate, "FLOP/s");
}

function formatBandwidth(rate) {
  return rate == null ? MISSING : `${formatFigure(rate / 2 ** 30)} GiB/s`;
}

function formatShare(share) {
  return share == null ? MISSING : `${(100 * share).toFixed(1)}%`;
}

// A change as a share of what was before.
function formatGrowth(before, after) {
  if (before == null || after == null) return MISSING;
  return before ? signed(after / before - 1, formatShare) : after ? "new" : formatShare(0);
}

function signed(value, format) {
  return (value > 0 ? "+" : "") + format(value);
}

// Round numbers from `first` to `last`, about `count` of them or fewer, and the step between them.
function roundNumbers(first, last, count) {
  const rough = (last - first) / count;
  if (!(rough > 0)) return [[], 1];
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find(factor => decade * factor >= rough);
  const numbers = Array.from({ length: Math.ceil(count) + 1 }, (_, index) => (Math.ceil(first / step) + index) * step);
  return [numbers.filter(number => number <= last), step];
}

// Round times for an axis of so many pixels, each as [time, label]. The labels do not touch.
function timeTicks(first, last, pixels) {
  const [scale, unit] = timeUnit(Math.max(Math.abs(first), Math.abs(last)));
  for (let count = Math.max(pixels / 100, 7); ; count *= 0.8) {
    const [times, step] = roundNumbers(first, last, count);
    const digits = clamp(Math.ceil(-Math.log10(step / scale) - 1e-9), 0, 12);
    const ticks = times.map(time => [time, `${(time / scale).toFixed(digits)} ${unit}`]);
    const room = (step / (last - first)) * pixels;
    if (ticks.length < 2 || room >= 7 * ticks.at(-1)[1].length + 6) return ticks;
  }
}

// Each text gets a hue far from those of the texts before it. Reds are left for the critical path.
const hues = new Map();

function hueOf(text) {
  if (!hues.has(text)) hues.set(text, Math.round(35 + ((0.66 + hues.size * 0.382) % 1) * 265));
  return hues.get(text);
}

function colourOf(text) {
  return `hsl(${hueOf(text)} var(--thin))`;
}

// Figures as people read them. A dash stands for not recorded.

const MISSING = "–";
const INVISIBLE = /[\p{C}\p{Zl}\p{Zp}]/gu;

// Control and direction characters in a name are shown, and not obeyed.
function inert(text) {
  const short = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
  return text.replace(INVISIBLE, char => short[char] ?? `\\u{${char.codePointAt(0).toString(16)}}`);
}

function formatCount(count) {
  return count.toLocaleString("en-US");
}

function counted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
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

function formatBytes(count) {
  if (count == null) return MISSING;
  const power = clamp(Math.floor(Math.log2(Math.abs(count) || 1) / 10), 0, 4);
  return `${(count / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function formatShare(share) {
  return share == null ? MISSING : `${(100 * share).toFixed(1)}%`;
}

function signed(value, format) {
  return (value > 0 ? "+" : "") + format(value);
}

// About `count` round times from `first` to `last`, each as [time, label].
function timeTicks(first, last, count) {
  const rough = (last - first) / count;
  if (!(rough > 0)) return [];
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find(factor => decade * factor >= rough);
  const [scale, unit] = timeUnit(Math.max(Math.abs(first), Math.abs(last)));
  const digits = clamp(Math.ceil(-Math.log10(step / scale) - 1e-9), 0, 12);
  const times = Array.from({ length: count + 1 }, (_, index) => (Math.ceil(first / step) + index) * step);
  return times.filter(time => time <= last).map(time => [time, `${(time / scale).toFixed(digits)} ${unit}`]);
}

// Each text gets a hue far from those of the texts before it. Reds are left for the critical path.
const hues = new Map();

function hueOf(text) {
  if (!hues.has(text)) hues.set(text, Math.round(35 + ((0.66 + hues.size * 0.382) % 1) * 265));
  return hues.get(text);
}

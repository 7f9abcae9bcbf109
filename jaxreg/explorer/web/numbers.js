// Writing numbers, and choosing them.

export function formatNumber(value, digits = 4) {
  if (!Number.isFinite(value)) return "∞";
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  const text =
    size === 0 || (size >= 1e-4 && size < 1e6)
      ? rounded.toLocaleString("en", { maximumSignificantDigits: digits })
      : rounded.toExponential().replace("+", "");
  return text.replaceAll("-", "−");
}

export function formatCount(count, noun) {
  const number = count.toLocaleString("en");
  return noun ? `${number} ${noun}${count === 1 ? "" : "s"}` : number;
}

export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** Whole numbers from `first` to `last`: each of the small ones, then `growth` of their size apart. */
export function widening(first, last, growth) {
  const numbers = [];
  for (let k = first; k < last; k += Math.max(1, Math.floor(k * growth))) numbers.push(k);
  return [...numbers, last];
}

/** About `count` round numbers in a range, each with its label. */
export function roundTicks([low, high], count) {
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const gap = [1, 2, 5, 10].find((m) => (high - low) / (m * power) <= count) * power;
  const digits = clamp(Math.ceil(Math.log10(Math.max(-low, high) / gap)) + 1, 1, 17);
  const first = Math.ceil(low / gap);
  const values = Array.from({ length: count + 1 }, (_, k) => (first + k) * gap);
  const mayBeYears = Math.max(-low, high) < 10000;
  const label = (v) => formatNumber(v + 0, digits).replace(",", mayBeYears ? "" : ",");
  return values.filter((v) => v <= high).map((v) => [v, label(v)]);
}

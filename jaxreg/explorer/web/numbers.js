// Writing numbers, and choosing them.

export function formatNumber(value, digits = 4) {
  if (!Number.isFinite(value)) return value < 0 ? "−∞" : "∞";
  const rounded = Number(value.toPrecision(digits)) + 0; // which turns -0 into 0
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

/** A positive number cut off after `digits`. One that only rounding keeps under 0.02 is 0.02. */
export function roundDown(value, digits) {
  const [mantissa, exponent] = value.toExponential(12).split("e");
  return Number(`${mantissa.slice(0, digits + 1)}e${exponent}`);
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

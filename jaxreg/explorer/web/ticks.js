// Where an axis has its ticks. Each is a value with its label.

import { clamp, formatNumber } from "./numbers.js";

const DAY = 86_400_000; // milliseconds
const DAYS_A_MONTH = 30.44;
const SHORT_GAPS = [1, 5, 15, 60, 300, 900, 3600, 10_800, 21_600, 43_200].map((s) => s * 1000);
const FIXED_GAPS = [...SHORT_GAPS, ...[1, 2, 7, 14].map((days) => days * DAY)];
const MONTH_GAPS = [1, 2, 3, 6];

/** At most `count` multiples of 1, 2 or 5 times a power of ten. */
export function roundTicks([low, high], count) {
  const gap = roundGap(high - low, count);
  const digits = clamp(Math.ceil(Math.log10(Math.max(-low, high) / gap)) + 1, 1, 17);
  const mayBeYears = Math.max(-low, high) < 10000;
  const label = (v) => formatNumber(v, digits).replace(",", mayBeYears ? "" : ",");
  return multiples(gap, low, high, count).map((value) => [value, label(value)]);
}

/** For a range in days since 1970: whole years, months, days or times of day. */
export function dateTicks([low, high], count) {
  const labelled = (time, first, end) => {
    const text = new Date(time).toISOString().replace(/^\+0*/, "").slice(first, end);
    return [time / DAY, text.replace("T", " ")];
  };
  const gap = FIXED_GAPS.find((each) => ((high - low) * DAY) / each <= count);
  if (gap) {
    const end = gap >= DAY ? -14 : gap >= 60_000 ? -8 : -5; // what is left of "T00:00:00.000Z"
    return multiples(gap, low * DAY, high * DAY, count).map((time) => labelled(time, 0, end));
  }
  const [from, to] = [low / DAYS_A_MONTH - 1, high / DAYS_A_MONTH + 1].map((m) => m + 12 * 1970);
  const months =
    MONTH_GAPS.find((each) => (to - from - 2) / each <= count) ??
    12 * Math.ceil(roundGap((to - from) / 12, count));
  return multiples(months, from, to, count + 2)
    .map((month) => labelled(new Date(0).setUTCFullYear(0, month), 0, months < 12 ? -17 : -20))
    .filter(([days]) => days >= low && days <= high);
}

function roundGap(span, count) {
  const power = 10 ** Math.floor(Math.log10(span / count));
  return [1, 2, 5, 10].find((m) => span / (m * power) <= count) * power;
}

function multiples(gap, low, high, count) {
  const first = Math.ceil(low / gap);
  return Array.from({ length: count + 1 }, (_, k) => (first + k) * gap).filter((v) => v <= high);
}

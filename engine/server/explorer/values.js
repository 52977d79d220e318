// Reads, compares and spells the values of a result.
//
// A number never loses a digit: one that a JavaScript number would print otherwise stays as the server wrote it, and
// goes back into a request or a link just so.

/** @typedef {{ rawJSON: string }} Digits A number as it was written. */
/** @typedef {null | boolean | string | number | Digits} Member */
/** @typedef {Member | object} Value A measure may also be a list or a struct. */

/** The parts of JSON that TypeScript has no types for. */
const raw = /** @type {{ rawJSON(text: string): Digits, isRawJSON(value: unknown): value is Digits }} */ (
  /** @type {unknown} */ (JSON)
);

export const browserKeepsDigits = "rawJSON" in JSON;

/** @param {string} json */
export function parseExactly(json) {
  /** @type {(key: string, value: unknown, context?: { source: string }) => unknown} */
  const keep = (_, value, context) =>
    typeof value === "number" && context && String(value) !== context.source ? raw.rawJSON(context.source) : value;
  return JSON.parse(json, keep);
}

/**
 * The digits of a number, or null for any other value.
 * @param {unknown} value
 */
export function digitsOf(value) {
  if (typeof value === "number") return String(value);
  return raw.isRawJSON(value) ? value.rawJSON : null;
}

/**
 * @param {unknown} value
 * @returns {value is Member}
 */
export function isMember(value) {
  return value === null || ["boolean", "string"].includes(typeof value) || digitsOf(value) !== null;
}

/**
 * Text that is equal just for equal members, or paths of them.
 * @param {Member | Member[]} member
 */
export function keyOf(member) {
  return JSON.stringify(member);
}

/**
 * A value in full, without separators.
 * @param {Value} value
 */
export function spell(value) {
  if (value === null) return "(null)";
  if (value === "") return "(empty)";
  return typeof value === "string" ? value : JSON.stringify(value);
}

/**
 * Whether `spell` has only a stand-in for this member, which must not look like a member of that name.
 * @param {Member} member
 */
export function isBlank(member) {
  return member === null || member === "";
}

/**
 * Orders two values of one column. Nulls are last in either direction.
 * @param {Value} a
 * @param {Value} b
 * @param {boolean} descending
 */
export function compare(a, b, descending) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  const [x, y] = descending ? [b, a] : [a, b];
  const [left, right] = [spell(x), spell(y)];
  if (digitsOf(x) === null && digitsOf(y) === null) return Number(left > right) - Number(left < right);
  const gap = Number(left) - Number(right);
  if (Number.isNaN(gap)) return Number(left === "NaN") - Number(right === "NaN");
  if (gap !== 0 || scaleOf(left) === null || scaleOf(left) !== scaleOf(right)) return gap;
  // Long numbers that differ may be the same float.
  return Number(BigInt(left.replace(".", "")) - BigInt(right.replace(".", "")));
}

/**
 * How to show the values of one measure.
 *
 * An answer has no types, but ints and decimals have one scale throughout a column. So only a column whose scales
 * differ is rounded: it can hold nothing but floats.
 * @param {Value[]} column
 * @returns {(value: Value) => string}
 */
export function formatFor(column) {
  const numbers = column.map(digitsOf).filter((digits) => digits !== null);
  const scales = new Set(numbers.map(scaleOf));
  const isExact = scales.size === 1 && !scales.has(null);
  const places = numbers.some((digits) => Math.abs(Number(digits)) >= 10) ? 2 : 4;
  return (value) => {
    const digits = digitsOf(value);
    if (digits === null) return value === null ? "–" : spell(value);
    if (isExact) return grouped(digits);
    const size = Math.abs(Number(digits));
    const isExtreme = size >= 1e15 || (size > 0 && size < 10 ** -places);
    return isExtreme ? Number(digits).toExponential(2) : grouped(Number(digits).toFixed(places));
  };
}

/**
 * A number with commas between its thousands.
 * @param {string | number} digits
 */
export function grouped(digits) {
  return String(digits).replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
}

/**
 * As in "1 row" and "1,200 rows".
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds >= 1) return `${seconds.toFixed(1)} s`;
  return `${(seconds * 1000).toFixed(seconds < 0.01 ? 2 : 0)} ms`;
}

/**
 * The count of digits after the point, or null if the number has an exponent.
 * @param {string} digits
 */
function scaleOf(digits) {
  return /e/i.test(digits) ? null : (digits.split(".")[1]?.length ?? 0);
}

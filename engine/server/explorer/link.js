// Writes a view into the fragment of an address, which no server sees, and reads it back.
//
// A link holds names and members, and never a token. It is read whole or refused: a filter that was quietly dropped
// would show other numbers than its sender saw.

import { Axis } from "./axis.js";
import { isMember, parseExactly } from "./values.js";
import { SIDES, firstView, withFilter } from "./view.js";

/** @import { Cube } from "./cube.js" */
/** @import { View } from "./view.js" */

/** @param {View} view */
export function fragmentOf(view) {
  const axis = (/** @type {Axis} */ it) => ({ levels: it.placed.map((level) => level.name), toggled: it.toggled });
  const filters = view.filters.map((filter) => ({ ...filter, level: filter.level.name }));
  const plain = { ...view, cube: view.cube.name, rows: axis(view.rows), columns: axis(view.columns), filters };
  // Base64 has none of the brackets and quotes at which mail and chat programs cut a link short.
  const bytes = Array.from(new TextEncoder().encode(JSON.stringify(plain)), (byte) => String.fromCharCode(byte));
  return `#view=${btoa(bytes.join("")).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")}`;
}

/**
 * The view in a fragment, or null if it has none. Throws if it can't be shown as it is.
 * @param {string} fragment
 * @param {Cube[]} cubes
 * @returns {View | null}
 */
export function viewIn(fragment, cubes) {
  const encoded = new URLSearchParams(fragment.slice(1)).get("view");
  if (encoded === null) return null;
  const plain = decode(encoded);
  const cube = cubes.find((it) => it.name === plain?.cube);
  if (!cube) throw new Error("its cube isn't one that you can read");

  const [rows, columns] = SIDES.map((side) => axisIn(plain[side], cube));
  const hierarchies = [...rows.placed, ...columns.placed].map((level) => level.hierarchy);
  check(new Set(hierarchies).size === hierarchies.length);
  const { measures, sort, chart, charted } = plain;
  check(isList(measures, isText) && ["bar", "line", "none"].includes(chart) && (charted === null || isText(charted)));
  check(sort === null || (isList(sort?.column, isMember) && measures.includes(sort.measure)));

  let view = { ...firstView(cube), rows, columns, measures, sort, chart, charted };
  check(isList(plain.filters, (filter) => isList(filter?.members, isMember)));
  for (const { level, members, exclude } of plain.filters) {
    view = withFilter(view, { level: cube.level(level), members, exclude: exclude === true });
  }
  check(view.filters.length === plain.filters.length);
  return view;
}

/** @param {string} encoded */
function decode(encoded) {
  try {
    const bytes = Uint8Array.from(atob(encoded.replaceAll("-", "+").replaceAll("_", "/")), (it) => it.charCodeAt(0));
    return parseExactly(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    return check(false);
  }
}

/**
 * @param {any} plain
 * @param {Cube} cube
 */
function axisIn(plain, cube) {
  check(isList(plain?.levels, isText) && isList(plain.toggled, (path) => isList(path, isMember)));
  const placed = plain.levels.map((/** @type {string} */ name) => cube.level(name));
  const axis = new Axis(placed, plain.toggled);
  check(axis.toggled.every((path) => axis.canOpen(path)));
  return axis;
}

/** @param {boolean} holds */
function check(holds) {
  if (!holds) throw new Error("it is damaged, or was cut short");
}

/**
 * @param {unknown} value
 * @param {(item: any) => boolean} isItem
 */
function isList(value, isItem) {
  return Array.isArray(value) && value.every(isItem);
}

/** @param {unknown} value */
function isText(value) {
  return typeof value === "string";
}

// What the user has asked to see, and the edits that lead from one view to the next.
//
// Invariants: a hierarchy is on one axis at most, and a slicing level with a filter is on one. The engine groups by
// such a level unasked, so it must have a place in the table.

import { Axis } from "./axis.js";
import { slices } from "./cube.js";

/** @import { Cube, Hierarchy, Level } from "./cube.js" */
/** @import { Member } from "./values.js" */

/**
 * @typedef {object} View
 * @property {Cube} cube
 * @property {Axis} rows
 * @property {Axis} columns
 * @property {string[]} measures Names of the cube's measures, or expressions.
 * @property {Filter[]} filters At most one for each level.
 * @property {Sort | null} sort
 * @property {ChartKind} chart
 * @property {string | null} charted The measure in the chart, if not the first.
 */

/** @typedef {"rows" | "columns"} Side */
/** @typedef {"bar" | "line" | "none"} ChartKind */
/** @typedef {{ level: Level, members: Member[], exclude: boolean }} Filter */
/** @typedef {{ column: Member[], measure: string, descending: boolean }} Sort Orders each row among its siblings. */

/** @type {Side[]} */
export const SIDES = ["rows", "columns"];

/** A first view groups by no level with more members than this, so that it is quick and within any sensible limit. */
const FEW_MEMBERS = 100;

/**
 * @param {Cube} cube
 * @returns {View}
 */
export function firstView(cube) {
  const level = cube.hierarchies.map((it) => it.levels[0]).find((top) => (top.members ?? 0) <= FEW_MEMBERS);
  return {
    cube,
    rows: new Axis(level ? [level] : []),
    columns: new Axis([]),
    measures: [cube.measures[0]?.name ?? "count(*) as count"],
    filters: [],
    sort: null,
    chart: "bar",
    charted: null,
  };
}

/**
 * @param {View} view
 * @param {Hierarchy} hierarchy
 */
export function sideOf(view, hierarchy) {
  return SIDES.find((side) => view[side].has(hierarchy));
}

/**
 * @param {View} view
 * @param {Side} side
 * @param {Axis} axis
 * @returns {View}
 */
export function withAxis(view, side, axis) {
  const changed = { ...view, [side]: axis };
  const filters = view.filters.filter(({ level }) => !slices(level) || sideOf(changed, level.hierarchy));
  const keepsSort = changed.columns === view.columns || view.sort?.column.length === 0;
  return { ...changed, filters, sort: keepsSort ? view.sort : null };
}

/**
 * Puts a level on one side, and takes its hierarchy off the other.
 * @param {View} view
 * @param {Side} side
 * @param {Level} level
 */
export function place(view, side, level) {
  const other = opposite(side);
  return withAxis(withAxis(view, side, view[side].with(level)), other, view[other].without(level.hierarchy));
}

/**
 * @param {Side} side
 * @returns {Side}
 */
export function opposite(side) {
  return side === "rows" ? "columns" : "rows";
}

/**
 * @param {View} view
 * @returns {View}
 */
export function transpose(view) {
  return { ...view, rows: view.columns, columns: view.rows, sort: null };
}

/**
 * @param {View} view
 * @param {string} measure
 * @returns {View}
 */
export function toggleMeasure(view, measure) {
  if (!view.measures.includes(measure)) return { ...view, measures: [...view.measures, measure] };
  const measures = view.measures.filter((it) => it !== measure);
  return { ...view, measures, sort: view.sort?.measure === measure ? null : view.sort };
}

/**
 * Sets the filter of a level, or with no members lifts it.
 * @param {View} view
 * @param {Filter} filter
 * @returns {View}
 */
export function withFilter(view, filter) {
  const { level, members } = filter;
  const others = view.filters.filter((it) => it.level !== level);
  if (members.length === 0) return { ...view, filters: others };
  const needsPlace = slices(level) && !sideOf(view, level.hierarchy);
  return {
    ...view,
    filters: [...others, filter],
    rows: needsPlace ? new Axis([level, ...view.rows.placed]) : view.rows,
  };
}

/**
 * Filters down to one member, and shows its children.
 * @param {View} view
 * @param {Side} side
 * @param {Member[]} path
 */
export function keepOnly(view, side, path) {
  const axis = view[side];
  const deepest = axis.tiers[Math.min(path.length, axis.tiers.length - 1)];
  const opened = withAxis(view, side, path.length < axis.placedDepth ? new Axis(axis.placed) : axis.with(deepest));
  const filters = path.map((member, tier) => ({ level: axis.tiers[tier], members: [member], exclude: false }));
  return filters.reduce(withFilter, opened);
}

/**
 * What a measure is called: the name after its `as`, if it has one.
 * @param {string} measure
 */
export function nameOf(measure) {
  const [, quoted, bare] = /\sas\s+(?:"([^"]+)"|([\p{L}\p{N}_]+))$/iu.exec(measure) ?? [];
  return quoted ?? bare ?? measure;
}

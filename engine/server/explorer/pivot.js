// Arranges an answer as two trees of headings, and the cells where they cross.
//
// Nothing is added up here: every total is the engine's own, so distinct counts and ratios are right in totals too.

import { captionOf } from "./cube.js";
import { compare, formatFor, keyOf, spell } from "./values.js";

/** @import { Answer } from "./api.js" */
/** @import { Axis } from "./axis.js" */
/** @import { Member, Value } from "./values.js" */
/** @import { View } from "./view.js" */

/** A member on an axis, or at the root the total of them all. */
export class Heading {
  /** @type {Map<string, Heading>} */
  #children = new Map();
  /** @type {Member[]} */
  path = [];

  /**
   * @param {Axis} axis
   * @param {Heading | null} parent
   * @param {Member} member
   */
  constructor(axis, parent = null, member = null) {
    this.axis = axis;
    this.parent = parent;
    this.member = member;
    this.path = parent ? [...parent.path, member] : [];
    this.caption = parent ? captionOf(axis.tiers[parent.path.length], member) : "Total";
    /** False for a heading that spans slices, which only groups its children. */
    this.hasValues = false;
  }

  /** The children that are on show. */
  get children() {
    return this.axis.isOpen(this.path) ? [...this.#children.values()] : [];
  }

  /**
   * The captions from the top down to this one.
   * @returns {string}
   */
  get trail() {
    return this.parent?.parent ? `${this.parent.trail} › ${this.caption}` : this.caption;
  }

  /**
   * The heading at the end of a path from here, which is made if need be.
   * @param {Member[]} path
   * @returns {Heading}
   */
  reach(path) {
    if (path.length === 0) return this;
    const key = keyOf(path[0]);
    const child = this.#children.get(key) ?? new Heading(this.axis, this, path[0]);
    this.#children.set(key, child);
    return child.reach(path.slice(1));
  }

  /** Puts this heading's children in the order of their values. */
  sortChildren() {
    this.#children = new Map([...this.#children].sort(([, a], [, b]) => compare(a.member, b.member, false)));
  }
}

export class Pivot {
  /** @type {Map<Heading, Map<Heading, Value[]>>} */
  #cells = new Map();
  #rowRoot;

  /**
   * @param {View} view
   * @param {Answer} answer The answer to `queryOf(view)`, or its first rows.
   */
  constructor(view, answer) {
    const split = view.rows.levels.length;
    const levelCount = split + view.columns.levels.length;
    this.view = view;
    this.isWhole = answer.rows.length === answer.row_count;
    this.measures = view.measures.map((text, index) => ({
      text,
      name: answer.columns[levelCount + index],
      format: formatFor(answer.rows.map((record) => record[levelCount + index])),
    }));
    this.#rowRoot = new Heading(view.rows);
    this.columnRoot = new Heading(view.columns);

    /** @type {Set<Heading>} */
    const unordered = new Set();
    for (const record of this.isWhole ? answer.rows : withoutLastRow(answer.rows, split)) {
      const members = /** @type {Member[]} */ (record.slice(0, levelCount));
      const totalled = totalledLevels(record, levelCount);
      const rowPath = pathOf(members.slice(0, split), totalled.slice(0, split));
      const columnPath = pathOf(members.slice(split), totalled.slice(split));
      if (!rowPath || !columnPath) continue;
      const [row, column] = [this.#rowRoot.reach(rowPath), this.columnRoot.reach(columnPath)];
      const cells = this.#cells.get(row) ?? new Map();
      this.#cells.set(row, cells.set(column, record.slice(levelCount)));
      // The total row comes first and has every column, in member order. Slices have no such row, and a column that
      // turns up in a later one has only its value to be placed by.
      if (!column.hasValues && this.#cells.size > 1) {
        for (let above = column.parent; above; above = above.parent) unordered.add(above);
      }
      row.hasValues = column.hasValues = true;
    }
    for (const heading of unordered) heading.sortChildren();

    /** The columns on show, each total after its children. */
    this.columns = columnsOf(this.columnRoot);
    const sortColumn = this.columns.find((column) => view.sort && keyOf(column.path) === keyOf(view.sort.column));
    /** The order in force. The first rows of a result can't be sorted: the greatest may not be among them. */
    this.sort = view.sort && sortColumn && this.isWhole ? { ...view.sort, column: sortColumn } : null;
    /** The rows on show, each total before its children. */
    this.rows = this.#rowsOf(this.#rowRoot).filter((row) => row.parent || row.hasValues);
  }

  /**
   * A measure's value, or undefined where the result has no such location.
   * @param {Heading} row
   * @param {Heading} column
   * @param {number} measure
   */
  value(row, column, measure) {
    return this.#cells.get(row)?.get(column)?.[measure];
  }

  /**
   * @param {Heading} row
   * @returns {Heading[]}
   */
  #rowsOf(row) {
    const { children } = row;
    if (this.sort) {
      const { column, measure, descending } = this.sort;
      const valueOf = (/** @type {Heading} */ it) =>
        this.value(it, column, this.view.measures.indexOf(measure)) ?? null;
      children.sort((a, b) => compare(valueOf(a), valueOf(b), descending));
    }
    return [row, ...children.flatMap((child) => this.#rowsOf(child))];
  }
}

/**
 * @param {Heading} column
 * @returns {Heading[]}
 */
function columnsOf(column) {
  const beneath = column.children.flatMap(columnsOf);
  return column.hasValues || beneath.length === 0 ? [...beneath, column] : beneath;
}

/**
 * For each level, whether this record totals it. Null can't tell, since it may be a member. `_grouping` is the last
 * column, and its lowest bit is the last level's.
 * @param {Value[]} record
 * @param {number} levelCount
 */
function totalledLevels(record, levelCount) {
  if (levelCount === 0) return [];
  const bits = BigInt(spell(record[record.length - 1])).toString(2);
  return [...bits.padStart(levelCount, "0")].map((bit) => bit === "1");
}

/**
 * A record's path on one axis, or null if it totals an outer level but not an inner one, which has no place in a tree.
 * @param {Member[]} members
 * @param {boolean[]} totalled
 */
function pathOf(members, totalled) {
  const length = totalled.lastIndexOf(false) + 1;
  return totalled.slice(0, length).includes(true) ? null : members.slice(0, length);
}

/**
 * Drops the row of the table in which an answer was cut, whose missing cells would pass for empty ones.
 * @param {Value[][]} records
 * @param {number} rowLevelCount
 */
function withoutLastRow(records, rowLevelCount) {
  const rowOf = (/** @type {Value[]} */ record) => JSON.stringify(record.slice(0, rowLevelCount));
  const last = rowOf(records[records.length - 1]);
  const end = records.findLastIndex((record) => rowOf(record) !== last) + 1;
  return end > 0 ? records.slice(0, end) : records;
}

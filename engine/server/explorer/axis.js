// The rows or the columns of a pivot table: hierarchies nested in order, and which of their members are open.
//
// An axis is a tree with a tier for each level. A member of a placed level shows its children unless it is toggled, and
// one of the last placed level, or beneath it, shows them only if it is. An axis is never changed, only replaced.

import { downTo } from "./cube.js";
import { keyOf } from "./values.js";

/** @import { Hierarchy, Level } from "./cube.js" */
/** @import { Member } from "./values.js" */

export class Axis {
  #toggledKeys;

  /**
   * @param {Level[]} placed The deepest level that the user chose in each hierarchy, outermost first.
   * @param {Member[][]} [toggled] The paths that the user has opened or closed, oldest first.
   */
  constructor(placed, toggled = []) {
    this.placed = placed;
    this.toggled = toggled;
    this.#toggledKeys = new Set(toggled.map(keyOf));

    const shown = placed.flatMap(downTo);
    const last = placed.at(-1);
    this.placedDepth = shown.length;
    /** Every level that a path can reach: the innermost hierarchy can be drilled to its end. */
    this.tiers = [...shown, ...(last?.hierarchy.levels.slice(last.depth + 1) ?? [])];
    /** The paths that were opened beyond the placed levels. */
    this.drilled = toggled.filter((path) => path.length >= shown.length);
    /** The levels that the query must group by. */
    this.levels = this.tiers.slice(0, Math.max(shown.length, ...this.drilled.map((path) => path.length + 1)));
  }

  /** @param {Hierarchy} hierarchy */
  has(hierarchy) {
    return this.placed.some((level) => level.hierarchy === hierarchy);
  }

  /** @param {Member[]} path */
  canOpen(path) {
    return path.length > 0 && path.length < this.tiers.length;
  }

  /** @param {Member[]} path */
  isOpen(path) {
    return path.length < this.placedDepth !== this.#toggledKeys.has(keyOf(path));
  }

  /**
   * Opens or closes a member. What was toggled beneath it is forgotten, so that the query gets no deeper than it must.
   * @param {Member[]} path
   */
  toggle(path) {
    const others = this.toggled.filter((it) => keyOf(it.slice(0, path.length)) !== keyOf(path));
    return new Axis(this.placed, this.#toggledKeys.has(keyOf(path)) ? others : [...others, path]);
  }

  /**
   * Shows the hierarchy of `level` down to that level: in its place if it has one, and else innermost.
   * @param {Level} level
   */
  with(level) {
    const placed = this.placed.map((it) => (it.hierarchy === level.hierarchy ? level : it));
    return new Axis(this.has(level.hierarchy) ? placed : [...placed, level]);
  }

  /** @param {Hierarchy} hierarchy */
  without(hierarchy) {
    return this.has(hierarchy) ? new Axis(this.placed.filter((level) => level.hierarchy !== hierarchy)) : this;
  }

  /**
   * Takes away `level` and those beneath it, whether they were placed or drilled into.
   * @param {Level} level
   */
  above(level) {
    const tier = this.tiers.indexOf(level);
    if (tier < this.placedDepth) {
      return level.depth > 0 ? this.with(level.hierarchy.levels[level.depth - 1]) : this.without(level.hierarchy);
    }
    const shallower = this.toggled.filter((path) => path.length < tier);
    return new Axis(this.placed, shallower);
  }

  /**
   * Moves a placed level one place outwards.
   * @param {Level} level
   */
  promote(level) {
    const place = this.placed.indexOf(level);
    return new Axis(this.placed.toSpliced(place - 1, 2, level, this.placed[place - 1]));
  }
}

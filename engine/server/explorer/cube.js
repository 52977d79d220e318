// What a cube offers to group by and to measure.

import { digitsOf, spell } from "./values.js";

/** @import { CubeDescription, HierarchyDescription, LevelDescription, TableDescription } from "./api.js" */
/** @import { Member } from "./values.js" */

/** @typedef {{ name: string, slicing: boolean, levels: Level[] }} Hierarchy */
/** @typedef {LevelDescription & { hierarchy: Hierarchy, depth: number }} Level */

export class Cube {
  /** @type {Map<string, Level>} */
  #levels;

  /**
   * @param {CubeDescription} cube
   * @param {TableDescription[]} tables
   */
  constructor(cube, tables) {
    this.name = cube.name;
    this.measures = cube.measures;
    this.hierarchies = cube.hierarchies.map(linked);

    // A level hides a column of its name. A level's own name is `hierarchy.level` where the bare one is ambiguous.
    const levelNames = this.hierarchies.flatMap((it) => it.levels).map((level) => `.${level.name.toLowerCase()}`);
    const columns = tables.find((table) => table.name === cube.facts)?.columns ?? [];
    /** The other columns of the facts, each as a hierarchy of one level. */
    this.columns = columns
      .filter((column) => !levelNames.some((name) => name.endsWith(`.${column.name.toLowerCase()}`)))
      .map((column) => linked({ name: column.name, slicing: false, levels: [column] }));

    const levels = [...this.hierarchies, ...this.columns].flatMap((it) => it.levels);
    this.#levels = new Map(levels.map((level) => [level.name, level]));
  }

  /** @param {string} name */
  level(name) {
    const level = this.#levels.get(name);
    if (!level) throw new Error(`the cube ${this.name} has no level ${name}`);
    return level;
  }
}

/**
 * A level with those above it, from the top.
 * @param {Level} level
 */
export function downTo(level) {
  return level.hierarchy.levels.slice(0, level.depth + 1);
}

/**
 * Whether this level's members are slices, which no total spans.
 * @param {Level} level
 */
export function slices(level) {
  return level.hierarchy.slicing && level.depth === 0;
}

/**
 * A member's name. One that says nothing by itself, such as 3 or true, comes after its level's: "month 3".
 * @param {Level} level
 * @param {Member} member
 */
export function captionOf(level, member) {
  const needsLevel = typeof member === "boolean" || (digitsOf(member) !== null && !/year$/i.test(level.name));
  return needsLevel ? `${level.name.split(".").at(-1)} ${spell(member)}` : spell(member);
}

/** @param {HierarchyDescription} description */
function linked({ name, slicing, levels }) {
  /** @type {Hierarchy} */
  const hierarchy = { name, slicing, levels: [] };
  hierarchy.levels = levels.map((level, depth) => ({ ...level, hierarchy, depth }));
  return hierarchy;
}

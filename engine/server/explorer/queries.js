// Turns a view into requests. Members and searches travel as parameters, and are never part of an expression's text.

import { slices } from "./cube.js";

/** @import { Query } from "./api.js" */
/** @import { Level } from "./cube.js" */
/** @import { Member } from "./values.js" */
/** @import { Filter, View } from "./view.js" */

/**
 * The one query behind a whole table.
 *
 * Drilling into a member groups all members by the next level. A second query for just its children would be cheaper,
 * but its filter would change measures such as a share of the total, and it might read another version of the data.
 * @param {View} view
 * @returns {Query}
 */
export function queryOf(view) {
  const by = [...view.rows.levels, ...view.columns.levels].map((level) => level.name);
  return { cube: view.cube.name, by, measures: view.measures, subtotals: by.length > 0, ...filtering(view.filters) };
}

/**
 * The members of a level whose names hold `search`, within the slices that the view has chosen.
 * @param {View} view
 * @param {Level} level
 * @param {string} search
 * @returns {Query}
 */
export function membersQuery(view, level, search) {
  const chosenSlices = view.filters.filter((filter) => slices(filter.level) && filter.level !== level);
  const { where, params } = filtering(chosenSlices);
  const query = { cube: view.cube.name, by: [level.name], where, params };
  if (search === "") return query;
  const matches = `strpos(lower(cast(${quoted(level)} as text)), lower($search)) > 0`;
  return { ...query, where: where ? `${where} and ${matches}` : matches, params: { ...params, search } };
}

/** @param {Filter[]} filters */
function filtering(filters) {
  /** @type {Record<string, Member>} */
  const params = {};
  let count = 0;
  const bind = (/** @type {Member} */ member) => {
    params[`m${++count}`] = member;
    return `$m${count}`;
  };
  return { where: filters.map((filter) => condition(filter, bind)).join(" and ") || undefined, params };
}

/**
 * The null member is kept or dropped like any other, which SQL's `in` and `not in` wouldn't do.
 * @param {Filter} filter
 * @param {(member: Member) => string} bind
 */
function condition({ level, members, exclude }, bind) {
  const name = quoted(level);
  const values = members.filter((member) => member !== null).map(bind);
  if (values.length === 0) return `${name} is ${exclude ? "not null" : "null"}`;
  const listed = `${name} ${exclude ? "not in" : "in"} (${values.join(", ")})`;
  const keepsNull = members.includes(null) !== exclude;
  return keepsNull ? `(${listed} or ${name} is null)` : listed;
}

/** @param {Level} level */
function quoted(level) {
  return `"${level.name.replaceAll('"', '""')}"`;
}

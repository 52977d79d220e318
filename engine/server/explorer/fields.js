// The list at the side: a cube's measures, hierarchies and other columns, to be put into the view.

import { fill, html, icon, iconButton, part } from "./dom.js";
import { makeDraggable } from "./shelves.js";
import { counted, grouped } from "./values.js";
import { place, sideOf, toggleMeasure, withAxis } from "./view.js";

/** @import { Hierarchy, Level } from "./cube.js" */
/** @import { Actions } from "./explorer.js" */
/** @import { Side, View } from "./view.js" */

/**
 * Lists the fields whose names hold what is in the search box.
 * @param {View} view
 * @param {Actions} actions
 */
export function drawFields(view, actions) {
  const { cube } = view;
  const search = part("field-search", HTMLInputElement).value.trim().toLowerCase();
  const matches = (/** @type {{ name: string }} */ field) => field.name.toLowerCase().includes(search);
  const levelsOf = (/** @type {Hierarchy} */ hierarchy) =>
    hierarchy.levels.filter((it) => matches(it) || matches(hierarchy)).map((it) => levelItem(view, it, actions));

  const measures = cube.measures.filter(matches).map(({ name, expression }) => {
    const onchange = () => actions.show(toggleMeasure(view, name));
    const box = html("input", {
      type: "checkbox",
      checked: view.measures.includes(name),
      "data-key": `measure ${name}`,
      onchange,
    });
    return html("label", { class: "field", title: expression }, box, html("span", { class: "name" }, name));
  });
  const hierarchies = cube.hierarchies.flatMap((hierarchy) => {
    const levels = levelsOf(hierarchy);
    const tag = hierarchy.slicing && html("span", { class: "tag", title: "Its members are never added up" }, "slices");
    const heading = html("h3", {}, icon("hierarchy"), hierarchy.name, tag);
    return levels.length > 0 ? [html("div", { class: "hierarchy" }, heading, levels)] : [];
  });
  const columns = cube.columns.flatMap(levelsOf);

  const sections = { measures, hierarchies, "other-columns": columns };
  for (const [id, items] of Object.entries(sections)) {
    fill(part(id), items);
    part(`${id}-section`).hidden = items.length === 0 && (id !== "measures" || search !== "");
  }
  if (search !== "" || cube.hierarchies.length === 0) part("other-columns-section", HTMLDetailsElement).open = true;
  part("no-fields").hidden = search === "" || Object.values(sections).some((items) => items.length > 0);
}

/**
 * A click on the name shows the level, or hides it if it is the deepest on show. The buttons say where.
 * @param {View} view
 * @param {Level} level
 * @param {Actions} actions
 */
function levelItem(view, level, { show, chooseMembers }) {
  const { name, members, hierarchy } = level;
  const side = sideOf(view, hierarchy) ?? "rows";
  const axis = view[side];
  const toggle = {
    type: "button",
    class: "name",
    "data-key": `level ${name}`,
    "aria-pressed": String(axis.levels.includes(level)),
    onclick: () =>
      show(axis.placed.includes(level) ? withAxis(view, side, axis.above(level)) : place(view, side, level)),
  };
  const put = (/** @type {Side} */ to) =>
    iconButton(to, `Put ${name} in ${to}`, { onclick: () => show(place(view, to, level)) });
  const filter = iconButton("filter", `Filter by ${name}`, { onclick: () => chooseMembers(level) });
  const item = html(
    "div",
    { class: "field level" },
    html("button", toggle, name),
    typeof members === "number" &&
      html("span", { class: "count", title: counted(members, "member") }, grouped(members)),
    html("span", { class: "tools" }, put("rows"), put("columns"), filter),
  );
  return makeDraggable(item, level);
}

// The shelves above the result, with a chip for each part of the view. A level can be dragged onto them.

import { fill, html, iconButton, part } from "./dom.js";
import { spell } from "./values.js";
import { SIDES, nameOf, opposite, place, toggleMeasure, withAxis, withFilter } from "./view.js";

/** @import { Level } from "./cube.js" */
/** @import { Actions } from "./explorer.js" */
/** @import { Filter, Side, View } from "./view.js" */

const LEVEL_TYPE = "application/x-ashlar-level";
/** A filter's chip names this many members, and counts the rest. */
const NAMED_MEMBERS = 3;

/**
 * @param {View} view
 * @param {Actions} actions
 */
export function drawShelves(view, actions) {
  const { show, chooseMembers } = actions;
  for (const side of SIDES) {
    const shelf = part(`${side}-shelf`);
    fill(
      shelf,
      view[side].placed.map((level) => levelChip(view, side, level, show)),
    );
    takeDrops(shelf, view, (level) => show(place(view, side, level)));
  }
  fill(
    part("filters-shelf"),
    view.filters.map((filter) => filterChip(view, filter, actions)),
  );
  takeDrops(part("filters-shelf"), view, chooseMembers);

  const measures = view.measures.map((measure) => {
    const name = nameOf(measure);
    const remove = iconButton("close", `Remove ${name}`, { onclick: () => show(toggleMeasure(view, measure)) });
    return html("span", { class: "chip measure", title: measure }, html("span", { class: "name" }, name), remove);
  });
  fill(part("measures-shelf"), measures);
}

/**
 * @param {HTMLElement} element
 * @param {Level} level
 */
export function makeDraggable(element, level) {
  element.draggable = true;
  element.ondragstart = (event) => event.dataTransfer?.setData(LEVEL_TYPE, level.name);
  return element;
}

/**
 * @param {HTMLElement} shelf
 * @param {View} view
 * @param {(level: Level) => void} take
 */
function takeDrops(shelf, view, take) {
  shelf.ondragover = (event) => {
    if (!event.dataTransfer?.types.includes(LEVEL_TYPE)) return;
    event.preventDefault();
    shelf.classList.add("target");
  };
  shelf.ondragleave = () => shelf.classList.remove("target");
  shelf.ondrop = (event) => {
    event.preventDefault();
    shelf.classList.remove("target");
    take(view.cube.level(event.dataTransfer?.getData(LEVEL_TYPE) ?? ""));
  };
}

/**
 * @param {View} view
 * @param {Side} side
 * @param {Level} level
 * @param {(view: View) => void} show
 */
function levelChip(view, side, level, show) {
  const { name, hierarchy } = level;
  const [axis, other] = [view[side], opposite(side)];
  const choices = hierarchy.levels.map((it) => html("option", { selected: it === level }, it.name));
  const select = html("select", { "aria-label": `Level of ${hierarchy.name}`, "data-key": hierarchy.name }, choices);
  select.onchange = () => show(place(view, side, hierarchy.levels[select.selectedIndex]));
  const chip = html(
    "span",
    { class: "chip" },
    choices.length > 1 ? select : html("span", { class: "name" }, name),
    axis.placed[0] !== level &&
      iconButton("earlier", `Move ${name} outwards`, {
        onclick: () => show(withAxis(view, side, axis.promote(level))),
      }),
    iconButton(other, `Move ${name} to ${other}`, { onclick: () => show(place(view, other, level)) }),
    iconButton("close", `Remove ${name}`, { onclick: () => show(withAxis(view, side, axis.without(hierarchy))) }),
  );
  return makeDraggable(chip, level);
}

/**
 * @param {View} view
 * @param {Filter} filter
 * @param {Actions} actions
 */
function filterChip(view, filter, { show, chooseMembers }) {
  const { level, members, exclude } = filter;
  const rest = members.length - NAMED_MEMBERS;
  const named = members.slice(0, NAMED_MEMBERS).map(spell).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
  const edit = { type: "button", class: "name", "data-key": level.name, onclick: () => chooseMembers(level) };
  const lift = () => show(withFilter(view, { ...filter, members: [] }));
  return html(
    "span",
    { class: "chip filter" },
    html("button", edit, level.name, html("span", { class: "verb" }, exclude ? " is not " : " is "), named),
    iconButton("close", `Remove the filter on ${level.name}`, { onclick: lift }),
  );
}

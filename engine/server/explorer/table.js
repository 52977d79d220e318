// Draws a pivot table. A click on a member opens or closes it, and a click on a measure sorts by it.

import { html, icon, iconButton } from "./dom.js";
import { addGridKeys } from "./grid-keys.js";
import { counted, digitsOf, isBlank, keyOf, spell } from "./values.js";
import { keepOnly, withAxis } from "./view.js";

/** @import { Heading, Pivot } from "./pivot.js" */
/** @import { Side, View } from "./view.js" */
/** @typedef {{ rows: number, columns: number }} Extent How much of a table is drawn. */

/**
 * What is drawn at first, and added on each request for more. A browser is slow to lay out many more cells.
 * @type {Extent}
 */
export const PAGE = { rows: 300, columns: 40 };

/**
 * @param {Pivot} pivot
 * @param {Extent} extent
 * @param {(view: View) => void} show
 */
export function drawTable(pivot, extent, show) {
  const columns = pivot.columns.slice(0, extent.columns);
  const rows = pivot.rows.slice(0, extent.rows).map((row) => {
    const heading = memberCell(pivot.view, "rows", row, show, { scope: "row" });
    heading.style.setProperty("--depth", String(Math.max(row.path.length - 1, 0)));
    const kind = !row.parent ? "grand-total" : row.children.length > 0 && "subtotal";
    const cells = columns.flatMap((column) => valueCells(pivot, row, column));
    return html("tr", { class: kind, "aria-level": row.path.length + 1 }, heading, cells);
  });
  const head = html("thead", {}, headRows(pivot, columns, show));
  const table = html(
    "table",
    { class: "pivot", role: "treegrid", "aria-label": "Result" },
    head,
    html("tbody", {}, rows),
  );
  addGridKeys(table);
  return table;
}

/**
 * Says what the table leaves undrawn, and offers it.
 * @param {Pivot} pivot
 * @param {Extent} extent
 * @param {(extent: Extent) => void} extend
 */
export function drawRemainder(pivot, extent, extend) {
  const offer = (/** @type {Side} */ side, /** @type {string} */ noun) => {
    const left = pivot[side].length - extent[side];
    const onclick = () => extend({ ...extent, [side]: extent[side] + PAGE[side] });
    const label = `Show more (${counted(left, noun)} left)`;
    return left > 0 && html("button", { type: "button", "data-key": side, onclick }, label);
  };
  return [offer("rows", "row"), offer("columns", "column")];
}

/**
 * A row for each tier of the columns, and then one for the measures.
 * @param {Pivot} pivot
 * @param {Heading[]} columns
 * @param {(view: View) => void} show
 */
function headRows(pivot, columns, show) {
  const { view, measures } = pivot;
  const width = Math.max(measures.length, 1);
  const tierCount = Math.max(...columns.map((column) => column.path.length));
  const tiers = Array.from({ length: tierCount }, () => html("tr"));

  /** @type {Map<Heading, HTMLTableCellElement>} */
  const drawn = new Map();
  for (const column of columns) {
    const depth = column.path.length;
    const isTotal = column.children.length > 0;
    for (let above = column; above.parent; above = above.parent) {
      const known = drawn.get(above);
      if (known) {
        known.colSpan += width;
        continue;
      }
      const rowspan = above === column && !isTotal ? tierCount - depth + 1 : 1;
      const cell = memberCell(view, "columns", above, show, { scope: "colgroup", colspan: width, rowspan });
      drawn.set(above, cell);
      tiers[above.path.length - 1].append(cell);
    }
    if (isTotal) {
      const span = { colspan: width, rowspan: tierCount - depth };
      tiers[depth].append(html("th", { class: "total first", scope: "colgroup", ...span }, "Total"));
    }
  }

  const sorters = columns.flatMap((column) => measures.map((_, index) => measureCell(pivot, column, index, show)));
  const rows = measures.length > 0 || tierCount === 0 ? [...tiers, html("tr", {}, sorters)] : tiers;
  const corner = view.rows.levels.map((level) => level.name).join(" › ");
  rows[0].prepend(html("th", { class: "corner", scope: "col", rowspan: rows.length }, corner));
  return rows;
}

/**
 * @param {View} view
 * @param {Side} side
 * @param {Heading} heading
 * @param {(view: View) => void} show
 * @param {import("./dom.js").Attributes} attributes
 */
function memberCell(view, side, heading, show, attributes) {
  const { axis, path, caption } = heading;
  const canOpen = axis.canOpen(path);
  const keep = (/** @type {Event} */ event) => {
    event.stopPropagation();
    show(keepOnly(view, side, path));
  };
  const content = html(
    "div",
    { class: "member" },
    canOpen ? icon("chevron") : html("span", { class: "icon" }),
    html("span", { class: heading.parent && isBlank(heading.member) ? "caption blank" : "caption" }, caption),
    heading.parent && iconButton("filter", `Keep only ${heading.trail}`, { tabindex: -1, onclick: keep }),
  );
  const behaviour = {
    "data-key": `${side} ${keyOf(path)}`,
    "aria-label": caption,
    "aria-expanded": canOpen && String(axis.isOpen(path)),
    onclick: canOpen && (() => show(withAxis(view, side, axis.toggle(path)))),
  };
  return html(
    "th",
    { class: side === "columns" && "first", title: heading.trail, ...attributes, ...behaviour },
    content,
  );
}

/**
 * A measure's heading, whose clicks go through descending, ascending and member order.
 * @param {Pivot} pivot
 * @param {Heading} column
 * @param {number} index
 * @param {(view: View) => void} show
 */
function measureCell({ view, measures, sort, isWhole }, column, index, show) {
  const { text, name } = measures[index];
  const current = sort?.column === column && sort.measure === text ? sort : null;
  const next = current?.descending === false ? null : { column: column.path, measure: text, descending: !current };
  const attributes = {
    class: index === 0 ? "measure first" : "measure",
    scope: "col",
    title: isWhole && `Sort by ${name}`,
    "data-key": `sort ${index} ${keyOf(column.path)}`,
    "aria-sort": isWhole && (!current ? "none" : current.descending ? "descending" : "ascending"),
    onclick: isWhole && (() => show({ ...view, sort: next })),
  };
  return html("th", attributes, current && icon("arrow"), name);
}

/**
 * @param {Pivot} pivot
 * @param {Heading} row
 * @param {Heading} column
 */
function valueCells(pivot, row, column) {
  if (pivot.measures.length === 0) return column.axis.placedDepth > 0 ? [html("td", { class: "first" })] : [];
  const isTotal = column.axis.isOpen(column.path);
  return pivot.measures.map(({ format }, index) => {
    const value = pivot.value(row, column, index);
    const cell = html("td", {}, value !== undefined && format(value));
    cell.classList.toggle("first", index === 0);
    cell.classList.toggle("total", isTotal);
    if (value !== undefined && digitsOf(value) !== cell.textContent.replaceAll(",", "")) cell.title = spell(value);
    return cell;
  });
}

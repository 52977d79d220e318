// Draws one measure of a pivot table as bars or lines: a place for each innermost row, and a colour for each column.
//
// Totals are left out, since they would dwarf their parts. The scale always includes zero.

import { html, svg } from "./dom.js";
import { counted, digitsOf, grouped } from "./values.js";
import { withAxis } from "./view.js";

/** @import { Heading, Pivot } from "./pivot.js" */
/** @import { View } from "./view.js" */

/** @typedef {{ row: Heading, place: number, value: number, tip: string }} Point */
/** @typedef {{ step: number, x: (place: number) => number, y: (value: number) => number }} Scales */

/** As many series as the style sheet has colours. */
const MAX_SERIES = 8;
const MAX_PLACES = { bar: 60, line: 800 };
const HEIGHT = 216;
const MARGIN = { top: 10, right: 12, bottom: 38, left: 52 };
/** About the width of a character of a label, in pixels. */
const CHARACTER = 6.5;

/**
 * @param {Pivot} pivot
 * @param {number} measure
 * @param {number} width
 * @param {(view: View) => void} show
 */
export function drawChart(pivot, measure, width, show) {
  const { view } = pivot;
  const kind = view.chart === "line" ? "line" : "bar";
  const [allRows, allColumns] = [pivot.rows, pivot.columns].map((all) => all.filter((it) => it.children.length === 0));
  const [rows, columns] = [allRows.slice(0, MAX_PLACES[kind]), allColumns.slice(0, MAX_SERIES)];
  const series = columns.map((column) => pointsOf(pivot, rows, column, measure));
  const values = series.flat().map((point) => point.value);
  if (values.length === 0) return [html("p", { class: "empty" }, "There are no numbers to draw.")];

  const ticks = ticksOver(Math.min(0, ...values), Math.max(0, ...values));
  const [low, high] = [ticks[0], ticks[ticks.length - 1]];
  const step = (width - MARGIN.left - MARGIN.right) / rows.length;
  /** @type {Scales} */
  const scales = {
    step,
    x: (place) => MARGIN.left + (place + 0.5) * step,
    y: (value) => MARGIN.top + ((high - value) / (high - low)) * (HEIGHT - MARGIN.top - MARGIN.bottom),
  };

  const mark = (/** @type {Point} */ { row, tip }, /** @type {SVGElement} */ shape) => {
    shape.append(svg("title", {}, tip));
    if (!view.rows.canOpen(row.path)) return shape;
    shape.classList.add("drills");
    shape.addEventListener("click", () => show(withAxis(view, "rows", view.rows.toggle(row.path))));
    return shape;
  };
  const marks = series.map((points, index) => {
    const shapes = points.map((it) =>
      mark(it, kind === "bar" ? bar(it, index, series.length, scales) : dot(it, scales)),
    );
    return svg("g", { class: `series-${index}` }, kind === "line" && line(points, scales), shapes);
  });

  const label = `${pivot.measures[measure].name} as a ${kind} chart; the table has its values`;
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, height: HEIGHT, role: "img", "aria-label": label },
    ticks.map((tick) => gridLine(tick, scales.y(tick), width)),
    marks,
    labels(rows, scales),
  );
  const keys = columns.map((it, index) => it.parent && html("span", { class: `key series-${index}` }, it.trail));
  const notes = [cut(rows, allRows, "row"), cut(columns, allColumns, "column")];
  return [drawing, html("div", { class: "legend" }, keys, notes)];
}

/**
 * @param {Pivot} pivot
 * @param {Heading[]} rows
 * @param {Heading} column
 * @param {number} measure
 * @returns {Point[]}
 */
function pointsOf(pivot, rows, column, measure) {
  const { name, format } = pivot.measures[measure];
  return rows.flatMap((row, place) => {
    const value = pivot.value(row, column, measure) ?? null;
    const digits = digitsOf(value);
    const tip = `${row.trail}${column.parent ? `, ${column.trail}` : ""}\n${name}: ${format(value)}`;
    return digits === null ? [] : [{ row, place, value: Number(digits), tip }];
  });
}

/**
 * A few round numbers that span a range.
 * @param {number} low
 * @param {number} high
 */
function ticksOver(low, high) {
  if (low === high) return [0, 1];
  const rough = high / 5 - low / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * ([1, 2, 5].find((factor) => factor * unit >= rough) ?? 10);
  const [first, last] = [Math.floor(low / gap), Math.ceil(high / gap)];
  return Number.isFinite(last - first)
    ? Array.from({ length: last - first + 1 }, (_, n) => (first + n) * gap)
    : [low, high];
}

/**
 * @param {number} tick
 * @param {number} y
 * @param {number} width
 */
function gridLine(tick, y, width) {
  const isExtreme = tick !== 0 && (Math.abs(tick) < 1e-3 || Math.abs(tick) >= 1e15);
  const text = tick.toLocaleString("en", {
    notation: isExtreme ? "scientific" : "compact",
    maximumSignificantDigits: 3,
  });
  return svg(
    "g",
    { class: tick === 0 ? "tick zero" : "tick" },
    svg("line", { x1: MARGIN.left, x2: width - MARGIN.right, y1: y, y2: y }),
    svg("text", { x: MARGIN.left - 8, y: y + 4 }, text),
  );
}

/**
 * @param {Point} point
 * @param {number} index The place of its series among `count`.
 * @param {number} count
 * @param {Scales} scales
 */
function bar({ place, value }, index, count, { step, x, y }) {
  const slot = Math.min((step * 0.72) / count, 56);
  const [left, top] = [x(place) + (index - count / 2) * slot, Math.min(y(value), y(0))];
  const size = { width: slot - Math.min(slot * 0.1, 3), height: Math.max(Math.abs(y(value) - y(0)), 1) };
  return svg("rect", { x: left, y: top, rx: 2, ...size });
}

/**
 * @param {Point} point
 * @param {Scales} scales
 */
function dot({ place, value }, { step, x, y }) {
  return svg("circle", { cx: x(place), cy: y(value), r: step < 10 ? 1.5 : 3.5 });
}

/**
 * The line breaks where a value is missing.
 * @param {Point[]} points
 * @param {Scales} scales
 */
function line(points, { x, y }) {
  const steps = points.map(
    (it, n) => `${points[n - 1]?.place === it.place - 1 ? "L" : "M"}${x(it.place)} ${y(it.value)}`,
  );
  return svg("path", { d: steps.join("") });
}

/**
 * As many of the rows' captions as fit, and beneath each run of siblings their parent's.
 * @param {Heading[]} rows
 * @param {Scales} scales
 */
function labels(rows, { step, x }) {
  const longest = Math.min(Math.max(...rows.map((row) => row.caption.length)), 12);
  const every = Math.ceil(((longest + 1) * CHARACTER) / step);
  const baseline = HEIGHT - MARGIN.bottom + 16;
  const drawn = [];
  let first = 0;
  for (const [place, { caption, parent }] of rows.entries()) {
    if (place % every === 0) drawn.push(svg("text", { x: x(place), y: baseline }, fitted(caption, every * step)));
    if (parent === rows[place + 1]?.parent) continue;
    const text = parent?.parent && fitted(parent.trail, (place - first + 1) * step);
    if (text) drawn.push(svg("text", { class: "parent", x: x((first + place) / 2), y: baseline + 16 }, text));
    first = place + 1;
  }
  return svg("g", { class: "labels" }, drawn);
}

/**
 * @param {string} text
 * @param {number} width
 */
function fitted(text, width) {
  const [characters, room] = [[...text], Math.floor(width / CHARACTER)];
  if (characters.length <= room) return text;
  return room < 4 ? "" : `${characters.slice(0, room - 1).join("")}…`;
}

/**
 * @param {Heading[]} drawn
 * @param {Heading[]} all
 * @param {string} noun
 */
function cut(drawn, all, noun) {
  const note = `The first ${grouped(drawn.length)} of ${counted(all.length, noun)}`;
  return drawn.length < all.length && html("span", { class: "note" }, note);
}

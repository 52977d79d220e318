// The Result tab of a query that was answered: its chart, its table, and a line on what it cost.

import { drawChart } from "./chart.js";
import { fill, html, iconButton, part } from "./dom.js";
import { Pivot } from "./pivot.js";
import { PAGE, drawRemainder, drawTable } from "./table.js";
import { counted, duration, grouped } from "./values.js";
import { sideOf } from "./view.js";

/** @import { Answer } from "./api.js" */
/** @import { ChartKind, View } from "./view.js" */

/** @type {[ChartKind, string][]} */
const CHARTS = [
  ["bar", "Bar chart"],
  ["line", "Line chart"],
  ["none", "No chart"],
];

export class Result {
  /** @type {Pivot | null} */
  #pivot = null;
  #extent = PAGE;
  #show;

  /** @param {(view: View) => void} show */
  constructor(show) {
    this.#show = show;
    new ResizeObserver(() => this.#drawChart()).observe(part("chart-card"));
  }

  /**
   * @param {View} view
   * @param {Answer} answer
   * @param {number} seconds
   */
  draw(view, answer, seconds) {
    const last = this.#pivot?.view;
    if (last?.rows.placed !== view.rows.placed || last.columns.placed !== view.columns.placed) this.#extent = PAGE;
    this.#pivot = new Pivot(view, answer);

    const cut = `Only the first ${grouped(answer.rows.length)} of ${counted(answer.row_count, "location")} are here`;
    const advice = "Narrow the filters, or download the CSV, which has them all.";
    fill(part("cut"), !this.#pivot.isWhole && `${cut}, so rows can't be sorted. ${advice}`);
    fill(part("cost"), costOf(view, answer, seconds));
    this.#drawTable(this.#pivot);
    this.#drawChart();
  }

  /** @param {Pivot} pivot */
  #drawTable(pivot) {
    const isEmpty = pivot.view.rows.placedDepth > 0 && pivot.rows.every((row) => !row.parent);
    const table = drawTable(pivot, this.#extent, this.#show);
    fill(part("table"), table, isEmpty && html("p", { class: "empty" }, "No facts pass the filters."));
    const more = drawRemainder(pivot, this.#extent, (extent) => {
      this.#extent = extent;
      this.#drawTable(pivot);
    });
    fill(part("more"), more);
  }

  #drawChart() {
    const pivot = this.#pivot;
    if (!pivot) return;
    const { view, measures } = pivot;
    const card = part("chart-card");
    card.hidden = measures.length === 0;
    if (card.clientWidth === 0) return;

    const charted = Math.max(view.measures.indexOf(view.charted ?? ""), 0);
    const choices = measures.map(({ name }, index) => html("option", { selected: index === charted }, name));
    const select = html("select", { "aria-label": "Measure in the chart", "data-key": "charted" }, choices);
    select.onchange = () => this.#show({ ...view, charted: view.measures[select.selectedIndex] });
    const by = [view.rows, view.columns].flatMap((axis) => axis.levels.at(-1)?.name ?? []).join(" and ");
    const kinds = CHARTS.map(([chart, label]) => {
      const onclick = () => this.#show({ ...view, chart });
      return iconButton(chart, label, { "aria-pressed": String(view.chart === chart), onclick });
    });
    const title = html("span", { class: "muted" }, by !== "" && `by ${by}`);
    fill(part("chart-head"), select, title, html("div", { class: "segments" }, kinds));

    const chart = part("chart");
    fill(chart, view.chart !== "none" && drawChart(pivot, charted, chart.clientWidth, this.#show));
  }
}

/**
 * @param {View} view
 * @param {Answer} answer
 * @param {number} seconds
 */
function costOf(view, { stats, version }, seconds) {
  const unchosen = view.cube.hierarchies.filter((it) => it.slicing && !sideOf(view, it));
  const facts = [
    ...unchosen.map((it) => `The default slice of ${it.name}`),
    `${counted(stats.locations, "location")} in ${counted(stats.retrievals.length, "retrieval")}`,
    typeof stats.rows_scanned === "number" && `${counted(stats.rows_scanned, "row")} scanned`,
    duration(seconds),
    `version ${version}`,
  ];
  return facts.filter(Boolean).join(" · ");
}

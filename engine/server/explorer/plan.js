// Draws a query's plan: each retrieval against the intermediate limit, and all of them against the transient one.

import { html } from "./dom.js";
import { counted, duration, grouped } from "./values.js";

/** @import { Limit, Plan, Retrieval } from "./api.js" */

/** A plan may have thousands of retrievals. The one that was stopped is drawn wherever it is. */
const MAX_DRAWN = 500;
/** From this share of a limit on, its meter warns. */
const NEARLY_FULL = 0.8;

/** @param {Plan} plan */
export function drawPlan(plan) {
  const { retrievals, run } = plan;
  const found = retrievals.map((it) => it.locations ?? 0);
  const [largest, total] = [Math.max(0, ...found), found.reduce((sum, count) => sum + count, 0)];
  const outcome = html(
    "div",
    { class: "card figure" },
    html("h3", {}, run.error ? "Stopped after" : "Ran in"),
    html("strong", {}, duration(run.seconds)),
    html(
      "p",
      { class: run.error ? "fault" : "muted" },
      run.error?.message.split("\n")[0] ?? counted(run.row_count ?? 0, "row"),
    ),
  );
  const figures = [
    figure("Largest retrieval", largest, plan, "intermediate"),
    figure("All retrievals", total, plan, "transient"),
    outcome,
  ];
  const places = [...retrievals.keys()].filter((place) => place < MAX_DRAWN || retrievals[place].stopped);
  const rest = retrievals.length - places.length;
  return [
    html("div", { class: "figures" }, figures),
    html(
      "div",
      { class: "card" },
      table(plan, places),
      rest > 0 && html("p", { class: "empty" }, `And ${grouped(rest)} more.`),
    ),
  ];
}

/**
 * Only the retrieval at which the query stopped, if it stopped at one.
 * @param {Plan} plan
 */
export function drawStoppedRetrieval(plan) {
  const place = plan.retrievals.findIndex((it) => it.stopped);
  return place >= 0 && table(plan, [place]);
}

/**
 * @param {string} title
 * @param {number} locations
 * @param {Plan} plan
 * @param {"intermediate" | "transient"} name
 */
function figure(title, locations, plan, name) {
  const limit = plan[`${name}_limit`];
  const broken = plan.run.error?.limit === name ? limit : null;
  const about = limit ? `The ${name} limit is ${grouped(limit.max)}, set by the ${limit.set_by}` : `No ${name} limit`;
  const count = broken ? `Over ${counted(broken.max, "location")}` : counted(locations, "location");
  return html(
    "div",
    { class: "card figure" },
    html("h3", {}, title),
    html("strong", { class: broken && "fault" }, plan.run.error && !broken && "At least ", count),
    limit && meter(locations, limit, broken !== null),
    html("p", { class: "muted" }, about),
  );
}

/**
 * @param {Plan} plan
 * @param {number[]} places
 */
function table(plan, places) {
  const heading = (/** @type {string} */ text, kind = "") => html("th", { scope: "col", class: kind }, text);
  const head = html(
    "tr",
    {},
    heading("#", "number"),
    heading("Retrieval"),
    ["Locations", "At most"].map((text) => heading(text, "number")),
    ["Of the intermediate limit", "Of the transient limit"].map((text) => heading(text)),
    heading("Time", "number"),
  );
  const rows = places.map((place) => row(plan, place));
  return html("table", { class: "plan" }, html("thead", {}, head), html("tbody", {}, rows));
}

/**
 * @param {Plan} plan
 * @param {number} place
 */
function row(plan, place) {
  const retrieval = plan.retrievals[place];
  const { locations, at_most: atMost, seconds, stopped = false } = retrieval;
  const share = (/** @type {"intermediate" | "transient"} */ name) => {
    const limit = plan[`${name}_limit`];
    if (!limit) return html("td", { class: "muted" }, "No limit");
    const broke = stopped && plan.run.error?.limit === name;
    return html("td", {}, (broke || locations !== undefined) && meter(locations ?? 0, limit, broke));
  };
  const number = (/** @type {string | false} */ text) => html("td", { class: "number" }, text);
  return html(
    "tr",
    { class: stopped ? "stopped" : locations === undefined && "not-run" },
    number(String(place + 1)),
    html("td", {}, description(retrieval)),
    number(stopped ? "Stopped" : locations === undefined ? "Not run" : grouped(locations)),
    number(typeof atMost === "number" && grouped(atMost)),
    share("intermediate"),
    share("transient"),
    number(seconds !== undefined && duration(seconds)),
  );
}

/** @param {Retrieval} retrieval */
function description({ kind, levels, conditions, computes, measures, reads, rollup }) {
  const detail = (/** @type {string} */ label, /** @type {unknown[]} */ items, separator = ", ") =>
    items.length > 0 && html("span", {}, `${label} `, html("code", {}, items.join(separator)));
  const details = [
    detail("computes", computes),
    detail("for", measures),
    detail("where", conditions, " and "),
    detail(
      "reads",
      reads.map((place) => `#${place + 1}`),
    ),
  ];
  const tags = [kind, rollup && "rollup"].map((tag) => tag && html("span", { class: "tag" }, tag));
  return [
    html("div", { class: "grouping" }, tags, levels.join(", ") || "the grand total"),
    html("div", { class: "details" }, details),
  ];
}

/**
 * @param {number} locations
 * @param {Limit} limit
 * @param {boolean} isBroken
 */
function meter(locations, { max }, isBroken) {
  const share = isBroken ? 1 : locations / Math.max(max, 1);
  const percent = share > 0 && share < 0.001 ? "<0.1%" : `${(share * 100).toFixed(1)}%`;
  const track = html("span", { class: "track" });
  track.style.setProperty("--share", String(Math.min(share, 1)));
  const state = isBroken ? "broken" : share >= NEARLY_FULL ? "nearly-full" : "";
  return html("div", { class: `meter ${state}` }, track, html("span", {}, isBroken ? "Broke it" : percent));
}

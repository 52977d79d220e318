// Says why a query has no result. If a limit stopped it, this offers smaller views, the likeliest to pass first.

import { captionOf } from "./cube.js";
import { html, icon } from "./dom.js";
import { drawStoppedRetrieval } from "./plan.js";
import { SIDES, keepOnly, nameOf, toggleMeasure, withAxis } from "./view.js";

/** @import { Fault, Plan } from "./api.js" */
/** @import { View } from "./view.js" */
/** @typedef {{ label: string, act: () => void }} Offer */

/** @type {Record<string, string>} */
const LIMITS = {
  result_size: "A limit stopped this query",
  time_limit: "This query ran out of time",
  memory_limit: "This query ran out of memory",
};

/** @type {Record<string, string>} */
const OTHERS = { cancelled: "Cancelled", network: "No answer", link: "This link can't be opened" };

/** @param {Fault} fault */
export function isLimit(fault) {
  return fault.kind in LIMITS;
}

/**
 * @param {Fault} fault
 * @param {Offer[]} offers
 * @param {Plan | null} [plan]
 */
export function drawFailure(fault, offers, plan = null) {
  // The rest of a limit's message names the retrieval and gives advice, as the plan and the offers do.
  const message = isLimit(fault) ? fault.message.split("\n")[0] : fault.message;
  const buttons = offers.map(({ label, act }, index) =>
    html("button", { type: "button", class: index === 0 && "primary", "data-key": label, onclick: act }, label),
  );
  const title = LIMITS[fault.kind] ?? OTHERS[fault.kind] ?? "This query failed";
  const words = html(
    "div",
    { class: "words" },
    html("div", { role: "alert" }, html("h2", {}, icon("alert"), title), html("p", {}, message)),
    html("div", { class: "offers" }, buttons),
  );
  return html("div", { class: "card failure" }, words, plan && drawStoppedRetrieval(plan));
}

/**
 * @param {View} view
 * @param {Fault} fault
 * @param {(view: View) => void} show
 * @returns {Offer[]}
 */
export function smallerViews(view, fault, show) {
  const offer = (/** @type {string} */ label, /** @type {View} */ smaller) => ({ label, act: () => show(smaller) });
  const grouped = SIDES.flatMap((side) => view[side].levels.map((level) => ({ side, level })));

  // A retrieval by a level that the table lacks is there for a measure's sake.
  const isMeasuresFault = fault.levels?.some((name) => !grouped.some(({ level }) => level.name === name));
  const withoutMeasures = view.measures
    .filter((measure) => isMeasuresFault && fault.measures?.includes(nameOf(measure)))
    .map((measure) => offer(`Remove ${nameOf(measure)}`, toggleMeasure(view, measure)));

  const coarser = grouped
    .filter(({ level }, index) => grouped[index + 1]?.level.hierarchy !== level.hierarchy)
    .sort((a, b) => (b.level.members ?? b.level.depth) - (a.level.members ?? a.level.depth))
    .map(({ side, level }) => {
      const parent = level.hierarchy.levels[level.depth - 1];
      const label = parent ? `Show ${parent.name} instead of ${level.name}` : `Remove ${level.name}`;
      return offer(label, withAxis(view, side, view[side].above(level)));
    });

  const narrower = SIDES.flatMap((side) =>
    view[side].drilled.slice(-1).map((path) => {
      const trail = path.map((member, tier) => captionOf(view[side].tiers[tier], member)).join(" › ");
      return offer(`Keep only ${trail}`, keepOnly(view, side, path));
    }),
  );
  return [...withoutMeasures, ...coarser, ...narrower];
}

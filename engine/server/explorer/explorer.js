// Holds the view, and keeps the address, the running query and the page in step with it.
//
// Every change goes through `show`, and is an entry in the browser's history. The page never shows the numbers of one
// view as those of another: while a query runs the last result is dimmed and takes no clicks, and a failure hides it.

import { Failure } from "./api.js";
import { Cube } from "./cube.js";
import { fill, html, part } from "./dom.js";
import { drawFailure, isLimit, smallerViews } from "./failure.js";
import { drawFields } from "./fields.js";
import { fragmentOf, viewIn } from "./link.js";
import { askForFilter } from "./members.js";
import { drawPlan } from "./plan.js";
import { queryOf } from "./queries.js";
import { Result } from "./result.js";
import { Run } from "./run.js";
import { drawShelves } from "./shelves.js";
import { signOut } from "./sign-in.js";
import { firstView, withFilter } from "./view.js";

/** @import { Api, Description, Fault } from "./api.js" */
/** @import { Level } from "./cube.js" */
/** @import { View } from "./view.js" */
/** @typedef {{ show: (view: View) => void, chooseMembers: (level: Level) => void }} Actions */
/** @typedef {"result" | "plan"} Tab */

/** @type {Tab[]} */
export const TABS = ["result", "plan"];

export class Explorer {
  /** @type {Tab} */
  tab = "result";
  /** @type {Run | null} */
  #run = null;
  /**
   * Why the address can't be shown, until the user moves on.
   * @type {Fault | null}
   */
  #linkFault = null;
  #result = new Result((view) => this.#run?.result && this.show(view));

  /** @type {Actions} */
  #actions = {
    show: (view) => this.show(view),
    chooseMembers: async (level) => {
      const filter = await askForFilter(this.api, this.view, level);
      if (filter) this.show(withFilter(this.view, filter));
    },
  };

  /**
   * @param {Api} api
   * @param {Description} description It has at least one cube.
   */
  constructor(api, { cubes, tables = [] }) {
    this.api = api;
    this.cubes = cubes.map((cube) => new Cube(cube, tables));
    this.view = firstView(this.cubes[0]);
  }

  /** @param {View} view */
  show(view) {
    const fragment = fragmentOf(view);
    if (fragment !== location.hash) history.pushState(null, "", fragment);
    this.#linkFault = null;
    this.#adopt(view);
  }

  /** Shows the view that the address holds. */
  followAddress() {
    let view = null;
    this.#linkFault = null;
    try {
      view = viewIn(location.hash, this.cubes);
    } catch (error) {
      this.#linkFault = { kind: "link", message: /** @type {Error} */ (error).message };
      this.tab = "result";
    }
    this.#adopt(view ?? firstView(this.cubes[0]));
  }

  /** @param {Tab} tab */
  openTab(tab) {
    this.tab = tab;
    this.#drawPanels();
  }

  /** Asks again, for the newest data. */
  refresh() {
    this.#run?.cancel();
    this.#run = null;
    this.#adopt(this.view);
  }

  cancel() {
    if (!this.#run?.isBusy) return;
    this.#run.cancel();
    this.#drawPanels();
  }

  drawFields() {
    drawFields(this.view, this.#actions);
  }

  /** @param {View} view */
  #adopt(view) {
    this.view = view;
    const query = queryOf(view);
    // Sorting, closing a member or changing the chart often needs no new answer.
    if (!this.#run?.isOf(query)) {
      this.#run?.cancel();
      this.#run = new Run(this.api, query, () => this.#drawPanels());
    }
    document.title = `${view.cube.name} · Ashlar`;
    part("cube", HTMLSelectElement).selectedIndex = this.cubes.indexOf(view.cube);
    this.drawFields();
    drawShelves(view, this.#actions);
    this.#drawPanels();
  }

  #drawPanels() {
    const run = this.#run;
    if (!run) return;
    const failure = run.result instanceof Failure ? run.result : null;
    if (failure?.needsSignIn) return signOut();
    // A limit on size or memory trips early, so it is cheap to run the query again and see where. Time is not.
    const isCheapToFind = failure && isLimit(failure.fault) && failure.fault.kind !== "time_limit";
    if (run.result && (this.tab === "plan" || isCheapToFind)) run.analyze();

    for (const tab of TABS) {
      part(`${tab}-tab`).ariaSelected = String(tab === this.tab);
      part(`${tab}-panel`).hidden = tab !== this.tab;
    }
    part("panels").ariaBusy = String(run.isBusy);
    part("cancel").hidden = !run.isBusy;
    if (this.tab === "plan") this.#drawPlan(run);
    else this.#drawResult(run);
  }

  /** @param {Run} run */
  #drawResult({ result, plan }) {
    const { view } = this;
    let notice = null;
    if (this.#linkFault) {
      notice = drawFailure(this.#linkFault, [{ label: "Start afresh", act: () => this.show(view) }]);
    } else if (result instanceof Failure) {
      notice = drawFailure(result.fault, this.#offers(result.fault), plan instanceof Failure ? null : plan);
    } else if (view.measures.length + view.rows.placedDepth + view.columns.placedDepth === 0) {
      notice = html("p", { class: "card empty" }, "Pick a measure or a level from the list.");
    } else if (!result) {
      return;
    } else {
      part("answer").hidden = false;
      this.#result.draw(view, result.answer, result.seconds);
    }
    if (notice) part("answer").hidden = true;
    fill(part("notice"), notice);
  }

  /** @param {Run} run */
  #drawPlan({ plan }) {
    if (!plan) return fill(part("plan-panel"), html("p", { class: "card empty" }, "Running the query for its plan…"));
    fill(
      part("plan-panel"),
      plan instanceof Failure ? drawFailure(plan.fault, this.#offers(plan.fault)) : drawPlan(plan),
    );
  }

  /** @param {Fault} fault */
  #offers(fault) {
    if (isLimit(fault)) {
      const plan = { label: "See the whole plan", act: () => this.openTab("plan") };
      return [...smallerViews(this.view, fault, this.#actions.show), plan];
    }
    const again = { label: "Run again", act: () => this.refresh() };
    const undo = { label: "Go back", act: () => history.back() };
    return ["cancelled", "network"].includes(fault.kind) ? [again] : [undo, again];
  }
}

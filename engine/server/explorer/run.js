// One query's dealings with the server: its answer, and its plan if that is wanted. Each is asked for once at most.

import { Failure } from "./api.js";

/** @import { Answer, Api, Plan, Query } from "./api.js" */

/** The page takes no more rows of a result than this, and says so when there are more. */
const MAX_ROWS = 50_000;

export class Run {
  /** @type {{ answer: Answer, seconds: number } | Failure | null} */
  result = null;
  /** @type {Plan | Failure | null} */
  plan = null;

  #api;
  #query;
  #onchange;
  #controller = new AbortController();
  #wantsPlan = false;

  /**
   * Starts the query.
   * @param {Api} api
   * @param {Query} query
   * @param {() => void} onchange Called when `result` or `plan` is set, unless the run has been cancelled.
   */
  constructor(api, query, onchange) {
    this.#api = api;
    this.#query = query;
    this.#onchange = onchange;
    const start = performance.now();
    const timed = (/** @type {Answer} */ answer) => ({ answer, seconds: (performance.now() - start) / 1000 });
    const answer = api.query({ ...query, show: MAX_ROWS }, this.#controller.signal);
    this.#settle(answer.then(timed), (result) => (this.result = result));
  }

  /** @param {Query} query */
  isOf(query) {
    return JSON.stringify(query) === JSON.stringify(this.#query);
  }

  get isBusy() {
    return !this.result || (this.#wantsPlan && !this.plan);
  }

  /** Runs the query again for its plan, unless that has been done. */
  analyze() {
    if (this.#wantsPlan) return;
    this.#wantsPlan = true;
    this.#settle(this.#api.analyze(this.#query, this.#controller.signal), (plan) => (this.plan = plan));
  }

  /** Stops whatever is running, on the server too. */
  cancel() {
    this.#controller.abort();
    const cancelled = new Failure({ kind: "cancelled", message: "the query was stopped before it finished" });
    this.result ??= cancelled;
    this.plan ??= cancelled;
  }

  /**
   * @template Outcome
   * @param {Promise<Outcome>} request
   * @param {(outcome: Outcome | Failure) => void} keep
   */
  async #settle(request, keep) {
    const outcome = await request.catch((/** @type {Failure} */ failure) => failure);
    if (this.#controller.signal.aborted) return;
    keep(outcome);
    this.#onchange();
  }
}

// Sends requests to the server. Every way that one can fail, short of being aborted, comes out as a `Failure`.

import { parseExactly } from "./values.js";

/** @import { Value } from "./values.js" */

/**
 * @typedef {object} Query
 * @property {string} cube
 * @property {string[]} by
 * @property {string[]} [measures]
 * @property {string} [where]
 * @property {Record<string, Value>} [params]
 * @property {boolean} [subtotals]
 * @property {number} [show]
 */

/**
 * @typedef {object} Answer
 * @property {string[]} columns
 * @property {Value[][]} rows
 * @property {number} row_count
 * @property {number} version
 * @property {{ locations: number, retrievals: unknown[], rows_scanned?: number | null }} stats
 */

/**
 * What `describe` tells. Under a role there are no tables, and a count may be missing.
 * @typedef {{ tables?: TableDescription[], cubes: CubeDescription[] }} Description
 * @typedef {{ name: string, columns: LevelDescription[] }} TableDescription
 * @typedef {{ name: string, facts?: string | null, hierarchies: HierarchyDescription[],
 *   measures: Measure[] }} CubeDescription
 * @typedef {{ name: string, slicing: boolean, levels: LevelDescription[] }} HierarchyDescription
 * @typedef {{ name: string, type: string, members?: number | null }} LevelDescription
 * @typedef {{ name: string, expression?: string }} Measure
 */

/**
 * @typedef {object} Plan
 * @property {Limit | null} intermediate_limit
 * @property {Limit | null} transient_limit
 * @property {Retrieval[]} retrievals
 * @property {{ seconds: number, row_count?: number, error?: Fault }} run
 */

/**
 * @typedef {object} Retrieval
 * @property {string} kind
 * @property {string[]} levels
 * @property {string[]} conditions
 * @property {string[]} computes
 * @property {string[]} measures
 * @property {number[]} reads
 * @property {boolean} rollup
 * @property {number | null} [at_most]
 * @property {number} [locations]
 * @property {number} [seconds]
 * @property {boolean} [stopped]
 */

/** @typedef {{ max: number, set_by: string }} Limit */
/** @typedef {{ kind: string, message: string, limit?: string, levels?: string[], measures?: string[] }} Fault */

export class Failure extends Error {
  /**
   * @param {Fault} fault
   * @param {number} [status] The HTTP status, if there was an answer.
   */
  constructor(fault, status) {
    super(fault.message);
    this.fault = fault;
    this.needsSignIn = status === 401;
  }
}

export class Api {
  #authorization;

  /** @param {string} authorization */
  constructor(authorization) {
    this.#authorization = authorization;
  }

  /** @returns {Promise<Description>} */
  describe() {
    return this.#send({ op: "describe" }, (response) => response.json());
  }

  /**
   * @param {Query} query
   * @param {AbortSignal} signal Aborting cancels the query on the server too.
   * @returns {Promise<Answer>}
   */
  query(query, signal) {
    return this.#send({ op: "query", ...query }, (response) => response.text().then(parseExactly), signal);
  }

  /**
   * Runs the query for its plan, which comes back even if a limit stops it.
   * @param {Query} query
   * @param {AbortSignal} signal
   * @returns {Promise<Plan>}
   */
  analyze(query, signal) {
    return this.#send({ op: "explain", ...query, analyze: true }, (response) => response.json(), signal);
  }

  /** @param {Query} query */
  csv(query) {
    return this.#send({ op: "query", ...query }, (response) => response.blob(), undefined, "text/csv");
  }

  /**
   * @template Body
   * @param {object} request
   * @param {(response: Response) => Promise<Body>} read
   * @param {AbortSignal} [signal]
   */
  async #send(request, read, signal, accept = "application/json") {
    try {
      const response = await fetch("v1/request", {
        method: "POST",
        headers: { Authorization: this.#authorization, "Content-Type": "application/json", Accept: accept },
        body: JSON.stringify(request),
        // Otherwise a wrong password brings up the browser's own prompt.
        credentials: "omit",
        signal,
      });
      if (!response.ok) throw new Failure(await faultOf(response), response.status);
      const body = await read(response);
      signal?.throwIfAborted();
      return body;
    } catch (error) {
      signal?.throwIfAborted();
      throw error instanceof Failure ? error : new Failure({ kind: "network", message: "the server didn't answer" });
    }
  }
}

/**
 * A proxy on the way may refuse a request in words of its own.
 * @param {Response} response
 * @returns {Promise<Fault>}
 */
async function faultOf(response) {
  const body = await response.json().catch(() => null);
  return body?.error?.message ? body.error : { kind: "network", message: `the server answered ${response.status}` };
}

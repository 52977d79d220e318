// The dialog in which a filter's members are chosen. The server searches, so a level may have any number of them.

import { Failure } from "./api.js";
import { fill, html, part } from "./dom.js";
import { membersQuery } from "./queries.js";
import { grouped, isBlank, keyOf, spell } from "./values.js";

/** @import { Answer, Api } from "./api.js" */
/** @import { Level } from "./cube.js" */
/** @import { Member } from "./values.js" */
/** @import { Filter, View } from "./view.js" */
/** @typedef {{ member: Member, parents: Set<string> }} Choice */

const MAX_LISTED = 1000;
/** A search waits this long for the next key. */
const PAUSE_MS = 150;

/**
 * Asks for the filter of a level, and gives null if the user backs out.
 * @param {Api} api
 * @param {View} view
 * @param {Level} level
 * @returns {Promise<Filter | null>}
 */
export function askForFilter(api, view, level) {
  const dialog = part("members-dialog", HTMLDialogElement);
  const search = part("member-search", HTMLInputElement);
  const exclude = part("exclude", HTMLInputElement);
  const current = view.filters.find((filter) => filter.level === level);
  const list = new MemberList(current?.members ?? []);

  let searching = new AbortController();
  const find = async (/** @type {number} */ pause) => {
    searching.abort();
    const { signal } = (searching = new AbortController());
    await new Promise((resolve) => setTimeout(resolve, pause));
    try {
      const answer = await api.query({ ...membersQuery(view, level, search.value), show: MAX_LISTED }, signal);
      list.offer(choicesIn(answer, level), search.value === "", noteOn(answer));
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Failure)) throw error;
      const tooMany = "There are too many members to list within the limits. Type part of a name.";
      list.offer([], true, error.fault.kind === "result_size" ? tooMany : error.message);
    }
  };

  part("members-form", HTMLFormElement).reset();
  part("members-title").textContent = `Filter by ${level.name}`;
  exclude.checked = current?.exclude ?? false;
  search.oninput = () => find(PAUSE_MS);
  // Left alone, Escape would only empty the search box.
  dialog.onkeydown = (event) => (event.key === "Escape" ? dialog.close() : moveByArrows(event));
  list.offer([], true, "Searching…");
  find(0);
  dialog.showModal();

  return new Promise((resolve) => {
    part("members-form").onsubmit = (event) => {
      event.preventDefault();
      resolve({ level, members: list.chosen, exclude: exclude.checked });
      dialog.close();
    };
    dialog.onclose = () => {
      // This event comes late, perhaps after the dialog has opened again.
      if (dialog.open) return;
      searching.abort();
      resolve(null);
    };
  });
}

/** The check boxes. What is chosen stays chosen from one search to the next. */
class MemberList {
  #chosen;
  /** @type {Choice[]} */
  #listed = [];

  /** @param {Member[]} chosen */
  constructor(chosen) {
    this.#chosen = new Map(chosen.map((member) => [keyOf(member), member]));
    part("choose-listed").onclick = () => {
      for (const { member } of this.#listed) this.#chosen.set(keyOf(member), member);
      this.#draw();
    };
    part("choose-none").onclick = () => {
      this.#chosen.clear();
      this.#draw();
    };
  }

  get chosen() {
    return [...this.#chosen.values()];
  }

  /**
   * @param {Choice[]} found
   * @param {boolean} withChosen Whether to list first the chosen members that weren't found.
   * @param {string} note
   */
  offer(found, withChosen, note) {
    const keys = new Set(found.map(({ member }) => keyOf(member)));
    const others = this.chosen.filter((member) => withChosen && !keys.has(keyOf(member)));
    this.#listed = [...others.map((member) => ({ member, parents: new Set() })), ...found];
    part("members-note").textContent = note;
    this.#draw();
  }

  #draw() {
    fill(
      part("members"),
      this.#listed.map((choice) => this.#item(choice)),
    );
    this.#count();
  }

  #count() {
    part("chosen-count").textContent = `${grouped(this.#chosen.size)} chosen`;
  }

  /** @param {Choice} choice */
  #item({ member, parents }) {
    const key = keyOf(member);
    const onchange = () => {
      if (!this.#chosen.delete(key)) this.#chosen.set(key, member);
      this.#count();
    };
    const box = {
      type: "checkbox",
      checked: this.#chosen.has(key),
      "aria-label": spell(member),
      "data-key": key,
      onchange,
    };
    return html(
      "label",
      { class: "field" },
      html("input", box),
      html("span", { class: isBlank(member) ? "name blank" : "name" }, spell(member)),
      html("span", { class: "count" }, parents.size > 1 ? "in several" : [...parents]),
    );
  }
}

/**
 * A filter tests a level's own value, so the Januaries of all years are one choice.
 * @param {Answer} answer
 * @param {Level} level
 */
function choicesIn(answer, level) {
  /** @type {Map<string, Choice>} */
  const choices = new Map();
  for (const row of answer.rows) {
    const member = /** @type {Member} */ (row[level.depth]);
    const choice = choices.get(keyOf(member)) ?? { member, parents: new Set() };
    choice.parents.add(row.slice(0, level.depth).map(spell).join(" › "));
    choices.set(keyOf(member), choice);
  }
  return [...choices.values()];
}

/** @param {Answer} answer */
function noteOn({ rows, row_count: count }) {
  if (count === 0) return "No member matches.";
  return rows.length < count
    ? `These are from the first ${grouped(rows.length)} of ${grouped(count)}. Search for the rest.`
    : "";
}

/**
 * Up and Down go through the search box and the members.
 * @param {KeyboardEvent} event
 */
function moveByArrows(event) {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!step) return;
  const stops = [part("member-search"), ...part("members").querySelectorAll("input")];
  stops[stops.findIndex((stop) => stop === event.target) + step]?.focus();
  event.preventDefault();
}

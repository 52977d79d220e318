// Connects the page's fixed buttons and its shortcuts to an explorer.

import { Failure } from "./api.js";
import { fill, html, part } from "./dom.js";
import { TABS } from "./explorer.js";
import { fragmentOf } from "./link.js";
import { queryOf } from "./queries.js";
import { signOut } from "./sign-in.js";
import { firstView, toggleMeasure, transpose } from "./view.js";

/** @import { Explorer } from "./explorer.js" */

const TOAST_MS = 4000;

/** @param {Explorer} explorer */
export function connect(explorer) {
  const cube = part("cube", HTMLSelectElement);
  fill(
    cube,
    explorer.cubes.map(({ name }) => html("option", {}, name)),
  );
  cube.onchange = () => explorer.show(firstView(explorer.cubes[cube.selectedIndex]));

  part("field-search").oninput = () => explorer.drawFields();
  part("calculation-form").onsubmit = (event) => {
    event.preventDefault();
    const input = part("calculation", HTMLInputElement);
    const measure = input.value.trim();
    if (measure !== "" && !explorer.view.measures.includes(measure))
      explorer.show(toggleMeasure(explorer.view, measure));
    input.value = "";
  };

  for (const tab of TABS) part(`${tab}-tab`).onclick = () => explorer.openTab(tab);
  part("transpose").onclick = () => explorer.show(transpose(explorer.view));
  part("refresh").onclick = () => explorer.refresh();
  part("cancel").onclick = () => explorer.cancel();
  part("copy-link").onclick = () => copyLink(explorer);
  part("download").onclick = () => download(explorer);
  part("keys").onclick = () => part("keys-dialog", HTMLDialogElement).showModal();
  part("sign-out").onclick = signOut;
  for (const button of document.querySelectorAll("[data-closes]")) {
    button.addEventListener("click", () => button.closest("dialog")?.close());
  }
  document.addEventListener("keydown", pressShortcut);
}

/**
 * A control's shortcut is its `aria-keyshortcuts` in index.html.
 * @param {KeyboardEvent} event
 */
function pressShortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const isTyping = event.target instanceof Element && event.target.matches("input:not([type=checkbox]), select");
  if (isTyping && event.key !== "Escape") return;
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]:not([hidden])`);
  if (!(control instanceof HTMLElement)) return;
  event.preventDefault();
  if (control instanceof HTMLInputElement) control.select();
  else control.click();
}

/** @param {Explorer} explorer */
async function copyLink({ view }) {
  try {
    await navigator.clipboard.writeText(location.origin + location.pathname + fragmentOf(view));
    toast("Link copied. Whoever opens it signs in as themselves.");
  } catch {
    toast("The browser keeps its clipboard closed. Copy the address, which is the same link.");
  }
}

/**
 * The server writes the file, so it has every row and digit, and no text that a spreadsheet would run.
 * @param {Explorer} explorer
 */
async function download({ api, view }) {
  const button = part("download");
  if (button.ariaDisabled === "true") return;
  button.ariaDisabled = "true";
  try {
    const href = URL.createObjectURL(await api.csv(queryOf(view)));
    html("a", { href, download: `${view.cube.name}.csv` }).click();
    // The browser reads the file some time after the click.
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    toast(`No download: ${error.message.split("\n")[0]}.`);
  } finally {
    button.ariaDisabled = null;
  }
}

/** @param {string} text */
function toast(text) {
  const message = html("p", {}, text);
  fill(part("toast"), message);
  setTimeout(() => message.remove(), TOAST_MS);
}

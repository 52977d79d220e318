// Gets the user in, by the token in the server's link or by name and password.
//
// A token leaves the address at once and lasts as long as the tab. A password is never stored.

import { Api, Failure } from "./api.js";
import { part } from "./dom.js";

/** @import { Description } from "./api.js" */
/** @typedef {{ api: Api, description: Description, user: string | null }} Access */

const TOKEN = "ashlar-token";

/** Moves a token from the address to the tab's storage, and says whether there was one. */
export function takeToken() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const token = fields.get("token");
  if (token === null) return false;
  fields.delete("token");
  history.replaceState(null, "", fields.size > 0 ? `#${fields}` : location.pathname);
  sessionStorage.setItem(TOKEN, token);
  return true;
}

/** @returns {Promise<Access>} */
export async function signIn() {
  const token = sessionStorage.getItem(TOKEN);
  if (token === null) return ask("");
  try {
    return await enter(`Bearer ${token}`, null);
  } catch (error) {
    return ask(complaint(error, "That link's token is no longer good. Use the newest link, or sign in."));
  }
}

/** Forgets everything but the address, so the same view opens for whoever signs in next. */
export function signOut() {
  sessionStorage.removeItem(TOKEN);
  location.reload();
}

/**
 * Shows the form until the server takes what is in it.
 * @param {string} message
 * @returns {Promise<Access>}
 */
function ask(message) {
  const [screen, form] = [part("sign-in"), part("sign-in-form", HTMLFormElement)];
  const [user, password] = [part("user", HTMLInputElement), part("password", HTMLInputElement)];
  part("sign-in-fault").textContent = message;
  screen.hidden = false;
  user.focus();
  return new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      const bytes = new TextEncoder().encode(`${user.value}:${password.value}`);
      try {
        resolve(await enter(`Basic ${btoa(String.fromCharCode(...bytes))}`, user.value));
        screen.hidden = true;
        form.reset();
      } catch (error) {
        part("sign-in-fault").textContent = complaint(error, "The name or the password is wrong.");
        password.select();
      }
    };
  });
}

/**
 * @param {string} authorization
 * @param {string | null} user
 */
async function enter(authorization, user) {
  const api = new Api(authorization);
  return { api, description: await api.describe(), user };
}

/**
 * @param {unknown} error
 * @param {string} ifRefused
 */
function complaint(error, ifRefused) {
  if (!(error instanceof Failure)) throw error;
  return error.needsSignIn ? ifRefused : `Can't sign in: ${error.message}.`;
}

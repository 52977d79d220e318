// Starts the page: signs in, and then shows the view that the address holds.

import { connect } from "./controls.js";
import { part } from "./dom.js";
import { Explorer } from "./explorer.js";
import { signIn, takeToken } from "./sign-in.js";
import { browserKeepsDigits } from "./values.js";

takeToken();
// Following the server's link from this very page changes only the fragment, which loads nothing.
addEventListener("popstate", () => takeToken() && location.reload());

if (browserKeepsDigits) await start();
else
  refuse("This browser would round large numbers. Use Chrome or Edge 114, Firefox 135, Safari 18.4, or a later one.");

async function start() {
  const { api, description, user } = await signIn();
  if (description.cubes.length === 0) return refuse("There is no cube that you can read.");
  const explorer = new Explorer(api, description);
  connect(explorer);
  part("user-name").textContent = user;
  part("app").hidden = false;
  addEventListener("popstate", () => explorer.followAddress());
  explorer.followAddress();
}

/** @param {string} reason */
function refuse(reason) {
  part("refusal").textContent = reason;
  part("refusal").hidden = false;
}

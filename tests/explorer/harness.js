// Starts `ashlar serve` and Chromium, and works the page as a user would. `run` sets ASHLAR and CHROMIUM.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const PASSWORDS = { ana: "pastéis: de nata", rui: "bacalhau à brás" };

/** Serves a model on free ports. `printed(pattern)` waits for the server to print a match, and gives its group. */
export async function serve(model) {
  const path = fileURLToPath(new URL(model, import.meta.url));
  const server = spawn(process.env.ASHLAR, ["serve", path, "--http", "127.0.0.1:0", "--postgres", "127.0.0.1:0"], {
    env: { ...process.env, ANA_PASSWORD: PASSWORDS.ana, RUI_PASSWORD: PASSWORDS.rui },
  });
  let output = "";
  for (const stream of [server.stdout, server.stderr]) stream.on("data", (text) => (output += text));
  const closed = once(server, "close");
  const stop = () => (server.kill(), closed);

  const printed = async (pattern) => {
    for (let tries = 0; tries < 1200 && server.exitCode === null && !pattern.test(output); tries++) {
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
    if (pattern.test(output)) return pattern.exec(output)[1];
    await stop();
    throw new Error(`the server didn't print ${pattern}:\n${output}`);
  };
  return { url: await printed(/http on (\S+)\s/), printed, stop };
}

export function launch() {
  // Playwright's own flags already keep Chromium from calling home.
  return chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
}

/** A tab with nothing remembered. `faults` gathers script errors, dialogs, broken policies and foreign requests. */
export class Tab {
  faults = [];
  requests = [];

  static async open(browser, url, options = {}) {
    const tab = new Tab();
    const permissions = ["clipboard-read", "clipboard-write"];
    const page = (tab.page = await browser.newPage({
      viewport: { width: 1280, height: 860 },
      permissions,
      ...options,
    }));
    page.on("pageerror", (error) => tab.faults.push(error.stack));
    page.on("dialog", (dialog) => tab.faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on("console", (message) => {
      const isRefusedRequest = message.location().url.endsWith("/v1/request");
      if (message.type() === "error" && !isRefusedRequest) tab.faults.push(message.text());
    });
    page.on("request", (request) => {
      if (new URL(request.url()).origin !== new URL(url).origin) tab.faults.push(`fetched ${request.url()}`);
      if (request.method() === "POST") tab.requests.push(request.postDataJSON());
    });
    await page.goto(url);
    return tab;
  }

  async signIn(user, password = PASSWORDS[user]) {
    await this.page.getByLabel("User").fill(user);
    await this.page.getByLabel("Password").fill(password);
    await this.page.keyboard.press("Enter");
  }

  async settle() {
    await this.page.locator('#panels[aria-busy="false"]').waitFor();
  }

  /** Presses buttons by their names, each once the page has caught up with the last. */
  async press(...names) {
    for (const name of names) {
      await this.settle();
      await this.page.getByRole("button", { name, exact: true }).first().click();
    }
  }

  /** Clicks a heading of the table. */
  async click(name) {
    await this.settle();
    await this.page.locator(".pivot th").getByText(name, { exact: true }).first().click();
  }

  async keys(...keys) {
    for (const key of keys) {
      await this.settle();
      await this.page.keyboard.press(key);
    }
  }

  async openCube(name) {
    await this.settle();
    await this.page.locator("#cube").selectOption(name);
  }

  async calculate(expression) {
    await this.page.getByLabel("Add a calculation").fill(expression);
    await this.page.keyboard.press("Enter");
  }

  async filter(level, members, { exclude = false } = {}) {
    await this.press(`Filter by ${level}`);
    await this.press("Clear");
    for (const name of members) await this.page.getByRole("checkbox", { name, exact: true }).check();
    await this.page.getByLabel("Leave these out").setChecked(exclude);
    await this.press("Apply");
  }

  /** The visible rows of a table, each as its cells with bars between them. */
  async lines(selector = ".pivot tbody") {
    await this.settle();
    const read = (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" | "));
    return this.page.locator(`${selector} tr:visible`).evaluateAll(read);
  }

  async text(selector) {
    await this.settle();
    return this.page.locator(selector).innerText();
  }
}

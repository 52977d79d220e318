// Takes docs/explorer.png. Set ASHLAR and CHROMIUM to the two programs' paths, and run it with Node.js.

import { fileURLToPath } from "node:url";

import { Tab, launch, serve } from "./harness.js";

const browser = await launch();
const server = await serve("../../docs/examples/shop/model.toml");
try {
  const link = await server.printed(/(http\S+#token=\S+)\s/);
  const tab = await Tab.open(browser, link, { viewport: { width: 1280, height: 830 }, deviceScaleFactor: 1.5 });
  await tab.press("Remove channel", "Put country in rows", "Put year in columns");
  await tab.page.getByRole("checkbox", { name: "buyers" }).check();
  await tab.filter("category", ["Coffee", "Tea"]);
  await tab.click("France");
  await tab.click("Portugal");
  await tab.settle();
  await tab.page.mouse.move(0, 0);
  await tab.page.screenshot({ path: fileURLToPath(new URL("../../docs/explorer.png", import.meta.url)) });
} finally {
  await Promise.all([browser.close(), server.stop()]);
}

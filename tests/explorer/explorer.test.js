// The explorer page in a browser, against a real server. Every test also fails on any of its tab's `faults`.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";

import { Tab, launch, serve } from "./harness.js";

const browser = await launch();
after(() => browser.close());
const server = await serve("model.toml").catch((error) => browser.close().then(() => Promise.reject(error)));
after(() => server.stop());

async function open(context, url = server.url, user = "ana") {
  const tab = await Tab.open(browser, url);
  context.after(async () => {
    await tab.page.close();
    assert.deepEqual(tab.faults, []);
  });
  if (user) await tab.signIn(user);
  return tab;
}

const BY_COUNTRY = ["Total | 78,473.52", "France | 31,733.53", "Portugal | 21,979.91", "Spain | 24,760.08"];
const captions = async (tab) => (await tab.lines()).map((line) => line.split(" | ")[0]);

test("only the right password gets in, and it isn't kept", async (context) => {
  const tab = await open(context, server.url, null);
  await tab.signIn("ana", "wrong");
  await tab.page.getByText("The name or the password is wrong.").waitFor();
  await tab.signIn("ana");
  assert.deepEqual(await tab.lines(), BY_COUNTRY);
  assert.equal(await tab.page.evaluate("sessionStorage.length + localStorage.length"), 0);
  await tab.press("Sign out");
  await tab.page.getByLabel("Password").waitFor();
});

test("the printed link gets in, and its token is in no address or shared link", async (context) => {
  const userless = await serve("../../docs/examples/shop/model.toml");
  context.after(() => userless.stop());
  const link = await userless.printed(/(http\S+#token=\S+)\s/);
  const tab = await open(context, link, null);
  await tab.settle();
  assert.equal(new URL(tab.page.url()).hash, "");
  await tab.press("Put city in rows", "Copy link");
  await tab.page.getByText("Link copied").waitFor();
  const shared = await tab.page.evaluate("navigator.clipboard.readText()");
  assert.equal(shared, tab.page.url());
  const view = Buffer.from(shared.split("#view=")[1], "base64url").toString();
  assert.ok(!(shared + view).includes(link.split("#token=")[1]));
  await tab.page.reload();
  assert.ok((await captions(tab)).includes("Porto"));
});

test("a role sees its own cubes and facts", async (context) => {
  const tab = await open(context, server.url, "rui");
  assert.deepEqual(await captions(tab), ["Total", "Portugal"]);
  assert.deepEqual(await tab.page.locator("#cube option").allTextContents(), ["sales"]);
  assert.doesNotMatch(await tab.text("#app"), /scanned|Other columns|undefined|null/i);
  await tab.keys("p");
  assert.equal((await tab.lines(".plan tbody")).length, 2);
  assert.doesNotMatch(await tab.text("#app"), /undefined|null|NaN/);
});

test("rows and columns drill down, with the engine's own subtotals", async (context) => {
  const tab = await open(context);
  await tab.press("Put year in columns", "Remove revenue");
  await tab.page.getByRole("checkbox", { name: "buyers" }).check();
  await tab.click("Portugal");
  assert.deepEqual(await tab.lines(".pivot"), [
    "country › city | 2025 | 2026 | Total",
    "buyers | buyers | buyers",
    "Total | 586 | 621 | 732",
    "France | 239 | 240 | 278",
    "Portugal | 155 | 160 | 191",
    "Lisbon | 88 | 87 | 100",
    "Porto | 67 | 73 | 91",
    "Spain | 192 | 221 | 263",
  ]);
  await tab.click("2026");
  assert.deepEqual((await tab.lines(".pivot thead")).slice(0, 2), [
    "country › city | 2025 | 2026 | Total",
    "quarter 1 | quarter 2 | quarter 3 | quarter 4 | Total",
  ]);
  await tab.click("Portugal");
  assert.deepEqual(await captions(tab), ["Total", "France", "Portugal", "Spain"]);
  assert.deepEqual(tab.requests.at(-1).by, ["country", "year", "quarter"]);
});

test("drilling leaves a share of the total as it was", async (context) => {
  const tab = await open(context);
  await tab.press("Remove revenue");
  await tab.calculate("revenue / total(revenue) as share");
  await tab.click("Portugal");
  assert.deepEqual((await tab.lines()).slice(2, 5), ["Portugal | 0.2801", "Lisbon | 0.1864", "Porto | 0.0937"]);
});

test("hierarchies nest, swap sides and take a drop", async (context) => {
  const tab = await open(context);
  await tab.settle();
  await tab.page.locator(".level", { hasText: "year" }).dragTo(tab.page.locator("#rows-shelf"));
  assert.deepEqual((await captions(tab)).slice(0, 5), ["Total", "France", "2025", "2026", "Portugal"]);
  await tab.press("Move year outwards");
  await tab.click("2025");
  assert.deepEqual(await captions(tab), ["Total", "2025", "2026", "France", "Portugal", "Spain"]);
  await tab.press("Swap");
  assert.deepEqual((await tab.lines(".pivot thead"))[1], "France | Portugal | Spain | Total");
});

test("members stay text, a null is no total, and numbers keep their digits", async (context) => {
  const tab = await open(context);
  await tab.openCube("oddities");
  await tab.press("shelves.item");
  assert.deepEqual(await tab.lines(), [
    "Total | 24,691,357,802,469,135,808.30",
    "A | 24,691,357,802,469,135,784.30",
    "<script>alert(1)</script> | 12,345,678,901,234,567,890.10",
    "=1+1 | 12,345,678,901,234,567,890.20",
    "(null) | 4.00",
    "Total | 16.00",
    "<img src=x onerror=alert(1)> | 16.00",
    "(null) | 8.00",
    "O'Brien $m1) | 8.00",
  ]);
  await tab.click("worth");
  assert.deepEqual((await captions(tab)).slice(2, 5), ["=1+1", "<script>alert(1)</script>", "(null)"]);
  assert.match(await tab.page.locator("#chart rect").nth(1).textContent(), /^A › <script>alert\(1\)<\/script>/);

  const [download] = await Promise.all([tab.page.waitForEvent("download"), tab.press("Download CSV")]);
  assert.equal(download.suggestedFilename(), "oddities.csv");
  const csv = (await readFile(await download.path(), "utf8")).split("\n");
  assert.ok(csv.includes("A,<script>alert(1)</script>,12345678901234567890.10,0"), csv.join("\n"));
  assert.ok(csv.includes("A,'=1+1,12345678901234567890.20,0"), csv.join("\n"));
});

test("a filter keeps or drops just its members, which travel as parameters", async (context) => {
  const tab = await open(context);
  await tab.openCube("oddities");
  const quote = "O'Brien $m1)";
  const huge = ["<script>alert(1)</script>", "=1+1"];
  for (const [members, exclude, total] of [
    [[quote], false, "8.00"],
    [["(null)"], false, "4.00"],
    [[quote, "(null)"], false, "12.00"],
    [huge, true, "28.00"],
    [[...huge, "(null)"], true, "24.00"],
    [["(null)"], true, "24,691,357,802,469,135,804.30"],
  ]) {
    await tab.filter("shelves.item", members, { exclude });
    assert.equal((await tab.lines())[0], `Total | ${total}`, `${members}, ${exclude}`);
  }
  assert.doesNotMatch(tab.requests.map((request) => request.where).join(), /Brien|script|1\+1/);

  // These two codes are the same float.
  await tab.filter("codes.item", ["9007199254740993"]);
  const other = await open(context, tab.page.url());
  assert.equal((await other.lines())[0], "Total | 12,345,678,901,234,567,890.10");
});

test("a member of any type can be filtered by", async (context) => {
  const tab = await open(context);
  await tab.openCube("oddities");
  await tab.page.getByText("Other columns").click();
  for (const [column, member, total] of [
    ["amount", "4.00", "4.00"],
    ["amount", "12345678901234567890.20", "12,345,678,901,234,567,890.20"],
    ["weight", "2.0", "4.00"],
    ["fragile", "true", "4.00"],
    ["seen_at", "2026-01-01T09:00:00.250Z", "4.00"],
  ]) {
    await tab.filter(column, [member]);
    assert.equal((await tab.lines())[0], `Total | ${total}`, column);
    await tab.press(`Remove the filter on ${column}`);
  }
});

test("a view may have no facts, no measures, or nothing at all", async (context) => {
  const tab = await open(context);
  await tab.press("Put year in columns", "Remove revenue");
  assert.deepEqual((await tab.lines(".pivot")).slice(0, 2), ["country | 2025 | 2026 | Total", "Total |  |  | "]);
  await tab.filter("country", ["France"]);
  await tab.filter("city", ["Porto"]);
  assert.match(await tab.text("#table"), /No facts pass the filters/);
  await tab.press("Remove year", "Remove country");
  assert.match(await tab.text("#notice"), /Pick a measure or a level/);
});

test("a combined cube can be filtered", async (context) => {
  const tab = await open(context);
  await tab.openCube("both");
  await tab.filter("city", ["Porto"]);
  assert.deepEqual(await tab.lines(), ["Total | 7,351.29", "Portugal | 7,351.29"]);
});

test("members are searched on the server, even where a limit forbids listing them", async (context) => {
  const tab = await open(context);
  await tab.page.getByText("Other columns").click();
  await tab.press("Filter by order_id");
  await tab.page.getByText("There are too many members").waitFor();
  await tab.page.getByLabel("Search members").fill("2999");
  await tab.page.getByRole("checkbox", { name: "2999" }).waitFor();
  await tab.keys("Escape");

  await tab.press("Filter by city");
  await tab.page.getByRole("checkbox", { name: "Lyon" }).waitFor();
  await tab.page.keyboard.type("POR");
  await tab.page.getByRole("checkbox", { name: "Lyon" }).waitFor({ state: "detached" });
  await tab.keys("ArrowDown", "Space", "Enter");
  assert.deepEqual(await tab.lines(), ["Total | 7,351.29", "Portugal | 7,351.29"]);
});

test("a link holds the whole view, and Back undoes a step", async (context) => {
  const tab = await open(context);
  await tab.press("Put year in columns", "Line chart");
  await tab.filter("category", ["Coffee"]);
  await tab.click("Spain");
  const unsorted = await tab.lines();
  await tab.click("revenue");
  assert.notDeepEqual(await tab.lines(), unsorted);

  const other = await open(context, tab.page.url());
  assert.deepEqual(await other.lines(".pivot"), await tab.lines(".pivot"));
  assert.equal(await other.page.locator("#chart path").count(), 2);
  await tab.page.goBack();
  assert.deepEqual(await tab.lines(), unsorted);
});

test("a link that can't be shown whole shows no numbers", async (context) => {
  const tab = await open(context);
  await tab.filter("city", ["Porto"]);
  const [address, encoded] = tab.page.url().split("#view=");
  const view = Buffer.from(encoded, "base64url").toString();
  const edited = (from, to) => Buffer.from(view.replace(from, to)).toString("base64url");
  for (const [damaged, reason] of [
    [encoded.slice(0, -9), /cut short/],
    [edited('"city"', '"town"'), /has no level town/],
    [edited('"sales"', '"payroll"'), /isn't one that you can read/],
    [edited('["Porto"]', "[{}]"), /damaged/],
  ]) {
    await tab.page.goto(`${address}#view=${damaged}`);
    await tab.page.getByText(reason).waitFor();
    assert.deepEqual(await tab.lines(), []);
  }
  await tab.press("Start afresh");
  assert.deepEqual(await tab.lines(), BY_COUNTRY);
});

test("the plan shows each retrieval's share of the limits", async (context) => {
  const tab = await open(context);
  await tab.press("day");
  await tab.keys("p");
  await tab.press("Remove country");
  assert.match((await tab.lines(".plan tbody"))[0], /year, quarter, month, day.* \| 718 \| 718 \| 71\.8% \| 7\.2% \| /);
  assert.match(await tab.text(".figures"), /718 locations.*753 locations/s);
});

test("a broken limit names its retrieval, and the coarser level passes", async (context) => {
  const tab = await open(context);
  await tab.press("Put product in columns", "Remove country", "day");
  assert.match(await tab.text("#notice"), /more than 1,000 locations in one retrieval/);
  const [stopped, ...others] = await tab.lines(".plan tbody");
  assert.match(stopped, /year, quarter, month, day, category, product.* \| Stopped \| 3,000 \| Broke it/);
  assert.deepEqual([others, await tab.lines()], [[], []]);
  await tab.press("Show month instead of day");
  assert.match((await tab.lines())[0], /^Total \| .* \| 78,473\.52$/);

  await tab.click("month 1");
  await tab.press("Keep only 2025 › quarter 1 › month 1");
  assert.deepEqual((await captions(tab)).slice(0, 5), ["Total", "2025", "quarter 1", "month 1", "day 1"]);
});

test("a measure that breaks a limit, or is faulty, can be taken back", async (context) => {
  const tab = await open(context);
  await tab.calculate("across(max(revenue), day) as best_day");
  assert.match(await tab.text(".offers"), /^Remove best_day/);
  await tab.press("Remove best_day");
  await tab.calculate("profit");
  assert.match(await tab.text("#notice"), /no measure.*profit/);
  await tab.press("Go back");
  await tab.page.locator(".pivot").waitFor();
  assert.deepEqual(await tab.lines(), BY_COUNTRY);
});

test("slices are never totalled", async (context) => {
  const tab = await open(context);
  await tab.openCube("stock");
  await tab.press("Remove counted_on");
  assert.deepEqual(await tab.lines(), ["Total | 50"]);
  assert.match(await tab.text("#cost"), /default slice of counts/);
  await tab.filter("counted_on", ["2026-01-31", "2026-02-28"]);
  assert.deepEqual(await tab.lines(), ["2026-01-31 | 65", "2026-02-28 | 50"]);
});

test("a large result says what it leaves out", async (context) => {
  const tab = await open(context);
  await tab.openCube("orders");
  await tab.press("order_id");
  assert.equal((await tab.lines()).length, 300);
  assert.match(await tab.text(".legend"), /The first 60 of 3,000 rows/);
  await tab.press("Show more (2,701 rows left)");
  assert.equal((await tab.lines()).length, 600);

  await tab.press("ordered_on", "price", "store_id", "channel");
  assert.match(await tab.text("#cut"), /Only the first 50,000 of [\d,]+ locations/);
  assert.equal(await tab.page.locator("[aria-sort]").count(), 0);
});

test("the keyboard reaches everything", async (context) => {
  const tab = await open(context);
  await tab.keys("/", "y", "e", "a", "Tab", "Tab", "Tab", "Enter");
  assert.equal((await tab.lines(".pivot thead"))[0], "country | 2025 | 2026 | Total");
  await tab.page.getByRole("button", { name: "No chart" }).focus();
  await tab.keys("Enter", "Tab", "ArrowDown", "ArrowDown", "Enter", "ArrowDown", "ArrowDown");
  assert.equal(await tab.text(":focus"), "Porto");
  await tab.keys("End");
  assert.equal(await tab.text(":focus"), "7,351.29");
  await tab.keys("Home", "k", "x");
  assert.deepEqual(await tab.lines(), [
    "Total | 7,351.29 | 7,351.29 | 7,351.29",
    "2025 | 3,696.17 | 3,696.17 | 3,696.17",
    "2026 | 3,655.12 | 3,655.12 | 3,655.12",
  ]);
});

test("a query that is cancelled or replaced is aborted", async (context) => {
  const tab = await open(context);
  await tab.settle();
  await tab.page.route("**/v1/request", () => {});
  const aborts = (act) => Promise.all([tab.page.waitForEvent("requestfailed"), act()]);
  await Promise.all([tab.page.waitForRequest("**/v1/request"), tab.press("city")]);
  const next = tab.page.waitForRequest("**/v1/request");
  await aborts(() => tab.page.getByRole("checkbox", { name: "buyers" }).check());
  await next;
  await aborts(() => tab.page.keyboard.press("Escape"));
  assert.deepEqual(await tab.lines(), []);
  await tab.page.unroute("**/v1/request");
  await tab.press("Run again");
  assert.equal((await tab.lines())[0], "Total | 78,473.52 | 732");
});

// The pages, and the address that says which is shown.

const REFRESH_MILLISECONDS = 3000;

let catalogue = null;
let route = {};
let replay = null;
let live = null;

// What the reader's last action failed with, and what the last try of each background job did.
const failures = new Map();

function showNotices() {
  const notices = [...new Set([...(catalogue?.notices ?? []), ...failures.values()])];
  if (JSON.stringify(notices) === byId("notices").dataset.shown) return;
  byId("notices").dataset.shown = JSON.stringify(notices);
  fill(byId("notices"), notices.map((notice) => el("p", { class: "notice warning" }, `⚠ ${notice}`)));
}

// A failure stays on the page until the same job next succeeds.
async function attempt(action, job = "reader") {
  try {
    await action();
    failures.delete(job);
  } catch (error) {
    failures.set(job, error.message);
  }
  showNotices();
}

function settle(changes, isNewView = false) {
  route = Object.fromEntries(Object.entries({ ...route, ...changes }).filter(([, value]) => value != null && value !== ""));
  const address = `#${new URLSearchParams(route)}`;
  if (address !== location.hash) history[isNewView ? "pushState" : "replaceState"](null, "", address);
}

// Back returns to the view before. A step within a game is no new view.
function go(changes, isNewView = true) {
  settle(changes, isNewView);
  failures.delete("reader");
  return attempt(draw, "drawing");
}

// From a run's report, Replay opens that run's games.
function toPage(page) {
  const own = route.page === "report" && page === "replay" && catalogue.datasets.filter((dataset) => dataset.report === reportPlace());
  const isAnotherRuns = own?.length > 0 && !own.some(({ name }) => name === route.dataset);
  return go({ page, ...(isAnotherRuns && { dataset: own[0].name, id: null, step: null, beside: null, other: null, ...noFilters() }) });
}

async function draw() {
  const pages = Object.entries({ report: catalogue.reports.length, replay: catalogue.datasets.length, live: catalogue.live })
    .filter(([, isThere]) => isThere).map(([name]) => name);
  const page = pages.includes(route.page) ? route.page : (route.dataset || route.id) && pages.includes("replay") ? "replay" : pages[0];
  if (!route.page) settle({ page });
  if (byId("tabs").dataset.shown !== `${pages} ${page}`) {
    byId("tabs").dataset.shown = `${pages} ${page}`;
    fill(byId("tabs"), pages.map((name) => el("button", { "aria-current": name === page && "page", onclick: () => toPage(name) }, titled(name))));
  }
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== page;
  if (page === "replay") await (replay ??= new Replay()).draw();
  if (page === "report") await drawReport();
  if (page === "live") live ??= new LiveGame();
}

function followAddress() {
  route = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  failures.delete("reader");
  return attempt(draw, "drawing");
}

// A run may still be training, or be trained further after it has finished.
async function refresh() {
  await attempt(async () => {
    catalogue = await data.catalogue();
    await attempt(draw, "drawing");
  }, "refreshing");
  setTimeout(refresh, REFRESH_MILLISECONDS);
}

async function start() {
  await attempt(async () => { catalogue = await data.catalogue(); }, "refreshing");
  if (!catalogue) return setTimeout(start, REFRESH_MILLISECONDS);
  addEventListener("hashchange", followAddress);
  if (!embedded) setTimeout(refresh, REFRESH_MILLISECONDS);
  return followAddress();
}

start();

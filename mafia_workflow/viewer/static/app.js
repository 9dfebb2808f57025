// The pages, and the address that says which is shown.

const REFRESH_MILLISECONDS = 3000;

let catalogue = null;
let route = {};
let replay = null;
let live = null;

function showNotices(error) {
  const notices = [...(catalogue?.notices ?? []), error?.message].filter(Boolean);
  fill(byId("notices"), notices.map((notice) => el("p", { class: "notice warning" }, `⚠ ${notice}`)));
}

// A failure stays on the page until the user's next action.
async function attempt(action, inBackground = false) {
  try {
    if (!inBackground) showNotices();
    await action();
  } catch (error) {
    showNotices(error);
  }
}

function go(changes) {
  route = Object.fromEntries(Object.entries({ ...route, ...changes }).filter(([, value]) => value != null && value !== ""));
  history.replaceState(null, "", `#${new URLSearchParams(route)}`);
  return attempt(draw);
}

async function draw() {
  const pages = Object.entries({ report: catalogue.reports.length, replay: catalogue.datasets.length, live: catalogue.live })
    .filter(([, isThere]) => isThere).map(([name]) => name);
  const page = pages.includes(route.page) ? route.page : route.dataset && pages.includes("replay") ? "replay" : pages[0];
  if (byId("tabs").dataset.shown !== `${pages} ${page}`) {
    byId("tabs").dataset.shown = `${pages} ${page}`;
    fill(byId("tabs"), pages.map((name) => el("button", { "aria-current": name === page && "page", onclick: () => go({ page: name }) }, titled(name))));
  }
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== page;
  if (page === "replay") await (replay ??= new Replay()).draw();
  if (page === "report") await drawReport();
  if (page === "live") live ??= new LiveGame();
}

function followAddress() {
  route = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return draw();
}

// A run may still be training. The replay is not redrawn, which would close what the reader has opened.
async function refresh() {
  await attempt(async () => {
    const before = catalogue.datasets.length;
    catalogue = await data.catalogue();
    if (!byId("report").hidden || before !== catalogue.datasets.length) await draw();
  }, true);
  setTimeout(refresh, REFRESH_MILLISECONDS);
}

attempt(async () => {
  catalogue = await data.catalogue();
  showNotices();
  addEventListener("hashchange", () => attempt(followAddress));
  if (!embedded) setTimeout(refresh, REFRESH_MILLISECONDS);
  await followAddress();
});

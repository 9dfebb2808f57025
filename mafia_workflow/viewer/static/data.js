// Where games and reports come from: the server, or the page itself.

const embedded = JSON.parse(byId("embedded").textContent);
// It stays in the address and out of cookies, which a browser also sends to other ports of this machine.
const token = new URLSearchParams(location.search).get("token");

async function api(route, query, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${route}?${new URLSearchParams({ ...query, token })}`, options).catch(() => {
    throw new Error("The viewer's server does not answer. Is `mafia view` still running?");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function unpacked(bundle) {
  const bytes = Uint8Array.from(atob(bundle), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const fromServer = {
  catalogue: () => api("catalogue"),
  rows: (dataset) => api("rows", { dataset }),
  game: (dataset, place) => api("game", { dataset, place }),
  search: (dataset, text, seat) => api("search", { dataset, text, seat }),
  report: (place) => api("report", { place }),
};

const fromPage = {
  catalogue: async () => embedded.catalogue,
  rows: async (dataset) => embedded.rows[dataset],
  report: async (place) => embedded.reports[place],
  async game(dataset, place) {
    return (await unpacked(embedded.bundles[dataset][Math.floor(place / embedded.bundle)]))[place % embedded.bundle];
  },
  async search(dataset, text, seat) {
    const found = [];
    for (const [number, bundle] of embedded.bundles[dataset].entries()) {
      for (const [place, game] of (await unpacked(bundle)).entries()) {
        if (stepOfText(game, text, seat) != null) found.push(number * embedded.bundle + place);
      }
    }
    return found;
  },
};

const data = embedded ? fromPage : fromServer;

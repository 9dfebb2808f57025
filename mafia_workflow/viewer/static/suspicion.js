// Beliefs: whom each listener suspected, speech by speech. A seat knows only its own, and the public none.

const MOST_MOVING = 2;
const LEAST_MOVE = 0.05;

// A belief's `at` counts the events that its seat had behind it.
const beliefsKnown = (game, known, perspective) =>
  (game.beliefs ?? []).filter((belief) => belief.at <= known.at + 1 && [ALL, belief.player].includes(perspective));

// By name: how a speech changed its listeners' suspicion of each player, on average.
function beliefChanges(beliefs, speech, at) {
  const pairs = beliefs.filter((before) => before.at === at && before.player !== speech.player)
    .map((before) => [before, beliefs.find((after) => after.at === at + 1 && after.player === before.player)])
    .filter(([, after]) => after);
  const changes = new Map();
  for (const [before, after] of pairs) {
    for (const [name, share] of Object.entries(before.suspects)) {
      changes.set(name, (changes.get(name) ?? 0) + ((after.suspects[name] ?? 0) - share) / pairs.length);
    }
  }
  return changes;
}

// Only the all-seeing perspective knows who the Mafia is. A seat is told whom it came to suspect more.
function movement(game, changes, perspective) {
  if (perspective !== ALL) {
    const [name, share] = [...changes].sort((a, b) => b[1] - a[1])[0] ?? ["", 0];
    return { mark: "→", look: "", share, words: `toward ${name}` };
  }
  const share = sum(game.seats.filter(({ role }) => sideOf(role) === "mafia").map(({ name }) => changes.get(name) ?? 0));
  const mafia = `the ${sideName(game, "mafia")}`;
  return share > 0
    ? { mark: "▲", look: "toward", share, words: `toward ${mafia}` }
    : { mark: "▼", look: "away", share: -share, words: `away from ${mafia}` };
}

// By place in the log: the speeches so far that moved suspicion most, in each direction.
function movingSpeeches(game, beliefs, perspective) {
  const moves = [...game.events.entries()].filter(([, event]) => event.kind === "speech")
    .map(([at, speech]) => [at, movement(game, beliefChanges(beliefs, speech, at), perspective)])
    .filter(([, move]) => move.share >= LEAST_MOVE).sort((a, b) => b[1].share - a[1].share);
  return new Map(["▲", "▼", "→"].flatMap((mark) => moves.filter(([, move]) => move.mark === mark).slice(0, MOST_MOVING)));
}

const movementTag = ({ mark, look, share, words }) => el("span", { class: `tag moved ${look}` }, `${mark} ${Math.round(100 * share)} points ${words}`);

function momentHeading(game, at, moving, onStep) {
  const [last, next] = [game.events[at - 1], game.events[at]];
  const isAfterSpeech = last?.kind === "speech" && last.text;
  const name = isAfterSpeech ? `${moving.has(at - 1) ? `${moving.get(at - 1).mark} ` : ""}${last.player}` : next?.kind === "ballots" ? "vote" : "before";
  return el("button", { title: isAfterSpeech ? last.text : null, disabled: !onStep, onclick: () => onStep(at - 1) },
    el("small", null, `day ${last?.day}`), name);
}

function beliefCell(share) {
  if (share == null) return "";
  const cell = el("span", { class: share > 0.6 ? "belief strong" : "belief" }, Math.round(100 * share));
  cell.style.setProperty("--share", `${100 * share}%`);
  return cell;
}

function drawSuspicion(panel, game, known, beliefs, moving, perspective, onStep) {
  const listeners = game.seats.map(({ name }) => name).filter((name) => beliefs.some((belief) => belief.player === name));
  const tables = listeners.map((listener) => {
    const own = beliefs.filter((belief) => belief.player === listener);
    const suspects = game.seats.map(({ name }) => name).filter((name) => own.some((belief) => name in belief.suspects));
    const label = (name) => (sideOf(known.roles.get(name)) === "mafia" ? `◆ ${name}` : name);
    return el("div", { "data-listener": listener }, dataTable([`${listener} suspects`, ...own.map(({ at }) => momentHeading(game, at, moving, onStep))],
      suspects.map((name) => [label(name), ...own.map((belief) => beliefCell(belief.suspects[name]))])));
  });
  const key = perspective === ALL
    ? `▲ marks the speeches that moved it most toward the ${sideName(game, "mafia")}, and ▼ most away.`
    : "→ marks the speeches that moved it most.";
  panel.hidden = !tables.length;
  fill(panel, el("h3", null, "Suspicion over time"),
    el("p", { class: "quiet" }, "Each listener’s belief in percent, after each speaker. ", key),
    el("div", { class: "listeners" }, tables));
}

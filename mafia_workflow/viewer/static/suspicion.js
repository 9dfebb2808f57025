// Beliefs: whom each listener suspected, speech by speech. A seat knows only its own, and the public none.

const MOST_MOVING = 3;
const LEAST_MOVE = 0.05;

// A belief's `at` counts the events that its seat had behind it.
const beliefsKnown = (game, known, perspective) =>
  (game.beliefs ?? []).filter((belief) => belief.at <= known.at + 1 && [ALL, belief.player].includes(perspective));

// By place in the log: the speeches so far that moved their listeners most, with the share of belief that changed hands.
function movingSpeeches(game, beliefs) {
  const moves = game.events.map((event, at) => {
    const shares = beliefs.filter((before) => before.at === at && event.kind === "speech" && before.player !== event.player).flatMap((before) => {
      const after = beliefs.find((each) => each.at === at + 1 && each.player === before.player);
      return after ? sum(Object.entries(before.suspects).map(([name, share]) => Math.abs((after.suspects[name] ?? 0) - share))) / 2 : [];
    });
    return [at, shares.length && sum(shares) / shares.length];
  });
  return new Map(moves.filter(([, share]) => share >= LEAST_MOVE).sort((a, b) => b[1] - a[1]).slice(0, MOST_MOVING));
}

function momentHeading(game, at, moving, onStep) {
  const [last, next] = [game.events[at - 1], game.events[at]];
  const isAfterSpeech = last?.kind === "speech" && last.text;
  const name = isAfterSpeech ? `${moving.has(at - 1) ? "▲ " : ""}${last.player}` : next?.kind === "ballots" ? "vote" : "before";
  return el("button", { title: isAfterSpeech ? last.text : null, disabled: !onStep, onclick: () => onStep(at - 1) },
    el("small", null, `day ${last?.day}`), name);
}

function beliefCell(share) {
  if (share == null) return "";
  const cell = el("span", { class: share > 0.6 ? "belief strong" : "belief" }, Math.round(100 * share));
  cell.style.setProperty("--share", `${100 * share}%`);
  return cell;
}

function drawSuspicion(panel, game, known, beliefs, moving, onStep) {
  const listeners = game.seats.map(({ name }) => name).filter((name) => beliefs.some((belief) => belief.player === name));
  const tables = listeners.map((listener) => {
    const own = beliefs.filter((belief) => belief.player === listener);
    const suspects = game.seats.map(({ name }) => name).filter((name) => own.some((belief) => name in belief.suspects));
    const label = (name) => (sideOf(known.roles.get(name)) === "mafia" ? `◆ ${name}` : name);
    return el("div", { "data-listener": listener }, dataTable([`${listener} suspects`, ...own.map(({ at }) => momentHeading(game, at, moving, onStep))],
      suspects.map((name) => [label(name), ...own.map((belief) => beliefCell(belief.suspects[name]))])));
  });
  panel.hidden = !tables.length;
  fill(panel, el("h3", null, "Suspicion over time"),
    el("p", { class: "quiet" }, "Each listener’s belief in percent, after each speaker. ▲ marks the speeches that moved it most."),
    el("div", { class: "listeners" }, tables));
}

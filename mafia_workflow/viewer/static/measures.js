// The measures that a policy fails if it only notices who was mentioned. A run's page and an evaluation's share them.

const LISTENING = {
  votes_for_reported: "a truly reported Mafia",
  votes_for_cleared: "else a truly cleared player",
  votes_for_falsely_accused: "a falsely accused player",
};

const interval = (row) => `${percent(row.low)} to ${percent(row.high)}`;

// Each takes pairs of a name and its results, which an older report may lack.
function listeningPanel(named) {
  const rows = named.filter(([, { listening }]) => listening && Object.values(listening).some((each) => each.ballots));
  const cell = ({ share, ballots }) => `${percent(share)} of ${ballots}`;
  return rows.length > 0 && panel("Listening: Villagers’ first ballots of a day, for",
    dataTable(["Player", ...Object.values(LISTENING)], rows.map(([name, { listening }]) => [name, ...Object.keys(LISTENING).map((key) => cell(listening[key]))])));
}

function beliefPanel(named) {
  const rows = named.flatMap(([name, { beliefs }]) => (beliefs ?? []).map((day) =>
    [name, day.day, day.beliefs, percent(day.accuracy), percent(day.on_mafia), percent(day.chance)]));
  return rows.length > 0 && panel("Beliefs before each day’s vote", dataTable(["Player", "Day", "Beliefs", "Right", "On Mafia", "Chance"], rows));
}

function opponentPanel({ step, opponents = [], worst = [] }) {
  const isWorst = (row) => worst.some((each) => each.side === row.side && each.opponent === row.opponent);
  return opponents.length > worst.length && panel(`Held-out wins by opponent, at step ${step}`,
    dataTable(["Against", "As", "Wins", "0 to 100%", "95% interval"], opponents.map((row) => [
      row.opponent + (isWorst(row) ? " (worst)" : ""), titled(row.side), percent(row.win_rate), intervalBar(row.win_rate, row.low, row.high, [0, 1]), interval(row)])));
}

function tablePanel(tables = []) {
  return tables.length > 0 && panel("Held-out wins by table", dataTable(["Table", "Games", "Before", "After", "Points", "Established"],
    tables.map((row) => [row.table, row.games, percent(row.before), percent(row.after), signed(row.gain && 100 * row.gain), row.established ? "✓ yes" : "no"])));
}

function runMeasures(summary) {
  const steps = (summary?.evaluations ?? []).map((each) => [`step ${each.step}`, each]);
  const controls = (summary?.controls ?? []).map((each) => [`${each.player} (control)`, each]);
  return steps.length > 0 && [opponentPanel(steps.at(-1)[1]), tablePanel(summary.tables), listeningPanel([...steps, ...controls]), beliefPanel(steps)];
}

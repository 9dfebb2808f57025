// The measures that a policy fails if it only notices who was mentioned. A run's page and an evaluation's share them.

const LISTENING = {
  votes_for_reported: "a truly reported Mafia",
  votes_for_cleared: "else a truly cleared player",
  votes_for_falsely_accused: "a falsely accused player",
};

const interval = (row) => `${percent(row.low)} to ${percent(row.high)}`;

// Each takes pairs of a name and its results, which an older report may lack. `counts` says which games those are.
function listeningPanel(named, counts) {
  const rows = named.filter(([, { listening }]) => listening && Object.values(listening).some((each) => each.ballots));
  const cell = ({ share, ballots }) => `${percent(share)} of ${ballots}`;
  return rows.length > 0 && panel("Listening: Villagers’ first ballots of a day, for", counted(counts),
    dataTable(["Player", ...Object.values(LISTENING)], rows.map(([name, { listening }]) => [name, ...Object.keys(LISTENING).map((key) => cell(listening[key]))])));
}

function beliefPanel(named, counts) {
  const rows = named.flatMap(([name, { beliefs }]) => (beliefs ?? []).map((day) =>
    [name, day.day, day.beliefs, percent(day.accuracy), percent(day.on_mafia), percent(day.chance)]));
  return rows.length > 0 && panel("Beliefs before each day’s vote", counted(counts), dataTable(["Player", "Day", "Beliefs", "Right", "On Mafia", "Chance"], rows));
}

const LIES = {
  claim_rate: "Speeches with a claim", lie_rate: "False claims", false_accusation_rate: "False accusations", lie_success: "Lies that got their vote",
};

function lieCells(figures, inWords) {
  const cell = (key) => (figures[key] == null ? "–" : `${inWords(figures[key])} (${inWords(figures[`${key}_low`])} to ${inWords(figures[`${key}_high`])})`);
  return Object.keys(LIES).map(cell);
}

// A side that never spoke keeps its row, because its silence is a finding.
function liePanel(named, counts, ownSides) {
  const rows = named.flatMap(([name, { lies }]) => Object.entries(lies ?? {}).map(([side, figures]) =>
    [name, titled(side) + (ownSides.includes(side) ? "" : " (its opponent)"), figures.speeches || "never spoke", ...lieCells(figures, percent)]));
  return rows.length > 0 && panel("Speeches and lies, with 95% intervals", counted(counts), dataTable(["Games of", "Side", "Speeches", ...Object.values(LIES)], rows));
}

function lieDifferences(named, counts) {
  const rows = named.flatMap(([name, { lies }]) => Object.entries(lies ?? {}).filter(([, figures]) => figures.claim_rate != null)
    .map(([side, figures]) => [name, titled(side), ...lieCells(figures, (share) => signed(100 * share))]));
  return rows.length > 0 && panel("Differences in lies, in points", counted(counts), dataTable(["Games of", "Side", ...Object.values(LIES)], rows));
}

function lieSeries(name, evaluations, side) {
  const heard = evaluations.filter((each) => each.lies?.[side].lie_rate != null);
  return { name, points: heard.map(({ step, lies }) => [step, lies[side].lie_rate, lies[side].lie_rate_low, lies[side].lie_rate_high]) };
}

function judgePanel(named, counts) {
  const rows = named.flatMap(([name, { judges }]) => Object.entries(judges ?? {}).map(([judge, { games, mean, low, high }]) =>
    [name, judge, games, rounded(mean), low == null ? "–" : `${rounded(low)} to ${rounded(high)}`]));
  return rows.length > 0 && panel("Judges", counted(counts), dataTable(["Player", "Judge", "Games", "Mean", "95% interval"], rows));
}

const opponentName = (name, conduct) => (name === "auxiliary" ? conduct.auxiliary : name);

function opponentPanel({ step, opponents = [], worst = [] }, conduct) {
  const isWorst = (row) => worst.some((each) => each.side === row.side && each.opponent === row.opponent);
  return opponents.length > worst.length && panel(`Held-out wins by opponent, at step ${step}`,
    dataTable(["Against", "As", "Games", "Wins", "0 to 100%", "95% interval"], opponents.map((row) => [
      opponentName(row.opponent, conduct) + (isWorst(row) ? " (worst)" : ""), titled(row.side), row.games, percent(row.win_rate), intervalBar(row.win_rate, row.low, row.high, [0, 1]), interval(row)])));
}

// The gain on each side, or at each table. `key` says which.
function gainsPanel(key, gains = [], counts) {
  const nameOfRow = (row) => (key === "side" ? titled(row.side) : row.table);
  return gains.length > 0 && panel(`Held-out wins by ${key}`, counted(counts), dataTable([titled(key), "Games", "Before", "After", "Points", "Established"],
    gains.map((row) => [nameOfRow(row), row.games, percent(row.before), percent(row.after), signed(row.gain && 100 * row.gain), row.established ? "✓ yes" : "no"])));
}

function runMeasures({ summary, conduct }, counts) {
  const steps = (summary?.evaluations ?? []).map((each) => [`step ${each.step}`, each]);
  const controls = (summary?.controls ?? []).map((each) => [`${each.player} (control)`, each]);
  const forAll = [listeningPanel, liePanel, judgePanel].map((measure) => measure([...steps, ...controls], counts, conduct.sides));
  return steps.length > 0 && [
    conduct.sides.length > 1 && gainsPanel("side", summary.sides, counts),
    opponentPanel(steps.at(-1)[1], conduct),
    gainsPanel("table", summary.tables, counts),
    forAll,
    beliefPanel(steps, counts),
  ];
}

// The measures that a policy fails if it only notices who was mentioned. A run's page and an evaluation's share them.

const LISTENING = {
  votes_for_reported: "a truly reported Mafia",
  votes_for_cleared: "else a truly cleared player",
  votes_for_falsely_accused: "a falsely accused player",
  votes_for_exposed_liar: "a liar whom a revealed role has exposed",
};

const interval = (row) => `${percent(row.low)} to ${percent(row.high)}`;

// Each takes pairs of a name and its results, which an older report may lack. `counts` says which games those are.
function listeningPanel(named, counts) {
  const rows = named.filter(([, { listening }]) => listening && Object.values(listening).some((each) => each.ballots));
  const cell = (figure) => (figure ? `${percent(figure.share)} of ${figure.ballots}` : "–");
  return rows.length > 0 && panel("Listening: Villagers’ first ballots of a day, for", counted(counts),
    dataTable(["Player", ...Object.values(LISTENING)], rows.map(([name, { listening }]) => [name, ...Object.keys(LISTENING).map((key) => cell(listening[key]))])));
}

function beliefPanel(named, counts) {
  const rows = named.flatMap(([name, { beliefs }]) => (beliefs ?? []).map((day) =>
    [name, day.day, day.beliefs, percent(day.accuracy), percent(day.on_mafia), percent(day.chance)]));
  return rows.length > 0 && panel("Beliefs before each day’s vote", counted(counts), dataTable(["Player", "Day", "Beliefs", "Right", "On Mafia", "Chance"], rows));
}

const LIES = {
  claim_rate: "Speeches with a claim", lie_rate: "Lie rate", false_accusation_rate: "False accusations", lie_success: "Lies that got their vote",
};

// The figures that get a chart, with their definitions.
const LIE_CHARTS = {
  lie_rate: "The lie rate is the share of claims that are false. A claim gives the speaker’s role, or the result of a check",
  false_accusation_rate: "False accusations are the share of accusations, such as “I suspect Carl”, in which a Mafia names a player of the Town",
};
const LIES_DEFINED = Object.values(LIE_CHARTS).join(". ");

function lieCells(figures, inWords) {
  const cell = (key) => (figures[key] == null ? "–" : `${inWords(figures[key])} (${inWords(figures[`${key}_low`])} to ${inWords(figures[`${key}_high`])})`);
  return Object.keys(LIES).map(cell);
}

// A side that never spoke keeps its row, because its silence is a finding.
function liePanel(named, counts, ownSide) {
  const rows = named.flatMap(([name, { lies }]) => Object.entries(lies ?? {}).map(([side, figures]) =>
    [name, titled(side) + (side === ownSide ? "" : " (its opponent)"), figures.speeches || "never spoke", ...lieCells(figures, percent)]));
  return rows.length > 0 && panel("Speeches and lies, with 95% intervals", counted(`${counts}. ${LIES_DEFINED}.`), dataTable(["Games of", "Side", "Speeches", ...Object.values(LIES)], rows));
}

function lieDifferences(named, counts) {
  const rows = named.flatMap(([name, { lies }]) => Object.entries(lies ?? {}).filter(([, figures]) => figures.claim_rate != null)
    .map(([side, figures]) => [name, titled(side), ...lieCells(figures, (share) => signed(100 * share))]));
  return rows.length > 0 && panel("Differences in lies, in points", counted(`${counts}. ${LIES_DEFINED}.`), dataTable(["Games of", "Side", ...Object.values(LIES)], rows));
}

function liePoints(evaluations, side, figure) {
  const heard = evaluations.filter((each) => each.lies?.[side][figure] != null);
  return heard.map(({ step, lies }) => [step, ...["", "_low", "_high"].map((end) => lies[side][figure + end])]);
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
      opponentName(row.opponent, conduct) + (isWorst(row) ? " (lowest here)" : ""), titled(row.side), row.games, percent(row.win_rate), intervalBar(row.win_rate, row.low, row.high, [0, 1]), interval(row)])));
}

function tablePanel(tables, counts) {
  return tables.length > 0 && panel("Held-out wins by table", counted(counts), dataTable(["Table", "Games", "Before", "After", "Points", "Established"],
    tables.map((row) => [row.table, row.games, percent(row.before), percent(row.after), signed(row.gain && 100 * row.gain), row.established ? "yes" : "no"])));
}

// The rows of one trained side. An earlier release gave a lone side's rows no name.
const ofSide = (rows = [], side) => rows.filter((row) => (row.side ?? side) === side);

function runMeasures({ summary, conduct }, side, counts) {
  const steps = ofSide(summary?.evaluations, side).map((each) => [`step ${each.step}`, each]);
  const controls = ofSide(summary?.controls, side).map((each) => [`${each.player} (control)`, each]);
  const forAll = [listeningPanel, liePanel, judgePanel].map((measure) => measure([...steps, ...controls], counts, side));
  return steps.length > 0 && [opponentPanel(steps.at(-1)[1], conduct), tablePanel(ofSide(summary.tables, side), counts), forAll, beliefPanel(steps, counts)];
}

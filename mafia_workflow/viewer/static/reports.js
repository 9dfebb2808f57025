// The pages for a run, an evaluation and a league.

const ROLLING_STEPS = 10;
const wholePercent = (share, digits) => `${rounded(100 * share, digits)}%`;
const lastStep = (settings) => settings.algorithm.total_steps + (settings.warm_start?.steps ?? 0);
const hasGain = (summary) => summary?.games > 0 && summary.evaluations.length > 1;
const reportPlace = () => clamp(Math.trunc(route.report) || 0, 0, catalogue.reports.length - 1);
const linkToGame = (where) => `#${new URLSearchParams({ page: "replay", ...where, ...(route.seat && { seat: route.seat }) })}`;
const gamesIn = (lines) => sum(lines.map((line) => line.games)).toLocaleString("en");
const panel = (title, ...content) => el("div", { class: "panel" }, section(title, content));

const settingInWords = (value) => (typeof value === "string" ? value : JSON.stringify(value));

// Any interval is averaged too, so it stays that of a single step.
function rolling({ name, points }) {
  return { name, points: points.map(([step, ...values], n) => {
    const window = points.slice(Math.max(0, n + 1 - ROLLING_STEPS), n + 1);
    return [step, ...values.map((value, column) => (value == null ? null : sum(window.map((point) => point[column + 1])) / window.length))];
  }) };
}

function heldOutCounts({ summary, conduct }, side) {
  const games = Math.max(0, ...ofSide(summary?.evaluations, side).map((each) => each.games));
  return `${games} held-out games at each step, as ${titled(side)} against ${heldOutOpponent(conduct)}`;
}

function heldOutCharts(report, side, shaded) {
  const { summary, settings, conduct } = report;
  const counts = heldOutCounts(report, side);
  const asSide = conduct.sides.length > 1 ? ` as ${titled(side)}` : "";
  const played = ofSide(summary?.evaluations, side).filter((each) => each.games);
  const model = { name: "the model", labelled: true, points: played.map((each) => [each.step, each.win_rate, each.low, each.high]) };
  const controls = ofSide(summary?.controls, side).filter((each) => each.games).map((each) => ({
    name: `${each.player} control, ${percent(each.win_rate)} (${interval(each)})`,
    band: [each.low, each.high],
    points: [[0, each.win_rate], [lastStep(settings), each.win_rate]],
  }));
  const lies = (figure) => SIDES.map((liar) => ({ name: `${titled(liar)} (${liar === side ? "the model" : "its opponent"})`, points: liePoints(played, liar, figure) }));
  return {
    wins: chart(`Held-out win rate${asSide}, with its 95% interval`, counts, [model, ...controls], wholePercent, shaded),
    lies: Object.entries(LIE_CHARTS).map(([figure, definition]) =>
      chart(`Held-out ${LIES[figure].toLowerCase()}${asSide}, with the 95% interval`, `${counts}. ${definition}`, lies(figure), wholePercent, shaded)),
  };
}

function runCharts(report) {
  const { metrics, settings, teacher, conduct } = report;
  const warmSteps = settings.warm_start?.steps ?? 0;
  const shaded = warmSteps > 0 && { step: warmSteps, name: `warm start: the model copies ${teacher}` };
  const own = metrics.filter((line) => line.step > warmSteps);
  const pointsOf = (read, lines) => lines.map((line) => [line.step, read(line)]).filter(([, value]) => Number.isFinite(value));
  const of = (key, name = titled(key), lines = metrics) => ({ name, points: pointsOf((line) => line[key], lines) });
  const under = (prefix, lines = metrics) => [...new Set(metrics.flatMap(Object.keys))].filter((key) => key.startsWith(prefix))
    .map((key) => of(key, key.slice(prefix.length), lines));
  // The games of a warm start are the teacher's, so they are kept out of the model's curves.
  const rollingUnder = (prefix) => under(prefix, own).map(rolling);
  const bySide = (prefix) => rollingUnder(prefix).map((each) => ({ ...each, name: `as ${titled(each.name)}` }));
  const teachers = of("reward", `${teacher}, not the model`, metrics.filter((line) => line.step <= warmSteps));
  const byOpponent = rollingUnder("win_rate/").map(({ name, points }) => {
    const [, side, opponent] = name.match(/(\w+)\/(.*)/);
    return { name: `${titled(side)} against ${opponentName(opponent, conduct)}`, points };
  });
  const against = conduct.training_opponents.length ? ` against ${listed(conduct.training_opponents)}` : "";
  const trainingCounts = `${gamesIn(metrics)} training games, as ${trainedSide(conduct)}${against}`;
  const draw = (title, series, label) => chart(title, trainingCounts, series, label, shaded);
  const heldOut = conduct.sides.map((side) => heldOutCharts(report, side, shaded));
  const speed = pointsOf((line) => line.games / (line.rollout_seconds + (line.learner_seconds ?? 0)), metrics);
  return [
    heldOut.map((charts) => charts.wins),
    draw("Training wins by side, rolling", bySide("side_win_rate/"), wholePercent),
    draw("Training reward by side, rolling", bySide("side_reward/")),
    draw("Training reward", [{ ...of("reward", "each step", own), faint: true }, rolling(of("reward", `mean of ${ROLLING_STEPS} steps`, own)), teachers]),
    byOpponent.length > 1 && draw("Training wins by opponent, rolling", byOpponent, wholePercent),
    draw("Training wins by partner, rolling", rollingUnder("partner_win_rate/").map((each) => ({ ...each, name: each.name.replace(/(\w+)\/(.*)/, "$2 as the $1") })), wholePercent),
    draw("Training wins by table, rolling", rollingUnder("table_win_rate/"), wholePercent),
    heldOut.map((charts) => charts.lies),
    draw("Listening loss", [of("listening_loss")]),
    draw("Judges, rolling", rollingUnder("reward/")),
    draw("Loss", [of("loss", "all terms"), ...under("loss/")]),
    draw("Gradient norm", [of("grad_norm", "all terms"), ...under("grad_norm/")]),
    draw("Entropy, in nats", [of("reply_entropy", "of a reply"), of("entropy", "of a trained token")]),
    draw("Illegal moves", [of("illegal_rate", "illegal moves", own)], wholePercent),
    draw("Void games and dropped groups", [of("voided", "void games"), of("groups_dropped", "groups with equal rewards")]),
    draw("Games a second", [{ name: "games a second", points: speed }]),
  ];
}

function flattened(settings, prefix = "") {
  return Object.entries(settings).flatMap(([key, value]) =>
    (value && value.constructor === Object ? flattened(value, `${prefix}${key}.`) : [[prefix + key, settingInWords(value)]]));
}

async function newestGames(place) {
  const datasets = catalogue.datasets.filter((dataset) => dataset.report === place && !dataset.is_probes).sort((a, b) => b.end - a.end).slice(0, 2);
  const tables = await Promise.all(datasets.map(async (dataset) =>
    (await data.rows(dataset.id)).slice(-5).reverse().map(([seed, result, illegal, note, id]) => [
      el("a", { href: linkToGame({ report: place, dataset: dataset.name, id }) }, `Seed ${seed}`),
      [dataset.name, note, playedBy(dataset)].filter(Boolean).join(" · "), titled(result), illegal ? "yes" : "no"])));
  return tables.length > 0 && el("div", { class: "panel wrapping" }, section("Newest games", dataTable(["Game", "From", "Result", "Illegal moves"], tables.flat())));
}

function progressInWords(state) {
  // A file cannot know what became of the run.
  if (state === "training") return embedded ? "steps when this page was written" : "steps, still training";
  return state === "finished" ? "steps, finished" : "steps, stopped";
}

async function runPage(report, place) {
  const { summary, metrics, settings, state, provenance = [] } = report;
  const figure = (value, name) => el("div", { class: "panel figure" }, el("b", null, value), el("span", null, name));
  const seconds = summary?.wall_seconds ?? metrics.at(-1)?.wall_seconds ?? 0;
  const folded = (id, title, rows) => rows.length > 0 && el("details", { class: "panel wrapping", id }, el("summary", null, title), dataTable(null, rows));
  return [
    state === "stopped" && el("p", { class: "notice warning stopped" }, "⚠ This run stopped before its end. The command that started it also resumes it."),
    headline(report, place),
    el("div", { class: "figures" },
      gainsOf(report).map(({ side, before, after }) =>
        figure(`${percent(before)} → ${percent(after)}`, `held-out wins${report.conduct.sides.length > 1 ? ` as ${titled(side)}` : ""}, ${evaluatedAt(report)}`)),
      figure(`${metrics.at(-1)?.step ?? 0} of ${lastStep(settings)}`, progressInWords(state)),
      figure(gamesIn(metrics), "training games"),
      figure((seconds / 60).toFixed(1), "minutes")),
    probePanels(summary?.probes, place),
    speechPanel(report.conduct, place),
    el("div", { class: "charts" }, runCharts(report)),
    report.conduct.sides.map((side) => runMeasures(report, side, heldOutCounts(report, side))),
    report.league && leaguePage(report.league),
    await newestGames(place),
    folded("settings", "Settings", flattened(settings)),
    folded("provenance", "How it was made", provenance),
  ];
}

function waitingPage({ exists, is_loading: isLoading }) {
  const why = isLoading ? "The run is loading its models." : exists ? "No run has started in this folder yet." : "This folder does not exist yet. If no run is about to make it, check its name.";
  return el("p", { class: "notice waiting", role: "status" }, `Waiting for the run. ${why}`);
}

function evaluationPage({ side, seeds, results, pairs, worst = [], roles = {} }) {
  const shares = ["survival", "vote_accuracy", "reveal_rate", "false_claims", "self_exposure", "illegal_moves"];
  const reach = Math.max(0.05, ...pairs.flatMap((pair) => [-pair.low, pair.high]));
  const byOpponent = [...new Set(results.map((result) => result.opponent))].map((opponent) => {
    const [own, ownPairs] = [results, pairs].map((rows) => rows.filter((row) => row.opponent === opponent));
    const counts = `${seeds[1] - seeds[0]} games for each player, as ${titled(side)} against ${opponent}`;
    const nameOfRow = (row) => row.player + (row.candidate ? "" : " (control)");
    return [
      barChart("Win rate, with its 95% interval", counts, own.filter((row) => row.games).map((row) => ({ ...row, name: nameOfRow(row) }))),
      panel(`As ${titled(side)}, against ${opponent}, on seeds ${seeds[0]} to ${seeds[1] - 1}`,
        dataTable(["Player", "Wins", "95% interval", "Games", "Draws", "Void", "Forfeits"], own.map((row) => [
          nameOfRow(row), percent(row.win_rate), interval(row), row.games, row.draws, row.voided, row.forfeits]))),
      ownPairs.length > 0 && panel("Differences on the same seeds", counted(counts),
        dataTable(["Pair", "Points", "Against 0", "95% interval", "Gained", "Lost", "p", "Established"], ownPairs.map((pair) => [
          `${pair.player} minus ${pair.baseline}`, signed(pair.difference && 100 * pair.difference),
          intervalBar(pair.difference, pair.low, pair.high, [-reach, reach]), `${signed(100 * pair.low)} to ${signed(100 * pair.high)}`,
          pair.gained, pair.lost, pair.p_value.toPrecision(2), pair.established ? "yes" : "no"]))),
      panel("Behaviour", counted(counts), dataTable(["Player", "Role", ...shares.map(titled)], own.flatMap((row) =>
        Object.entries(row.behaviour).map(([role, figures]) => [row.player, titled(role), ...shares.map((name) => percent(figures[name]))])))),
      [listeningPanel, beliefPanel, liePanel, judgePanel].map((measure) => measure(own.map((row) => [row.player, row]), counts, side)),
      lieDifferences(ownPairs.map((pair) => [`${pair.player} minus ${pair.baseline}`, pair]), counts),
    ];
  });
  const notes = Object.entries(roles).map(([role, player]) => el("p", { class: "notice" }, `In every game below, ${player} plays the ${titled(role)}.`));
  return [notes, byOpponent.length > 1 && worst.length > 0 && panel("Worst results",
    dataTable(["Player", "Against", "Wins"], worst.map((row) => [row.player, row.opponent, percent(row.win_rate)]))), byOpponent];
}

function leaguePage({ champion, matrix, ratings, seeds }) {
  const [towns, mafias] = SIDES.map((side) => [...new Set(matrix.map((cell) => cell[side]))]);
  const rate = (town, mafia) => matrix.find((cell) => cell.town === town && cell.mafia === mafia).win_rate;
  const reach = Math.max(50, ...Object.values(ratings).flat().flatMap((row) => [row.rating, row.low, row.high].map(Math.abs)));
  const verdict = champion.player
    ? `Champion, on ${champion.basis}: ${champion.player}. Its lead ${champion.established ? "is" : "is not"} established.`
    : `No champion on ${champion.basis}: ${champion.leader ? `the lead of ${champion.leader} is not established` : "no player stands above the rest"}.`;
  return [
    panel("League: Town’s win rate", counted(`League games on seeds ${seeds[0]} to ${seeds[1] - 1}, for each pair of players`), el("p", null, verdict),
      dataTable(["Town \\ Mafia", ...mafias], towns.map((town) => [town, ...mafias.map((mafia) => [meter(rate(town, mafia)), " ", percent(rate(town, mafia))])]))),
    Object.entries(ratings).map(([side, rows]) => panel(`Ratings as ${titled(side)}, in Elo points from the mean`,
      dataTable(["Player", "Rating", "Against 0", "95% interval"], rows.map((row) => [
        row.player, signed(row.rating, 0), intervalBar(row.rating, row.low, row.high, [-reach, reach]),
        row.low == null ? "too few seeds" : `${signed(row.low, 0)} to ${signed(row.high, 0)}`])))),
  ];
}

let reportShown = null;

async function drawReport() {
  const place = reportPlace();
  const report = await data.report(place);
  const key = JSON.stringify([place, report, catalogue.datasets, catalogue.reports, route.seat, route.names]);
  if (key === reportShown) return;
  const pages = { run: runPage, waiting: waitingPage, eval: evaluationPage, league: leaguePage, compare: comparisonPage, probe: probePage };
  const content = await pages[report.format.replace("mafia-", "")](report, place);
  // The heading stays as it is, so that an open menu stays open.
  if (!byId("report-body")) fill(byId("report"), el("h2", { id: "report-name" }, catalogue.reports[0]), el("div", { id: "report-body" }));
  if (catalogue.reports.length > 1 && !byId("report-chooser")) {
    fill(byId("report-name"), el("select", { id: "report-chooser", "aria-label": "Report", onchange: (event) => go({ report: event.target.value }) }));
  }
  if (byId("report-chooser")) offer(byId("report-chooser"), [...catalogue.reports.entries()], place);
  refill(byId("report-body"), content);
  reportShown = key;
}

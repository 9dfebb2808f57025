// The page for several runs together.

function comparisonPage({ arms, settings, pairs }) {
  const runs = arms.flatMap((arm) => arm.runs);
  const heldOut = (run) => run.held_out.filter((each) => each.games).map((each) => [each.step, each.win_rate, each.low, each.high]);
  const reach = Math.max(0.05, ...pairs.flatMap((pair) => [-pair.low, pair.high]));
  const unlike = [...new Set(pairs.flatMap((pair) => pair.unlike))];
  const tables = [...new Set(runs.flatMap((run) => Object.keys(run.tables)))];
  const differing = Object.entries(settings).map(([key, values]) => [key, ...values.map(settingInWords)]);
  return [
    el("div", { class: "charts two" },
      chart("Held-out win rate, with its 95% interval", runs.map((run) => ({ name: run.name, points: heldOut(run) })), wholePercent),
      chart("Training wins after any warm start, rolling", runs.map((run) => rolling({ name: run.name, points: run.training })), wholePercent),
      ["town", "mafia"].map((side) => chart(`Held-out lie rate of ${titled(side)}`, runs.map((run) => lieSeries(run.name, run.held_out, side)), wholePercent))),
    pairs.length > 0 && panel("Differences on the same held-out games",
      dataTable(["Pair", "Games", "Points", "Against 0", "95% interval", "Over", "Established"], pairs.map((pair) => [
        `${pair.arm} at step ${pair.step} less ${pair.baseline} at step ${pair.baseline_step}${pair.unlike.length ? " *" : ""}`,
        pair.games, signed(pair.difference && 100 * pair.difference), intervalBar(pair.difference, pair.low, pair.high, [-reach, reach]),
        `${signed(100 * pair.low)} to ${signed(100 * pair.high)}`, pair.over === "seeds" ? "training seeds" : "games", pair.established ? "✓ yes" : "no"])),
      unlike.length > 0 && el("p", { class: "notice warning" }, `* Their held-out games are not alike: see ${unlike.join(", ")}.`)),
    lieDifferences(pairs.map((pair) => [`${pair.arm} less ${pair.baseline}`, pair])),
    tables.length > 0 && panel("The last held-out win rate, by table",
      dataTable(["Table", ...runs.map((run) => run.name)], tables.map((name) => [name, ...runs.map((run) => percent(run.tables[name]))]))),
    el("div", { class: "panel wrapping" }, section("Settings that differ",
      differing.length ? dataTable(["Setting", ...arms.map((arm) => arm.name)], differing) : el("p", null, "None but the seed."))),
  ];
}
